// Writes a finished row into a batch, in any of its formats.
#pragma once

#include <array>
#include <cstddef>
#include <flowrun/sample.hpp>

#include "runtime/image/kernels.hpp"

namespace flowrun::runtime {

// output = (level - mean) * gain. So the default fill is exactly 0, as on a GPU: a ReLU after a bias of 0 tips there.
struct Scaling {
  std::array<float, 3> gain{1, 1, 1};
  std::array<float, 3> mean{};
};

// Writes exactly `width` pixels. `plane` is the elements from channel to channel, if those are first. Bytes are
// not scaled. Other threads see the row after hwy::FlushStream.
void store_row(const Planes& row, std::size_t width, const Scaling& scaling, BatchFormat format, void* target,
               std::size_t plane);

}  // namespace flowrun::runtime
