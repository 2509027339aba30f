#include <atomic>
#include <flowrun/stage.hpp>
#include <utility>

#include "formats/formatted.hpp"

namespace flowrun::decode {
namespace {

// It chooses the samples that fit, and the host holds them.
//
// Nothing is ever evicted. Every epoch visits every sample once, in a new order, so whichever samples are kept, the
// share of hits is the share that fits, and replacing one by another would only cost time.
class Cache {
 public:
  void describe(Schema& schema) {
    schema
        .summary(
            "Keep decoded images in memory, for all replicas, so that their files are not read again. It belongs right "
            "after the decoder, so that augmentation stays fresh. It changes no pixel, and an image that finds no room "
            "costs what it does without a cache.")
        .needs(Meaning::image)
        .needs(Meaning::raster)
        .keeps_geometry();
    schema
        .param(
            "size", size_,
            "The most memory for the files, their pixels at 3 bytes each, and the samples' other fields. A quarter of "
            "run.memory if not set.")
        .operational();
  }

  void setup(Setup& setup) {
    const Value& fields = setup.stream[&contract::Stream::fields];
    holds_rasters_ = !fields.contains("image") && fields.contains("input");
    const Value& image = fields[holds_rasters_ ? "input" : "image"];
    if (holds_rasters_ && image[&contract::FieldDescription::decoded_by].is_null()) {
      throw Refusal("it keeps what a decoder makes, and these arrays come straight from their reader\n  remove it");
    }
    if (image[&contract::FieldDescription::decoded_by].is_null() ||
        image[&contract::FieldDescription::decoded_by] != image[&contract::FieldDescription::changed_by]) {
      throw Refusal(
          "a cache here would repeat the first epoch's augmentation\n  move it right after the decoder; several "
          "decoders each need a cache of their own");
    }
    setup.stream.entry(&contract::Stream::kept_by) = setup.run[&contract::Run::node];
    room_ = size_ ? size_->count : setup.run[&contract::Run::memory].integer() / 4;
    setup.stream.entry(&contract::Stream::reserved_bytes) = room_.load();
    node_ = setup.node;
  }

  void apply(Sample& sample, Random& /*random*/) const {
    if (sample.attributes()["kept"].flag()) return;
    std::size_t others = 0;
    for (const Field& field : sample.fields()) {
      if (field.name != "image") others += field.shape.elements() * field.dtype.bytes();
    }
    if ((holds_rasters_ || sample.keep_decoded("image", *this)) && grant(others)) {
      ++kept_;
      return sample.set_attribute("kept", true);
    }
    if (said_full_.exchange(true)) return;
    node_.report(
        {"cache_full", Action::noted, sample.file(), 0,
         formatted("the cache has no room for it after {} images; raise its `size` to keep more", kept_.load())});
  }

  bool grant(std::size_t bytes) const {
    for (std::int64_t room = room_; std::cmp_less_equal(bytes, room);) {
      if (room_.compare_exchange_weak(room, room - std::int64_t(bytes))) return true;
    }
    return false;
  }

 private:
  std::optional<Bytes> size_;
  bool holds_rasters_ = false;  // which are decoded at once, and count among the other fields
  Node node_;

  mutable std::atomic<std::int64_t> room_ = 0;
  mutable std::atomic<std::int64_t> kept_ = 0;
  mutable std::atomic<bool> said_full_ = false;
};

}  // namespace
}  // namespace flowrun::decode

FLOWRUN_STAGE("cache", flowrun::decode::Cache)
