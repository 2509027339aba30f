// The pixel sources of samples: pixels in memory, a plugin's, and one that keeps what another has decoded.
#pragma once

#include <flowrun/abi.h>

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "runtime/base/counters.hpp"
#include "runtime/image/plan.hpp"
#include "runtime/sample/buffer.hpp"

namespace flowrun::runtime {

// `pixels` is dense RGB.
std::shared_ptr<const PixelSource> memory_source(Buffer pixels, Size size);

struct SampleName {
  std::size_t reader = 0;
  std::int64_t index = 0;
  std::string file;
};

// The sample whose file has failed to decode for this plan, which may show several. Null if none has.
const SampleName* damaged_sample(const ImagePlan& plan);

// As keep_decoded in abi.h. It offers no file to a device, whose pixels would differ from those that are kept.
std::shared_ptr<const PixelSource> kept_source(std::shared_ptr<const PixelSource> source, Size size,
                                               std::function<bool(std::size_t)> grant);

class PluginSource final : public PixelSource {
 public:
  // Takes over `source`. The time that it spends decoding is charged to `load`, whichever node asks for the pixels.
  PluginSource(const flowrun_pixel_source& source, NodeLoad* load, SampleName sample)
      : source_(source), load_(load), sample_(std::move(sample)) {}
  ~PluginSource() override { source_.release(source_.self); }
  PluginSource(const PluginSource&) = delete;
  PluginSource& operator=(const PluginSource&) = delete;

  void keep(Buffer encoded, std::size_t bytes) {
    encoded_ = std::move(encoded);
    encoded_bytes_ = bytes;
  }

  const SampleName* sample_if_damaged() const { return is_damaged_ ? &sample_ : nullptr; }

  int max_shrink() const override { return source_.max_shrink; }
  std::span<const std::uint8_t> jpeg() const override { return {source_.jpeg, source_.jpeg_length}; }
  std::size_t held_bytes() const override { return encoded_bytes_; }
  Pixels decode(int shrink, const flowrun_rect& window, Scratch& scratch) const override;

 private:
  flowrun_pixel_source source_;
  NodeLoad* load_;
  SampleName sample_;
  Buffer encoded_;
  std::size_t encoded_bytes_ = 0;
  mutable std::atomic<bool> is_damaged_ = false;
};

}  // namespace flowrun::runtime
