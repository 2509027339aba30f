// The shipped translation graphs, small enough for tests.
#pragma once

#include "tests/support/process.hpp"

namespace flowrun::test {

// `model` is "lstm" or "transformer".
inline Arguments translator(const std::string& model, int steps) {
  return Arguments{"builtin:nmt_" + model} +
         sets({"train.trainer.model.width=32", "train.trainer.model.layers=2",
               "train.batcher={stage='batcher', tokens=400}",
               "train.trainer.schedule={type='inverse_sqrt', warmup='20 steps'}", "val.evaluator.every=1000 steps",
               "run.steps=" + std::to_string(steps)}) +
         (model == "lstm" ? Arguments{} : sets({"train.trainer.model.feedforward=64"}));
}

// It has `demo:phrases` by heart after 400 steps.
inline Arguments quick_learner(const std::string& model, int steps) {
  const Arguments wider =
      translator(model, steps) + sets({"train.trainer.model.dropout=0", "train.trainer.model.width=64"});
  return wider + (model == "lstm" ? sets({"train.trainer.optimizer.learning_rate=0.03", "train.trainer.model.layers=1"})
                                  : sets({"train.trainer.optimizer.learning_rate=0.007"}));
}

}  // namespace flowrun::test
