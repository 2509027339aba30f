#include "runtime/image/plane_plan.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "runtime/image/plane_sampling.hpp"

namespace flowrun::runtime {
namespace {

// False if the planes are of another type.
template <class T>
bool fill_planes(std::span<std::byte> target, DType dtype, std::span<const float> values) {
  if (dtype != DType::of<T>()) return false;
  const std::size_t pixels = target.size() / sizeof(T) / values.size();
  T* plane = reinterpret_cast<T*>(target.data());
  for (const float value : values) {
    const float held = std::clamp<float>(value, std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max());
    plane = std::fill_n(plane, pixels, T(std::is_integral_v<T> ? std::round(held) : held));
  }
  return true;
}

}  // namespace

PlanePlan::PlanePlan(std::shared_ptr<std::byte> pixels, Size size, std::size_t planes, DType dtype, std::byte padding)
    : size_(size), planes_(planes), dtype_(dtype), padding_(padding) {
  Piece& piece = pieces_.emplace_back(Piece{View(size), std::move(pixels), {}});
  for (std::size_t plane = 0; plane < planes; ++plane) piece.planes.push_back({plane, plane});
}

bool PlanePlan::can_warp(const Affine& map, Size size, Filter filter) const {
  // The padding starts at the present edge, which only upright windows can stand for.
  if (pads(map, size_, size) && !std::ranges::all_of(pieces_, is_upright, &Piece::to_source)) return false;
  // One pass has one filter, and cannot lose the detail that a shrink would have cost before an enlargement.
  constexpr double slack = 1e-6;
  return is_exact(map) || std::ranges::all_of(pieces_, [&](const Piece& piece) {
           const bool regains = filter != Filter::nearest && std::abs(piece.to_source.determinant()) > 1 + slack &&
                                std::abs(map.determinant()) > 1 + slack;
           return is_exact(piece.to_source) || (piece.filter == filter && !regains);
         });
}

void PlanePlan::warp(const Affine& map, Size size, Filter filter) {
  size_ = size;
  for (Piece& piece : pieces_) {
    piece.move(map.inverse(), size);
    if (!is_exact(map)) piece.filter = filter;
  }
}

void PlanePlan::pad_with(std::span<const float> values) {
  if (values.size() == planes_) fill_.assign(values.begin(), values.end());
}

void PlanePlan::keep(std::span<const std::uint8_t> flags) {
  std::vector<std::size_t> places;
  planes_ = 0;
  for (const std::uint8_t flag : flags) places.push_back(flag != 0 ? planes_++ : 0);
  for (Piece& piece : pieces_) {
    std::erase_if(piece.planes, [&](const Plane& plane) { return flags[plane.to] == 0; });
    for (Plane& plane : piece.planes) plane.to = places[plane.to];
  }
}

bool PlanePlan::is_plain() const {
  return pieces_.size() == 1 && is_upright(pieces_[0].to_source) && pieces_[0].window.contains(pieces_[0].seen(size_));
}

void PlanePlan::paste(const PlanePlan& other, int x, int y, bool is_stack) {
  Piece piece = other.pieces_.at(0);
  piece.move(Affine::shift(-double(x), -double(y)), size_);
  if (is_stack) {
    for (Plane& plane : piece.planes) plane.to += planes_;
    planes_ += other.planes_;
  }
  pieces_.push_back(std::move(piece));
}

void PlanePlan::render(std::span<std::byte> target) const {
  const bool is_filled =
      !fill_.empty() &&
      (fill_planes<float>(target, dtype_, fill_) || fill_planes<std::uint16_t>(target, dtype_, fill_) ||
       fill_planes<std::int16_t>(target, dtype_, fill_) || fill_planes<std::uint8_t>(target, dtype_, fill_));
  if (!is_filled) std::ranges::fill(target, padding_);
  const auto bytes_of = [&](Size size) { return std::size_t(size.width) * std::size_t(size.height) * dtype_.bytes(); };
  for (const Piece& piece : pieces_) {
    if (piece.window.empty() || piece.planes.empty()) continue;
    PlaneJob job{piece, size_, dtype_, piece.filter, {}};
    for (const Plane& plane : piece.planes) {
      job.planes.push_back(
          {piece.pixels.get() + plane.from * bytes_of(piece.source_size), target.data() + plane.to * bytes_of(size_)});
    }
    sample_planes(job);
  }
}

}  // namespace flowrun::runtime
