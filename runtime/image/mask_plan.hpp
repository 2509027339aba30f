// The plan of a mask, [H, W] or a stack [N, H, W] of any type. It takes the nearest pixel, and 0 where there is none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/image/view.hpp"

namespace flowrun::runtime {

class MaskPlan {
 public:
  // `pixels` has that many dense planes, with elements of that many bytes.
  MaskPlan(std::shared_ptr<std::byte> pixels, Size size, std::size_t planes, std::size_t element);

  // False if it must be rendered first.
  bool can_warp(const Affine& map, Size size) const;
  void warp(const Affine& map, Size size);

  // Keeps the planes whose flag is not 0.
  void keep(std::span<const std::uint8_t> flags);

  // Whether one upright source covers all of it, as `paste` needs of the other.
  bool is_plain() const;

  // The other's planes follow this one's if it is a stack, and otherwise lie over them.
  void paste(const MaskPlan& other, int x, int y, bool is_stack);

  void render(std::span<std::byte> target) const;

 private:
  struct Plane {
    std::size_t from;
    std::size_t to;
  };

  struct Piece : View {
    std::shared_ptr<std::byte> pixels;
    std::vector<Plane> planes;
  };

  void render(const Piece& piece, std::byte* target) const;

  Size size_;
  std::size_t planes_;
  std::size_t element_;
  std::vector<Piece> pieces_;  // the lowest first
};

}  // namespace flowrun::runtime
