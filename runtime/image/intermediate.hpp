// An image that is rendered to 8 bits, to be the source of another plan. It keeps no pixels.
#pragma once

#include <optional>

#include "runtime/image/plan.hpp"

namespace flowrun::runtime {

class Intermediate final : public PixelSource {
 public:
  // The effect is a colour operation that looks at more than one pixel.
  Intermediate(ImagePlan plan, const std::optional<ColorOp>& effect) : plan_(std::move(plan)), effect_(effect) {}

  const ImagePlan& plan() const { return plan_; }
  const std::optional<ColorOp>& effect() const { return effect_; }

  // What is rendered for that window: with an effect, the whole image.
  ImagePlan plan_for(int shrink, const flowrun_rect& window) const {
    return effect_ ? plan_ : plan_.part(shrink, window);
  }

  int max_shrink() const override;
  Pixels decode(int shrink, const flowrun_rect& window, Scratch& scratch) const override;

 private:
  ImagePlan plan_;
  std::optional<ColorOp> effect_;
};

}  // namespace flowrun::runtime
