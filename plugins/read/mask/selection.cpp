#include "plugins/read/mask/selection.hpp"

#include <set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/membership.hpp"

namespace flowrun::read {
namespace {

// Counts against `max_skipped`, whatever `missing_images` says.
void report_unreadable(Setup& setup, Split split, const std::string& key, const Finding& finding) {
  split.missing_images = "unreadable";
  report_missing_image(setup, split, key, finding);
}

std::set<std::string> listed_keys(const MaskListing& files, const std::filesystem::path& list, const Split& split,
                                  Setup& setup) {
  std::set<std::string> keys;
  for (const auto& [key, line] : read_split_list(list, files.masks)) {
    if (!keys.insert(key).second) {
      setup.node.report({"listed_twice", Action::repaired, list.string(), line, formatted("\"{}\" is used once", key)});
    } else if (!files.masks.contains(key)) {
      report_unreadable(
          setup, split, key,
          {"image_without_label", Action::skipped, list.string(), line, formatted("\"{}\" has no mask", key)});
    }
  }
  return keys;
}

void report_unlabelled(const MaskListing& files, const Node& node) {
  for (const auto& [key, images] : files.images) {
    if (files.masks.contains(key)) continue;
    node.report({"image_without_label", Action::skipped, images[0], 0, "no mask has this name"});
  }
  for (const std::string& file : files.strays) {
    node.report({"other_suffix", Action::skipped, file, 0,
                 formatted(R"(the other images' names end in "{}", and their masks' in "{}")", files.image_suffix,
                           files.mask_suffix)});
  }
}

// An array's size is known only once it is decoded.
std::optional<Finding> fault_of(const MaskSample& sample, const MaskListing& files) {
  for (const FilesByStem* kind : {&files.images, &files.masks}) {
    const std::vector<std::string>& paths = kind->at(sample.key);
    if (paths.size() == 1) continue;
    return Finding{"image_ambiguous", Action::refused, paths[0], 0,
                   formatted("{} has the same name, so it is unclear which is meant\n  remove one of them", paths[1])};
  }
  if (const auto second = files.second_masks.find(sample.key); second != files.second_masks.end()) {
    return Finding{"mask_in_parts", Action::skipped, sample.mask, 0,
                   formatted("{} is another mask of its image; paint them into one file", second->second)};
  }
  if (!sample.problem.empty()) {
    return Finding{"mask_unreadable", sample.is_refused ? Action::refused : Action::skipped, sample.mask, 0,
                   sample.problem};
  }
  const Size image = sample.header.upright();
  if (image == Size{} || sample.size == image || (sample.size == sample.header.size && !sample.is_turned)) {
    return std::nullopt;
  }
  return Finding{
      "mask_size", Action::skipped, sample.mask, 0,
      formatted("it is {} by {}, but its image {} is {} by {}; resize it by the nearest pixel, if it shows the same",
                sample.size.width, sample.size.height, sample.image, image.width, image.height)};
}

}  // namespace

MaskSplit choose_split(const MaskLayout& layout, Split& split, Setup& setup) {
  if (layout.folders().empty()) {
    throw Refusal(
        formatted("{} holds no images with masks\n  it should hold images/ and masks/, or each mask beside its "
                  "image, as in a.jpg and a_mask.png; or set `images` and `masks`",
                  split.root.string()));
  }
  const std::vector<std::string> names = keys_of(layout.splits);
  if (const std::string name = split.choose(names, setup); !name.empty()) return layout.splits.at(name);
  if (layout.whole) return {*layout.whole, {}};
  if (names.size() == 1) return layout.splits.begin()->second;
  throw Refusal(formatted("{} has folders for its splits\n  set `split` to one of them: {}", split.root.string(),
                          join_some(names)));
}

std::vector<MaskSample> select_samples(std::span<const MaskSample> surveyed, const MaskListing& files,
                                       const std::filesystem::path& list, const Split& split, Setup& setup) {
  const std::set<std::string> listed = list.empty() ? std::set<std::string>() : listed_keys(files, list, split, setup);
  const auto is_listed = [&](const std::string& key) { return list.empty() || listed.contains(key); };
  if (list.empty()) report_unlabelled(files, setup.node);
  for (const auto& [key, masks] : files.masks) {
    if (!is_listed(key) || files.images.contains(key)) continue;
    report_missing_image(setup, split, key,
                         {"label_without_image", Action::skipped, masks[0], 0, "no image has this name"});
  }
  std::vector<MaskSample> samples;
  std::optional<Finding> last_fault;
  for (const MaskSample& sample : surveyed) {
    if (!is_listed(sample.key) || !split.has(sample.key)) continue;
    if (const std::optional<Finding> fault = fault_of(sample, files)) {
      fault->action == Action::refused ? setup.node.report(*fault)
                                       : report_unreadable(setup, split, sample.key, *fault);
      last_fault = fault;
    } else {
      samples.push_back(sample);
    }
  }
  if (!samples.empty()) return samples;
  if (last_fault) throw Refusal(formatted("no sample can be used; {}: {}", last_fault->file, last_fault->message));
  if (split.by_key) split.refuse_empty_share();
  throw Refusal(formatted("{} names no mask that has an image\n  check `images`", list.string()));
}

}  // namespace flowrun::read
