#include "plugins/read/mask/proposal.hpp"

#include <algorithm>

#include "formats/formatted.hpp"
#include "plugins/read/instance_proposal.hpp"
#include "plugins/read/mask/layout.hpp"
#include "plugins/read/mask/legend.hpp"
#include "plugins/read/mask/runs.hpp"
#include "plugins/read/raster_proposal.hpp"
#include "plugins/read/split_names.hpp"

namespace flowrun::read {
namespace {

constexpr const char* masks_title = "images with masks";

std::optional<std::string> given_text(const Value& request, const char* key) {
  return request["with"].contains(key) ? std::optional(request["with"][key].text()) : std::nullopt;
}

// A PNG beside a photo of its name may be only a copy, whose neighbouring pixels nearly all differ.
bool looks_like_a_mask(const std::string& file) try {
  const MaskImage mask = read_mask(file, {});
  std::uint64_t pixels = 0;
  std::uint64_t runs = 0;
  for (const LevelCount& count : count_levels(mask, 256)) {
    pixels += count.pixels;
    runs += count.runs;
  }
  return pixels >= 3 * runs && 2 * pixels > std::uint64_t(mask.size.width) * std::uint64_t(mask.size.height);
} catch (const Error&) {
  return false;
}

template <class T>
std::vector<T> some_evenly(const std::vector<T>& all) {
  const std::size_t count = std::min<std::size_t>(all.size(), 15);
  std::vector<T> some;
  some.reserve(count);
  for (std::size_t i = 0; i < count; ++i) some.push_back(all[i * all.size() / count]);
  return some;
}

void write_legend(const Legend& legend, bool has_palettes, Proposal& proposal) {
  const auto written = [&](const std::vector<Level>& levels) {
    Value list = Value::list();
    for (const Level level : levels) list.append(legend.written(level));
    return list;
  };
  proposal.set("classes", Value::list(legend.names));
  proposal.set(legend.is_colored() ? "colors" : "levels", written(legend.levels));
  if (!legend.is_colored()) proposal.set("ignore", written(legend.ignored));
  if (legend.is_colored() && !legend.ignored.empty()) proposal.set("ignore_colors", written(legend.ignored));
  if (has_palettes) proposal.set("palette", legend.by_color ? "color" : "index");
  for (const std::string& note : legend.notes) proposal.note(note);
}

// What it cannot decide is left to the reader's set-up, which says why.
void propose_legend(const std::filesystem::path& root, const MaskLayout& layout, const Suffixes& suffixes,
                    Proposal& proposal) try {
  std::vector<MaskSample> samples;
  for (const MaskFolders& folders : layout.folders()) {
    std::ranges::move(survey_masks(list_pairs(folders, suffixes), folders, {}, Value::table()),
                      std::back_inserter(samples));
  }
  if (std::ranges::any_of(samples, &MaskSample::is_refused)) return;
  write_legend(Legend({}, samples, layout.homes(root)), std::ranges::any_of(samples, &MaskSample::has_palette),
               proposal);
} catch (const Refusal&) {
  return;
}

}  // namespace

Value propose_masks(const Value& request) {
  if (request["with"].contains("allow_masks")) return {};
  const std::filesystem::path root = request["folder"].text();
  const MaskPlaces places{given_path(request, "images"),
                          given_path(request, "masks"),
                          {given_text(request, "image_suffix"), given_text(request, "mask_suffix")}};
  MaskLayout layout;
  MaskListing files;
  try {
    layout = find_mask_layout(root, places, request.contains("train") ? request["train"].text() : "");
    if (layout.folders().empty()) return {};
    files = list_pairs(layout.folders()[0], places.suffixes);
  } catch (const Refusal& refusal) {
    // Behind folder_reader, whose classes may have such names, and which refuses real masks by itself.
    return Value::table({{"title", "segmentation"}, {"priority", -2}, {"doubt", refusal.what()}});
  }
  std::vector<std::string> masks;
  std::vector<std::string> images;
  for (const std::string& key : some_evenly(keys_of(files.masks))) {
    masks.push_back(files.masks.at(key)[0]);
    if (files.images.contains(key)) images.push_back(files.images.at(key)[0]);
  }
  const MaskFolders first = layout.folders()[0];
  const bool is_beside = first.images == first.masks;
  if (is_beside && files.mask_suffix.empty() && std::ranges::none_of(masks, looks_like_a_mask)) return {};

  Proposal proposal(request, masks_title, 0, keys_of(layout.splits));
  // Pairs that lie only in subfolders yield to any label file above them, and still come before folders of classes.
  if (is_beside && first.masks == root && list_images(root).empty()) proposal.table.entry("priority") = -0.75;
  proposal.table.entry("task") = "segmentation";
  proposal.note(is_beside ? formatted("each mask lies beside its image, as {} does", masks[0])
                          : formatted("{} holds the masks of {}", first.masks.string(), first.images.string()));
  proposal.table.entry("image_side") = usual_side(masks);  // a mask has the size of its image
  propose_raster_decoder(proposal.table, images);
  const std::array deciding{"classes", "levels", "colors", "ignore", "ignore_colors", "palette", "threshold"};
  if (std::ranges::none_of(deciding, [&](const char* key) { return request["with"].contains(key); })) {
    propose_legend(root, layout, places.suffixes, proposal);
  }
  return proposal.table;
}

}  // namespace flowrun::read
