// Dropout whose mask is a function of keys. Value i of a row is kept if the 16 bits number i of the sequence
// flowrun_random(key of the row, 0, 1, ...), as a signed number, reach a threshold. So it is the same on every device.
#pragma once

#include <ATen/ATen.h>
#include <span>

namespace flowrun::train {

// There is a key for each entry of the first axis. `as_on_device` takes a GPU's way on the CPU too.
at::Tensor keyed_dropout(const at::Tensor& input, double rate, std::span<const std::uint64_t> keys,
                         bool as_on_device = false);

}  // namespace flowrun::train
