#include "plugins/read/mask/inventory.hpp"

#include "formats/checksum.hpp"
#include "formats/fields.hpp"
#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "plugins/read/mask/runs.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {
namespace {

// Goes up whenever an extract changes.
constexpr int extract_version = 1;

decode::Bytes bytes_of(const std::string& contents) {
  return {reinterpret_cast<const std::uint8_t*>(contents.data()), contents.size()};
}

std::string extract_mask(const std::string& file, const MaskDecoding& decoding) {
  constexpr std::size_t most_levels = 4096;
  constexpr std::ptrdiff_t least_blended = 6;
  const std::string contents = InputFile(file).contents();
  const MaskImage mask = decode_mask(bytes_of(contents), decoding);
  const std::vector<LevelCount> counts = count_levels(mask, most_levels);
  const auto thin =
      std::ranges::count_if(counts, [](const LevelCount& count) { return count.pixels < 2 * count.runs; });
  FieldWriter fields;
  fields.number(mask.size.width).number(mask.size.height).number(checksum(contents)).number(mask.palette.size());
  fields.number(decode::read_image_header(bytes_of(contents)).orientation);
  fields.number(thin >= least_blended && 2 * thin > std::ssize(counts) ? 1 : 0);
  for (const LevelCount& count : counts) {
    fields.number(count.level).number(mask.palette.empty() ? count.level : mask.palette[count.level]);
  }
  return std::move(fields.bytes);
}

void take_extract(const Extract& extract, MaskSample& sample) {
  sample.problem = extract.problem;
  sample.is_refused = extract.is_refused;
  if (!extract.problem.empty()) return;
  FieldReader fields(extract.bytes);
  sample.size = {int(fields.number()), int(fields.number())};
  sample.checksum = fields.number();
  sample.has_palette = fields.number() > 0;
  sample.is_turned = fields.number() != 1;
  sample.is_blended = fields.number() != 0;
  while (!fields.done()) sample.levels.push_back({Level(fields.number()), Level(fields.number())});
}

std::string extract_header(const std::string& file) {
  if (is_array_file(file)) return {};
  const decode::ImageHeader header =
      decode::peek_image_header([&](std::size_t count) { return read_start(file, count); });
  return FieldWriter().number(header.size.width).number(header.size.height).number(header.orientation).bytes;
}

}  // namespace

std::vector<MaskSample> survey_masks(const MaskListing& files, const MaskFolders& folders, const MaskDecoding& decoding,
                                     const Value& run) {
  std::vector<MaskSample> samples;
  std::vector<std::string> paths;
  for (const auto& [key, masks] : files.masks) {
    const auto images = files.images.find(key);
    if (images == files.images.end()) continue;
    samples.push_back({key, images->second[0], masks[0]});
    paths.push_back(masks[0]);
  }
  const std::string name = formatted("masks {} {} {} {}", extract_version, folders.masks.string(), files.mask_suffix,
                                     decoding.threshold.value_or(0));
  const std::vector<Extract> extracts =
      extract_by_path(paths, name, run, [&](const std::string& file) { return extract_mask(file, decoding); });
  for (std::size_t i = 0; i < samples.size(); ++i) take_extract(extracts[i], samples[i]);
  return samples;
}

void survey_images(std::span<MaskSample> samples, const MaskFolders& folders, const Value& run) {
  std::vector<std::string> paths;
  std::ranges::transform(samples, std::back_inserter(paths), &MaskSample::image);
  const std::vector<Extract> extracts = extract_by_path(
      paths, formatted("masked images {} {}", extract_version, folders.images.string()), run, extract_header);
  for (std::size_t i = 0; i < samples.size(); ++i) {
    if (FieldReader fields(extracts[i].bytes); !fields.done()) {
      samples[i].header = {{int(fields.number()), int(fields.number())}, int(fields.number())};
    }
  }
}

MaskImage read_mask(const std::string& file, const MaskDecoding& decoding) {
  return decode_mask(bytes_of(InputFile(file).contents()), decoding);
}

}  // namespace flowrun::read
