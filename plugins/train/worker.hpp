// One replica: a network, its optimizer, and the step that keeps it equal to the others.
#pragma once

#include <flowrun/torch/model.hpp>
#include <functional>
#include <memory>

#include "plugins/train/batch_norm.hpp"
#include "plugins/train/optimizer.hpp"
#include "plugins/train/settings.hpp"

namespace flowrun::train {

class Worker {
 public:
  using Builder = std::function<std::shared_ptr<Network>(TrainerServices&)>;

  // On the thread that will use it.
  Worker(const Settings& settings, const Replica& replica, const Builder& build);

  Value train(const Sample& batch, std::int64_t step);
  void evaluate(Sample& batch);
  void save(Sample& snapshot) const;
  void load(const Sample& snapshot);

 private:
  double clip(const at::Tensor& gradients) const;
  void share_buffers() const;

  Settings settings_;
  Replica replica_;
  SharedNorm norm_;
  std::shared_ptr<Network> network_;
  Optimizer optimizer_;
};

}  // namespace flowrun::train
