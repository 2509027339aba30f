// What a network may ask of its replica.
#pragma once

#include "plugins/train/batch_norm.hpp"
#include "plugins/train/dropout.hpp"
#include "plugins/train/row_gradients.hpp"

namespace flowrun::train {

class Services final : public TrainerServices {
 public:
  Services(const Replica& replica, const std::string& batch_norm, std::int64_t seed)
      : norm(replica, batch_norm), row_gradients(replica), seed_(std::uint64_t(seed)) {}

  // Before a forward pass that trains on these samples. After `begin_evaluation`, or with none, nothing is dropped.
  void begin(std::int64_t step, const std::vector<std::string>& keys) {
    step_ = seed_.keyed("steps").keyed(std::uint64_t(step));
    keys_ = keys;
    sample_keys_.clear();
  }

  void begin_evaluation() { begin(0, {}); }

  at::Tensor batch_norm(const at::Tensor& input, const BatchNormState& state, bool training, bool relu) override {
    return norm.batch_norm(input, state, training, relu);
  }

  at::Tensor dropout(const at::Tensor& input, double rate, std::string_view name) override {
    if (rate == 0 || keys_.empty()) return input;
    while (sample_keys_.size() < keys_.size()) sample_keys_.push_back(step_.keyed(keys_[sample_keys_.size()]).key());
    const Random site = seed_.keyed(name);
    std::vector<std::uint64_t> keys = sample_keys_;
    for (std::uint64_t& key : keys) key = site.keyed(key).key();
    return keyed_dropout(input, rate, keys);
  }

  at::Tensor rows(const at::Tensor& table, const at::Tensor& indexes) override {
    return row_gradients.look_up(table, indexes);
  }

  Random shared_random(std::string_view name) const override { return step_.keyed("shared").keyed(name); }

  SharedNorm norm;
  RowGradients row_gradients;

 private:
  Random seed_;
  Random step_{0};
  std::vector<std::string> keys_;
  std::vector<std::uint64_t> sample_keys_;  // made when first needed
};

}  // namespace flowrun::train
