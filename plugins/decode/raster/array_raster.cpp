#include "plugins/decode/raster/array_raster.hpp"

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::decode {
namespace {

bool puts_channels_last(const Shape& shape, const std::string& axes, std::int64_t channels, const std::string& file) {
  if (axes != "auto") return axes == "hwc";
  if (shape[0] != channels && shape[2] != channels) {
    throw Unreadable(
        formatted("its array is {}, so it has not {} at either end", shape.text(), counted(channels, "channel")));
  }
  if (shape[0] != shape[2]) return shape[2] == channels;
  throw Refusal(
      formatted("{} holds an array of {}, whose channels could be at either end\n  set axes = \"chw\" if they come "
                "first, or \"hwc\" if they come last",
                file, shape.text()));
}

}  // namespace

StoredRaster array_raster(const read::Array& array, const std::string& axes, std::int64_t channels,
                          const RasterLimit& limit) {
  if (array.shape.rank() > 3) {
    throw Unreadable(formatted("its array is {}, and a sample has at most 3 axes", array.shape.text()));
  }
  Shape shape;
  while (shape.rank() + array.shape.rank() < 3) shape.append(1);
  for (const std::int64_t length : array.shape) shape.append(length);
  const bool last = array.shape.rank() == 3 && puts_channels_last(shape, axes, channels, limit.file);
  const std::size_t channel = last ? 2 : 0;
  const std::size_t row = last ? 0 : 1;
  const auto stride = [&](std::size_t axis) {
    return array.column_major ? shape.elements() / shape.elements(axis) : shape.elements(axis + 1);
  };
  limit.check(std::uint64_t(shape[row + 1]), std::uint64_t(shape[row]), std::uint64_t(shape[channel]));
  StoredRaster raster{{int(shape[row + 1]), int(shape[row])}, array.dtype, stride(row), stride(row + 1)};
  raster.add_channels(array.data, std::size_t(shape[channel]), stride(channel));
  raster.owners.push_back(array.owner);
  return raster;
}

}  // namespace flowrun::decode
