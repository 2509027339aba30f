// float16 loses gradients below 6e-8 and above 65,504. So the loss is multiplied by a factor for the backward pass, and
// that is kept just below where it overflows, by the rule of PyTorch's GradScaler.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace flowrun::train {

struct LossScale {
  double factor = 1;
  std::int64_t sound_steps = 0;  // since it last changed

  // GradScaler starts at 2^16 for a mean, and our loss is a sum.
  static LossScale first_for(std::int64_t batch_size) {
    return {0x1p16 / double(std::bit_ceil(std::uint64_t(std::max<std::int64_t>(1, batch_size))))};
  }

  // If not, a gradient that is not finite has another cause than the factor.
  bool can_shrink() const { return factor > 0x1p-16; }

  void shrink() { *this = {factor / 2}; }

  void count_sound_step() {
    constexpr std::int64_t steps_to_grow = 2000;
    if (++sound_steps >= steps_to_grow) *this = {std::min(2 * factor, 0x1p24)};
  }
};

}  // namespace flowrun::train
