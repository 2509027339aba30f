#include "plugins/train/averaging.hpp"

#include <flowrun/contracts/exchange.hpp>

#include "plugins/train/device.hpp"

namespace flowrun::train {

Averaging::Averaging(Replica replica, const NamedTensors& parameters, std::vector<at::Tensor> buffers)
    : replica_(std::move(replica)),
      period_(get_key(replica_.exchange, &contract::Exchange::local_steps).value()),
      buffers_(std::move(buffers)) {
  std::int64_t total = 0;
  for (const auto& [name, parameter] : parameters) total += tensors_.emplace_back(parameter.detach()).numel();
  sent_ = at::empty({total}, torch_device(replica_));
  sum_ = at::empty_like(sent_);
  std::int64_t offset = 0;
  for (const at::Tensor& tensor : tensors_) {
    parts_.push_back(sum_.narrow(0, offset, tensor.numel()).view(tensor.sizes()));
    offset += tensor.numel();
  }
}

void Averaging::send() {
  at::_foreach_copy_(parts_, tensors_);
  sent_.copy_(sum_);
  replica_.start_sum(lend(replica_, sum_));
  under_way_ = true;
}

// A sum that was broken off must not reach the weights, which may yet be saved.
void Averaging::await_sums() const {
  replica_.finish_sums();
  Mark(sum_.device()).wait();
  replica_.finish_sums();
}

void Averaging::merge() {
  if (!std::exchange(under_way_, false)) return;
  await_sums();
  sum_.div_(replica_.count).sub_(sent_);
  at::_foreach_add_(tensors_, parts_);
}

void Averaging::advance(std::int64_t step) {
  if (step % period_ != 0) return;
  merge();
  send();
}

// The mean that is under way would leave the mean of all as it is, so it is dropped.
void Averaging::settle() {
  replica_.finish_sums();
  under_way_ = false;
  equalize(tensors_, buffers_);
}

void Averaging::equalize(at::TensorList parameters, at::TensorList buffers) {
  at::_foreach_copy_(parts_, parameters);
  replica_.start_sum(lend(replica_, sum_));
  await_sums();
  sum_.div_(replica_.count);
  at::_foreach_copy_(parameters, parts_);
  for (const at::Tensor& buffer : buffers) {
    if (!buffer.is_floating_point()) continue;
    const at::Tensor sum = buffer.to(at::kDouble, false, true, at::MemoryFormat::Contiguous);
    replica_.sum(lend(replica_, sum));
    await_sums();
    buffer.copy_(sum / replica_.count);
  }
}

}  // namespace flowrun::train
