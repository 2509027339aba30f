#include "plugins/read/raster_proposal.hpp"

#include <algorithm>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/npy.hpp"
#include "formats/text.hpp"
#include "plugins/decode/raster_kind.hpp"

namespace flowrun::read {
namespace {

// A file that cannot be read counts as a picture. `check` says what is wrong with it.
decode::RasterKind raster_kind_of(const std::function<std::string(std::size_t)>& start) try {
  std::string bytes = start(4096);
  const bool is_numpy = bytes.starts_with("\x93NUMPY");
  // A TIFF's tags may lie anywhere.
  if (is_numpy || bytes.starts_with("II") || bytes.starts_with("MM")) bytes = start(1U << 30U);
  if (!is_numpy) return decode::read_raster_kind({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()});
  const NpyArray array(bytes);
  const Shape& shape = array.shape();
  if (shape.rank() != 3) return {1, array.dtype(), false};
  // Many channels are the odd axis beside a square.
  const std::int64_t channels = shape[0] == shape[1]   ? shape[2]
                                : shape[1] == shape[2] ? shape[0]
                                                       : std::min(shape[0], shape[2]);
  return {channels, array.dtype(), false};
} catch (const Error&) {
  return {};
}

}  // namespace

void propose_raster_decoder(Value& proposal, std::span<const std::string> some_files) {
  propose_raster_decoder(proposal, some_files.size(),
                         [&](std::size_t number, std::size_t bytes) { return read_start(some_files[number], bytes); });
}

void propose_raster_decoder(Value& proposal, std::size_t count,
                            const std::function<std::string(std::size_t, std::size_t)>& start) {
  std::vector<decode::RasterKind> kinds(std::min<std::size_t>(count, 9));
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    kinds[i] = raster_kind_of([&](std::size_t bytes) { return start(i * count / kinds.size(), bytes); });
  }
  const std::size_t looked_at = kinds.size();
  std::erase_if(kinds, [](const decode::RasterKind& kind) { return kind.is_picture; });
  if (2 * kinds.size() <= looked_at) return;
  const decode::RasterKind usual = *std::ranges::max_element(
      kinds, {}, [&](const decode::RasterKind& kind) { return std::ranges::count(kinds, kind); });

  const Value decoder = Value::table(
      {{"stage", "raster_decoder"}, {"channels", usual.channels}, {"dtype", decode::raster_dtype(usual.dtype).name()}});
  const std::string note = formatted(
      "the files hold {} of {}, which `raster_decoder` keeps as they are{}", counted(usual.channels, "channel"),
      usual.dtype.name(),
      usual.channels == 2 || usual.channels > 4 ? "" : "; --set 'value_range=[BLACK,WHITE]' makes 8-bit RGB instead");
  // A model's first layers must learn what these channels mean, so none is frozen.
  const Value changes =
      Value::table({{"train.decoder", decoder}, {"val.decoder", decoder}, {"train.trainer.freeze", Value::list()}});
  const Value by_range = Value::list({"train.decoder.value_range", "val.decoder.value_range"});
  proposal.entry("variant") = Value::table({{"changes", changes},
                                            {"without", Value::list({"color_jitter", "normalize"})},
                                            {"note", note},
                                            {"unless", Value::table({{"value_range", by_range}})}});
}

}  // namespace flowrun::read
