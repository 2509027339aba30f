#include "plugins/train/group_statistics.hpp"

#include <algorithm>
#include <numeric>

namespace flowrun::train {

GroupStatistics::GroupStatistics(const std::vector<at::Tensor>& buffers, at::Device device) {
  std::vector<std::int64_t> owners;
  for (const at::Tensor& buffer : buffers) {
    if (buffer.dim() == 0 && buffer.scalar_type() == at::kLong) counters_.push_back(buffer);
    if (buffer.dim() != 1 || buffer.scalar_type() != at::kFloat) continue;
    owners.insert(owners.end(), std::size_t(buffer.numel()), std::ssize(vectors_));
    lengths_.push_back(buffer.numel());
    vectors_.push_back(buffer);
  }
  for (const std::vector<at::Tensor>* kind : {&vectors_, &counters_}) {
    for (const at::Tensor& buffer : *kind) {
      places_.emplace(buffer.unsafeGetTensorImpl(), samples_.size());
      samples_.push_back(0);
    }
  }
  momenta_ = samples_;
  owners_ = at::tensor(owners, at::kLong).to(device);
  means_ = at::zeros({std::ssize(owners)}, device);
  // Autograd must not take one layer's writing for a change of what another has saved.
  if (!lengths_.empty()) means_by_place_ = means_.unsafe_split_with_sizes(lengths_);
}

std::size_t GroupStatistics::place_of(const at::Tensor& buffer) const {
  const auto found = places_.find(buffer.unsafeGetTensorImpl());
  TORCH_CHECK(found != places_.end(),
              "with batch_norm = \"groups\", a BatchNorm's running statistics must be buffers of the network\n  "
              "register its module, or use batch_norm = \"sync\"");
  return found->second;
}

void GroupStatistics::divide(NormCall& call, const at::Tensor& input, std::span<const std::int64_t> groups) {
  const std::int64_t samples = std::reduce(groups.begin(), groups.end());
  TORCH_CHECK(input.size(0) == samples, "with batch_norm = \"groups\", BatchNorm needs a row for each sample, and got ",
              input.sizes(), " for ", samples, "\n  use batch_norm = \"sync\"");
  BatchNormState& state = call.state;
  const std::array places{place_of(state.running_mean), place_of(state.running_var),
                          place_of(state.num_batches_tracked)};
  double so_far = samples_[places[0]];
  call.groups.clear();
  for (std::int64_t first = 0; const std::int64_t rows : groups) {
    // A single value has no variance.
    const bool counts = rows * input.numel() > samples * input.size(1);
    if (counts) so_far += double(rows);
    call.groups.push_back({first, rows, counts ? double(rows) / so_far : 0});
    first += rows;
  }
  for (const std::size_t place : places) {
    samples_[place] = so_far;
    momenta_[place] = state.momentum;
  }
  state.running_mean = means_by_place_.at(places[0]);
  state.running_var = means_by_place_.at(places[1]);
  state.num_batches_tracked.reset();
}

// For each place its samples, then for each its momentum times those, then for each value its mean times those.
at::Tensor GroupStatistics::take_sums() {
  std::vector<double> weights = samples_;
  for (std::size_t place = 0; place < samples_.size(); ++place) weights.push_back(samples_[place] * momenta_[place]);
  const at::Tensor on_device = send_to(at::tensor(weights, at::kDouble), means_.device());
  at::Tensor sums = at::cat({on_device, on_device.index_select(0, owners_).mul_(means_)});
  means_.zero_();
  std::ranges::fill(samples_, 0);
  return sums;
}

void GroupStatistics::update_buffers(const at::Tensor& sums) const {
  if (vectors_.empty() || counters_.empty()) return;
  const std::int64_t places = std::ssize(samples_);
  const at::Tensor samples = sums.narrow(0, 0, places);
  const at::Tensor counts = samples.index_select(0, owners_);
  const at::Tensor momenta = sums.narrow(0, places, places).index_select(0, owners_) / counts;
  const at::Tensor before = at::cat(vectors_).to(at::kDouble);
  const at::Tensor after = at::where(counts > 0, before.lerp(sums.slice(0, 2 * places) / counts, momenta), before);
  at::_foreach_copy_(vectors_, after.to(at::kFloat).split_with_sizes(lengths_));
  at::_foreach_add_(counters_, samples.slice(0, std::ssize(vectors_)).gt(0).to(at::kLong).unbind());
}

}  // namespace flowrun::train
