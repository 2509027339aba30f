// The plan of a mask, a class map or a raster: planes of any type that move together.
#pragma once

#include <cstddef>
#include <cstdint>
#include <flowrun/sample.hpp>
#include <memory>
#include <span>
#include <vector>

#include "runtime/image/view.hpp"

namespace flowrun::runtime {

class PlanePlan {
 public:
  // `pixels` has that many dense planes. Where there is no pixel, a result has the byte `padding`.
  PlanePlan(std::shared_ptr<std::byte> pixels, Size size, std::size_t planes, DType dtype, std::byte padding);

  Size size() const { return size_; }
  std::size_t planes() const { return planes_; }

  // False if it must be rendered first.
  bool can_warp(const Affine& map, Size size, Filter filter) const;
  void warp(const Affine& map, Size size, Filter filter);

  // For a raster: a value for each plane, in place of that byte. Any other number of values changes nothing.
  void pad_with(std::span<const float> values);

  // Keeps the planes whose flag is not 0.
  void keep(std::span<const std::uint8_t> flags);

  // Whether one upright source covers all of it, as `paste` needs of the other.
  bool is_plain() const;

  // The other's planes follow this one's if it is a stack, and otherwise lie over them.
  void paste(const PlanePlan& other, int x, int y, bool is_stack);

  void render(std::span<std::byte> target) const;

 private:
  struct Plane {
    std::size_t from;
    std::size_t to;
  };

  struct Piece : View {
    std::shared_ptr<std::byte> pixels;
    std::vector<Plane> planes;
    Filter filter = Filter::nearest;
  };

  Size size_;
  std::size_t planes_;
  DType dtype_;
  std::byte padding_;
  std::vector<float> fill_;
  std::vector<Piece> pieces_;  // the lowest first
};

}  // namespace flowrun::runtime
