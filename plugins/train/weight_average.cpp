#include "plugins/train/weight_average.hpp"

namespace flowrun::train {

WeightAverage::InUse::InUse(const std::optional<WeightAverage>& average) : average_(average) {
  if (average_) average_->point_network_at(average_->averages_);
}

WeightAverage::InUse::~InUse() {
  if (average_) average_->point_network_at(average_->trained_);
}

WeightAverage::WeightAverage(const torch::nn::Module& network) {
  for (const at::Tensor& parameter : network.parameters()) {
    if (parameter.requires_grad()) in_network_.push_back(parameter);
  }
  parameter_count_ = in_network_.size();
  for (const at::Tensor& buffer : network.buffers()) {
    // The infinities of a mask would become NaN.
    if (buffer.is_floating_point() && buffer.isfinite().all().item<bool>()) in_network_.push_back(buffer);
  }
  for (const at::Tensor& tensor : in_network_) averages_.push_back(trained_.emplace_back(tensor.detach()).clone());
}

void WeightAverage::reset() { at::_foreach_copy_(averages_, trained_); }

// Both ways add a share of the difference, so a buffer that never changes keeps its bits.
void WeightAverage::update(double decay, const std::optional<at::Tensor>& faulty) {
  if (!faulty) return at::_foreach_lerp_(averages_, trained_, 1 - decay);
  const std::vector<at::Tensor> moves = at::_foreach_sub(trained_, averages_);
  at::_foreach_mul_(moves, at::rsub(*faulty, 1).mul_(1 - decay));
  at::_foreach_add_(averages_, moves);
}

void WeightAverage::point_network_at(const std::vector<at::Tensor>& values) const {
  for (std::size_t i = 0; i < values.size(); ++i) in_network_[i].set_data(values[i]);
}

}  // namespace flowrun::train
