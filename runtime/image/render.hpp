// Carries out a plan: decodes each layer's visible window at the smallest scale that keeps the detail, then resamples,
// colours and stores one row at a time, so that all but the decoded windows stays in the processor's cache.
#pragma once

#include <cstdint>
#include <flowrun/sample.hpp>

#include "runtime/image/plan.hpp"

namespace flowrun::runtime {

struct Normalization {
  Color mean;
  Color deviation{{1, 1, 1}};

  bool operator==(const Normalization&) const = default;
};

// That of a sample's image.
inline constexpr BatchFormat rgb_bytes{DType::of<std::uint8_t>(), true};

// Into one dense image of that format. Bytes are not normalised.
void render(const ImagePlan& plan, const Normalization& normalization, BatchFormat format, void* target);
inline void render(const ImagePlan& plan, std::uint8_t* target) { render(plan, {}, rgb_bytes, target); }

}  // namespace flowrun::runtime
