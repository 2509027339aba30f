#include "runtime/sample/sources.hpp"

#include <array>
#include <bit>
#include <mutex>
#include <new>

#include "runtime/base/status.hpp"
#include "runtime/image/intermediate.hpp"

namespace flowrun::runtime {
namespace {

class MemorySource final : public PixelSource {
 public:
  MemorySource(Buffer memory, Size size)
      : memory_(std::move(memory)),
        pixels_{reinterpret_cast<const std::uint8_t*>(memory_.get()), std::ptrdiff_t{3} * size.width, size} {}

  int max_shrink() const override { return 1; }
  std::size_t held_bytes() const override { return pixels_.dense_bytes(); }

  Pixels decode(int /*shrink*/, const flowrun_rect& window, Scratch& /*scratch*/) const override {
    return pixels_.part(window);
  }

 private:
  Buffer memory_;
  Pixels pixels_;
};

class KeptSource final : public PixelSource {
 public:
  KeptSource(std::shared_ptr<const PixelSource> source, Size size, std::function<bool(std::size_t)> grant)
      : source_(std::move(source)), size_(size), grant_(std::move(grant)) {}

  const PixelSource& source() const { return *source_; }

  int max_shrink() const override { return std::min(source_->max_shrink(), 8); }

  Pixels decode(int shrink, const flowrun_rect& window, Scratch& scratch) const override {
    Scale& scale = scales_.at(std::size_t(std::countr_zero(unsigned(shrink))));
    {
      const std::scoped_lock lock(mutex_);
      if (!std::exchange(scale.is_tried, true)) keep(shrink, scale, scratch);
    }
    return scale.memory ? scale.pixels.part(window) : source_->decode(shrink, window, scratch);
  }

 private:
  struct Scale {
    bool is_tried = false;
    Buffer memory;
    Pixels pixels;
  };

  void keep(int shrink, Scale& scale, Scratch& scratch) const {
    const flowrun_rect whole{0, 0, (size_.width + shrink - 1) / shrink, (size_.height + shrink - 1) / shrink};
    if (!grant_(std::size_t{3} * whole.width * whole.height)) return;
    try {
      const Pixels decoded = source_->decode(shrink, whole, scratch);
      scale.memory = allocate_buffer(decoded.dense_bytes());
      scale.pixels = decoded.copy_to(scale.memory.get());
    } catch (const Unreadable&) {
      scale.memory.reset();  // a window that the damage lies outside of must still decode
    }
  }

  std::shared_ptr<const PixelSource> source_;
  Size size_;
  std::function<bool(std::size_t)> grant_;
  mutable std::mutex mutex_;
  mutable std::array<Scale, 4> scales_;
};

std::uint8_t* allocate(void* scratch, std::size_t bytes) noexcept {
  try {
    return static_cast<Scratch*>(scratch)->reserve(bytes);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace

std::shared_ptr<const PixelSource> memory_source(Buffer pixels, Size size) {
  return std::make_shared<MemorySource>(std::move(pixels), size);
}

std::shared_ptr<const PixelSource> kept_source(std::shared_ptr<const PixelSource> source, Size size,
                                               std::function<bool(std::size_t)> grant) {
  return std::make_shared<KeptSource>(std::move(source), size, std::move(grant));
}

const SampleName* damaged_sample(const ImagePlan& plan) {
  for (const Layer& layer : plan.layers()) {
    const PixelSource* source = layer.source.get();
    while (const auto* kept = dynamic_cast<const KeptSource*>(source)) source = &kept->source();
    const SampleName* found = nullptr;
    if (const auto* own = dynamic_cast<const PluginSource*>(source)) found = own->sample_if_damaged();
    if (const auto* inner = dynamic_cast<const Intermediate*>(source)) found = damaged_sample(inner->plan());
    if (found != nullptr) return found;
  }
  return nullptr;
}

Pixels PluginSource::decode(int shrink, const flowrun_rect& window, Scratch& scratch) const {
  const BusyTimer timer(load_);
  flowrun_decode_request request{sizeof(flowrun_decode_request), shrink, window, &scratch, allocate, nullptr, 0};
  const flowrun_status status = source_.decode(source_.self, &request);
  is_damaged_ = status == FLOWRUN_UNREADABLE;
  check(status);
  if (request.pixels == nullptr) throw Error("a pixel source returned no pixels");
  return {request.pixels, request.stride, {window.width, window.height}};
}

}  // namespace flowrun::runtime
