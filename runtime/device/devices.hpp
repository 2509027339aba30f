// The devices that this process trains on, and the plugin that reaches them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/budget.hpp"
#include "runtime/device/division.hpp"
#include "runtime/plugin/stage.hpp"

namespace flowrun::runtime {

struct Device {
  std::string id;  // as in "cuda:1"
  int number = 0;
  std::int32_t type = 0;  // DLPack's code
  std::string name;
};

class Devices {
 public:
  // `wanted` is run.devices. All processes call it. It refuses without saying where that was written. `finder` is
  // the graph's trainer, if that reaches its devices by itself.
  Devices(const std::string& wanted, std::optional<int> replicas, Catalog& catalog, const Placement& placement,
          const Plugin* finder = nullptr);

  // With `auto` and no `replicas`, gives up the GPUs that this batch is too small for.
  void fit_to(const BatchShape& batch);

  // One for each replica of this process, or none on the CPU.
  const std::vector<Device>& own() const { return own_; }
  bool on_cpu() const { return own_.empty(); }
  bool take_batches() const { return !on_cpu() && stage_ != nullptr; }  // from the host, and not from a trainer
  const std::string& kind() const { return kind_; }

  // The lowest compute capability among the devices of all processes, if their plugin tells.
  std::optional<double> capability() const;

  // How many GPUs `fit_to` has given up, in all processes.
  std::size_t spare() const { return spare_; }

  // Of the GPUs that any process would have taken: why they cannot be used, and what to do about it.
  const std::vector<std::string>& unusable() const { return unusable_; }

  // Before training: refuses `auto` if CUDA_VISIBLE_DEVICES names a GPU that cannot be used.
  void require_the_named_gpus() const;

  // Says on the console why GPUs stay idle, if any do.
  void tell() const;

  // If they `take_batches`.
  const Stage& stage() const { return *stage_; }
  const flowrun_accelerator& accelerator() const { return stage_->ability<flowrun_accelerator>(FLOWRUN_ACCELERATOR); }

  // Each with its `id` and `name`.
  Value list() const;

  // As in "the CPU (auto: this build has no CUDA)".
  std::string text() const;

 private:
  Value find(const std::string& kind, Catalog& catalog);
  void add_unusable(const std::vector<std::string>& problems, std::size_t rank);

  bool automatic_;
  std::size_t processes_;
  Findings findings_;
  std::unique_ptr<Stage> stage_;
  std::string kind_ = "cpu";
  std::size_t found_ = 0;  // usable or not
  std::vector<Device> own_;
  std::vector<Value> capabilities_;  // by rank, a list in the order of its devices
  std::vector<std::string> unusable_;
  std::string objection_;
  std::string why_cpu_;
  bool fits_batch_ = false;
  std::size_t spare_ = 0;
  std::string why_spare_;
};

}  // namespace flowrun::runtime
