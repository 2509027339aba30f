// Decodes a source once for all the images that show it: the two of a mixup, the repeats of a sample, the crops behind
// a fork. A source gives the same pixels in any window, so this changes only the time.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>

#include "runtime/image/window.hpp"

namespace flowrun::runtime {

// While one exists, the rendering of its thread uses it.
class SharedWindows {
 public:
  struct Window {
    std::shared_ptr<const PixelSource> source;
    int shrink = 1;
    flowrun_rect rect{};    // around all that are expected
    double separately = 0;  // the sum of their areas
    int uses = 0;
    Pixels pixels;                      // once it is decoded
    std::shared_ptr<std::byte> staged;  // a dense copy of them, for a device

    flowrun_rect place_of(const flowrun_rect& part) const {
      return {part.x - rect.x, part.y - rect.y, part.width, part.height};
    }
  };

  SharedWindows();
  ~SharedWindows();
  SharedWindows(const SharedWindows&) = delete;
  SharedWindows& operator=(const SharedWindows&) = delete;

  // For each image, before the first is rendered.
  void expect(const ImagePlan& plan);

  // A decoded window that holds this one. Null if it is better decoded alone.
  static Window* find(const PixelSource& source, const WindowPlace& place);

  // Through a shared window if there is one.
  static Pixels decode(const PixelSource& source, const WindowPlace& place, Scratch& scratch);

 private:
  void expect(const Layer& layer);

  std::deque<Window> windows_;
};

}  // namespace flowrun::runtime
