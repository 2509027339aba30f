// One replica: a network, its optimizer, and the step that keeps it equal to the others.
//
// On a GPU a step only fills the device's queue. Its loss is looked at once the next step's first forward pass is in
// that queue too, so the device never runs dry, and the gradients and weights of a step that has gone wrong are still
// there.
#pragma once

#include <c10/core/DeviceGuard.h>

#include <deque>
#include <flowrun/torch/model.hpp>
#include <functional>
#include <memory>

#include "plugins/train/averaging.hpp"
#include "plugins/train/buckets.hpp"
#include "plugins/train/device.hpp"
#include "plugins/train/layer_norms.hpp"
#include "plugins/train/loss_scale.hpp"
#include "plugins/train/non_finite.hpp"
#include "plugins/train/optimizer.hpp"
#include "plugins/train/services.hpp"
#include "plugins/train/settings.hpp"
#include "plugins/train/step.hpp"
#include "plugins/train/trace.hpp"
#include "plugins/train/weight_average.hpp"

namespace flowrun::train {

class Worker {
 public:
  using Builder = std::function<std::shared_ptr<Network>(TrainerServices&)>;

  // On the thread that will use it.
  Worker(const Settings& settings, const Replica& replica, const Builder& build);

  Value train(Sample& batch, std::int64_t step);
  Value collect();
  void settle();
  void evaluate(Sample& batch);
  void save(Sample& snapshot);
  void load(const Sample& snapshot);

 private:
  // What a backward pass starts from.
  struct Forward {
    Loss loss;  // undefined for a part without samples
    std::vector<at::Tensor> roots;
    bool makes_exchanges = false;
  };

  Value take_step(Sample& batch, std::int64_t number);
  void probe(const std::vector<Part>& parts, std::int64_t step);  // the model, on this replica's first samples
  Forward forward(const Part& part, std::int64_t step, Trace* trace);
  void backward(const Forward& pass, const at::Tensor& totals);
  at::Tensor tally(const Loss& loss) const;  // a row of sum and count for the loss, and for each of its figures
  void exchange_totals(const at::Tensor& totals);
  void update_ema(std::int64_t step, const std::optional<at::Tensor>& faulty);
  bool overflowed(Step& step);
  Value result_of(Step& step);
  bool conclude_queued_step();
  void skip_or_stop(const Step& step, const char* what);

  Settings settings_;
  Replica replica_;
  Replica partners_;  // in each step: the same, or none if training is asynchronous
  at::Device device_;
  c10::DeviceGuard on_device_;
  Services services_;
  std::shared_ptr<Network> network_;
  std::vector<std::string> figure_names_;
  Optimizer optimizer_;
  Buckets buckets_;
  std::optional<Averaging> averaging_;
  std::optional<WeightAverage> ema_;
  std::optional<LossScale> loss_scale_;
  std::int64_t skipped_in_a_row_ = 0;
  bool has_probed_ = false;
  bool has_settled_ = false;

  std::optional<Step> queued_;
  std::deque<Value> results_;   // not yet collected
  std::exception_ptr failure_;  // of the step after those
};

}  // namespace flowrun::train
