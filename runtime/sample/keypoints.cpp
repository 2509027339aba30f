#include "runtime/sample/keypoints.hpp"

#include <span>
#include <vector>

#include "formats/formatted.hpp"

namespace flowrun::runtime {
namespace {

void swap_sides(std::span<Keypoint> all, std::size_t count, const Value& mirror) {
  if (mirror.is_null()) {
    throw Refusal(
        "it mirrors keypoints, and nothing says which are left and right\n  give the reader `keypoint_pairs`, or do "
        "without the mirror");
  }
  const std::vector<Value>& twins = mirror.items();
  for (std::size_t i = 0; i < count; ++i) {
    const auto twin = twins.size() == count ? std::size_t(twins[i].integer()) : count;
    if (twin >= count || std::size_t(twins[twin].integer()) != i) {
      throw Error(formatted("the attribute `{}` does not pair the sample's {} keypoints", keypoint_mirror, count));
    }
    for (std::size_t row = 0; twin > i && row < all.size(); row += count) std::swap(all[row + i], all[row + twin]);
  }
}

}  // namespace

void warp_keypoints(const Tensor& keypoints, const Affine& map, Size size, const Value& attributes) {
  constexpr double slack = 1e-3;  // so that one on the edge outlives the rounding of a resize
  const std::span all(static_cast<Keypoint*>(keypoints.data), keypoints.shape.elements() / 3);
  if (map.determinant() < 0) swap_sides(all, std::size_t(keypoints.shape[1]), attributes[keypoint_mirror]);
  for (Keypoint& keypoint : all) {
    const auto [x, y] = map({keypoint.x, keypoint.y});
    const bool stays =
        keypoint.visibility > 0 && x > -slack && y > -slack && x < size.width + slack && y < size.height + slack;
    keypoint = stays ? Keypoint{float(x), float(y), keypoint.visibility} : Keypoint{};
  }
}

}  // namespace flowrun::runtime
