#include "runtime/image/mask_plan.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace flowrun::runtime {

MaskPlan::MaskPlan(std::shared_ptr<std::byte> pixels, Size size, std::size_t planes, std::size_t element)
    : size_(size), planes_(planes), element_(element) {
  Piece& piece = pieces_.emplace_back(Piece{View(size), std::move(pixels), {}});
  for (std::size_t plane = 0; plane < planes; ++plane) piece.planes.push_back({plane, plane});
}

// The padding starts at the mask's present edge, which only upright windows can stand for.
bool MaskPlan::can_warp(const Affine& map, Size size) const {
  return !pads(map, size_, size) || std::ranges::all_of(pieces_, is_upright, &Piece::to_source);
}

void MaskPlan::warp(const Affine& map, Size size) {
  size_ = size;
  for (Piece& piece : pieces_) piece.move(map.inverse(), size);
}

void MaskPlan::keep(std::span<const std::uint8_t> flags) {
  std::vector<std::size_t> places;
  planes_ = 0;
  for (const std::uint8_t flag : flags) places.push_back(flag != 0 ? planes_++ : 0);
  for (Piece& piece : pieces_) {
    std::erase_if(piece.planes, [&](const Plane& plane) { return flags[plane.to] == 0; });
    for (Plane& plane : piece.planes) plane.to = places[plane.to];
  }
}

bool MaskPlan::is_plain() const {
  return pieces_.size() == 1 && is_upright(pieces_[0].to_source) && pieces_[0].window.contains(pieces_[0].seen(size_));
}

void MaskPlan::paste(const MaskPlan& other, int x, int y, bool is_stack) {
  Piece piece = other.pieces_.at(0);
  piece.move(Affine::shift(-double(x), -double(y)), size_);
  if (is_stack) {
    for (Plane& plane : piece.planes) plane.to += planes_;
    planes_ += other.planes_;
  }
  pieces_.push_back(std::move(piece));
}

void MaskPlan::render(std::span<std::byte> target) const {
  std::ranges::fill(target, std::byte{0});
  for (const Piece& piece : pieces_) {
    if (!piece.window.empty() && !piece.planes.empty()) render(piece, target.data());
  }
}

void MaskPlan::render(const Piece& piece, std::byte* target) const {
  const Region& window = piece.window;
  const Region area = piece.area().within(Region::of(size_));
  const auto width = std::size_t(size_.width);
  const std::size_t source_plane = std::size_t(piece.source_size.width) * std::size_t(piece.source_size.height);
  const std::size_t target_plane = width * std::size_t(size_.height);
  std::vector<std::pair<std::size_t, std::size_t>> moves;  // of one row: where to, and where from
  for (int y = int(area.y0); y < area.y1; ++y) {
    moves.clear();
    for (int x = int(area.x0); x < area.x1; ++x) {
      const Point at = piece.to_source({x + 0.5, y + 0.5});
      if (at.x < window.x0 || at.y < window.y0 || at.x >= window.x1 || at.y >= window.y1) continue;
      moves.emplace_back(std::size_t(y) * width + std::size_t(x),
                         std::size_t(at.y) * std::size_t(piece.source_size.width) + std::size_t(at.x));
    }
    for (const Plane& plane : piece.planes) {
      std::byte* to = target + plane.to * target_plane * element_;
      const std::byte* from = piece.pixels.get() + plane.from * source_plane * element_;
      if (element_ == 1) {
        for (const auto& [place, origin] : moves) to[place] = from[origin];
      } else {
        for (const auto& [place, origin] : moves) {
          std::memcpy(to + place * element_, from + origin * element_, element_);
        }
      }
    }
  }
}

}  // namespace flowrun::runtime
