#include "plugins/decode/raster/stored_raster.hpp"

#include <cmath>
#include <cstring>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/array/array.hpp"

namespace flowrun::decode {
namespace {

// Row by row, so that interleaved channels are fetched from memory once.
template <std::size_t bytes>
void gather_planes(const StoredRaster& raster, std::byte* target) {
  const auto width = std::size_t(raster.size.width);
  const auto height = std::size_t(raster.size.height);
  const std::size_t step = raster.column_stride * bytes;
  for (std::size_t y = 0; y < height; ++y) {
    for (std::size_t channel = 0; channel < raster.channels.size(); ++channel) {
      const std::byte* from = raster.channels[channel] + y * raster.row_stride * bytes;
      std::byte* to = target + (channel * height + y) * width * bytes;
      if (step == bytes) {
        std::memcpy(to, from, width * bytes);
      } else {
        for (std::size_t x = 0; x < width; ++x) std::memcpy(to + x * bytes, from + x * step, bytes);
      }
    }
  }
}

void gather_planes(const StoredRaster& raster, std::byte* target) {
  if (raster.dtype.bits == 8) return gather_planes<1>(raster, target);
  if (raster.dtype.bits == 16) return gather_planes<2>(raster, target);
  if (raster.dtype.bits == 32) return gather_planes<4>(raster, target);
  if (raster.dtype.bits == 64) return gather_planes<8>(raster, target);
  throw Unreadable("its values are of " + raster.dtype.name() + "; save them as float32");
}

}  // namespace

void StoredRaster::add_channels(const void* first, std::size_t count, std::size_t stride) {
  for (std::size_t channel = 0; channel < count; ++channel) {
    channels.push_back(static_cast<const std::byte*>(first) + channel * stride * dtype.bytes());
  }
}

void StoredRaster::copy_to(const Tensor& target) const {
  if (target.dtype == dtype) return gather_planes(*this, target.bytes().data());
  const std::size_t count = shape().elements();
  const auto planes = std::make_unique_for_overwrite<std::byte[]>(count * dtype.bytes());
  gather_planes(*this, planes.get());
  read::Array{{std::int64_t(count)}, dtype, false, planes.get()}.copy_to(target.values<float>());
}

void RasterLimit::check(std::uint64_t width, std::uint64_t height, std::uint64_t channels) const {
  const bool has_usual_sides = std::max(width, height) <= std::uint64_t{INT32_MAX};
  if (has_usual_sides && double(width) * double(height) * std::ceil(double(channels) / 4) <= megapixels * 1e6) return;
  throw Refusal(
      formatted("{} is {} by {} pixels of {}, over the limit of {} megapixels of 4 channels\n  cut it into tiles, or "
                "raise max_megapixels",
                file, width, height, counted(std::int64_t(channels), "channel"), megapixels));
}

}  // namespace flowrun::decode
