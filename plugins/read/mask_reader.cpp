#include <flowrun/stage.hpp>
#include <set>

#include "formats/digest.hpp"
#include "formats/formatted.hpp"
#include "plugins/read/mask/layout.hpp"
#include "plugins/read/mask/legend.hpp"
#include "plugins/read/mask/mask_frame.hpp"
#include "plugins/read/mask/proposal.hpp"
#include "plugins/read/mask/runs.hpp"
#include "plugins/read/mask/selection.hpp"
#include "plugins/read/membership.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {
namespace {

class MaskReader {
 public:
  void describe(Schema& schema) {
    schema
        .summary(
            "Read images with masks that give each pixel a class. The masks lie beside their images, or in a folder "
            "such as masks/ or VOC's SegmentationClass/. They may be grey, in colour, or have a palette.")
        .makes("encoded", Meaning::encoded)
        .makes("mask", Meaning::class_map);
    schema.example("root = 'demo:cells'");
    split_.add_to(schema, "A folder, a list in ImageSets/Segmentation");
    schema.param("images", places_.images, "The images' folder. If not set, it is found.");
    schema.param("masks", places_.masks, "The masks' folder. If not set, it is found.");
    schema.param("image_suffix", places_.suffixes.image,
                 "The end of each image's name that its mask's lacks, as in `_sat`. If not set, it is found.");
    schema.param("mask_suffix", places_.suffixes.mask, "The same for each mask's name, as in `_mask`.");
    legend_keys_.add_to(schema);
    schema
        .param("other_levels", other_levels_,
               "What to do with pixels whose level is neither a class's nor in `ignore`.")
        .one_of({"refuse", "ignore"});
    schema
        .param("threshold", decoding_.threshold,
               "For two classes in JPEG or antialiased masks: levels from this one up become 255, and the others 0.")
        .between(1, 65535);
    schema
        .param("masks_on", masks_on_,
               "For photos with an EXIF orientation that a mask's size cannot show: whether masks were drawn on the "
               "image as it is stored, or upright. `auto` goes by the other photos.")
        .one_of({"auto", "stored", "upright"});
    schema
        .param("missing_images", split_.missing_images,
               "Whether a mask whose image is not there counts against `max_skipped`, or is only skipped.")
        .one_of({"unreadable", "skip"})
        .operational();
    schema.param("max_megapixels", decoding_.max_megapixels, "A larger mask is refused.").above(0).operational();
  }

  static Value recognize(const Value& request) { return propose_masks(request); }

  void setup(Setup& setup) {
    split_.require_root();
    const MaskLayout layout = find_mask_layout(split_.root, places_, split_.name);
    const MaskSplit chosen = choose_split(layout, split_, setup);
    const MaskListing files = list_pairs(chosen.folders, places_.suffixes);
    std::vector<MaskSample> all = survey(files, chosen.folders, setup.run);
    samples_ = select_samples(all, files, chosen.list, split_, setup);

    // Training and validation must come to the same conclusions, whatever each of them lacks.
    const bool has_doubt =
        masks_on_ == "auto" && std::ranges::count(samples_, decode::BoxFrame::unknown, frame_shown) > 0;
    const bool needs_all = has_doubt || !legend_keys_.lists_levels() ||
                           (legend_keys_.palette == "auto" && std::ranges::any_of(all, &MaskSample::has_palette));
    for (const MaskFolders& other : layout.folders()) {
      if (!needs_all || chosen.folders == other || chosen.folders == layout.whole) continue;
      std::ranges::move(survey(list_pairs(other, places_.suffixes), other, setup.run), std::back_inserter(all));
    }
    if (has_doubt) settle_frame(all, setup);
    const Legend legend(legend_keys_, all, layout.homes(split_.root));
    adopt(legend, setup);
    check_levels(legend, setup.node);
    describe_samples(
        setup, samples_.size(), [&](std::size_t i) { return samples_[i].key; },
        [&](std::size_t i) { return samples_[i].image; });
    setup.stream.entry(&contract::Stream::fingerprint) = fingerprint(setup);
  }

  std::size_t count() const { return samples_.size(); }

  std::set<std::int64_t> labels(std::int64_t index) const {
    std::set<std::int64_t> classes;
    for (const auto& [stored, color] : samples_.at(std::size_t(index)).levels) {
      const auto known = numbers_.find(by_color_ ? color : stored);
      if (known != numbers_.end() && known->second >= 0) classes.insert(known->second);
    }
    return classes;
  }

  void read(std::int64_t index, Sample& sample) const {
    const MaskSample& own = samples_.at(std::size_t(index));
    sample.identify(own.key, own.mask);
    const MaskImage mask = read_mask(own.mask, decoding_);
    const auto class_of = [&](Level level) {
      const auto known = numbers_.find(by_color_ && !mask.palette.empty() ? mask.palette[level] : level);
      if (known != numbers_.end()) return known->second;
      if (other_levels_ == "ignore" || is_faulty_) return std::int16_t{-1};
      throw Unreadable("it has changed since the start, and now has a level of no class");
    };
    paint_classes(mask, class_of,
                  sample.add<std::int16_t>("mask", Meaning::class_map, {mask.size.height, mask.size.width}).data());
    sample.identify(own.key, own.image);
    add_encoded(sample, own.image);
    if (own.header.orientation == 1) return;
    const decode::BoxFrame shown = frame_shown(own);
    const bool on_stored =
        shown == decode::BoxFrame::unknown ? masks_on_ == "stored" : shown == decode::BoxFrame::stored;
    sample.set_attribute("boxes_on", on_stored ? "stored" : "upright");
  }

 private:
  std::vector<MaskSample> survey(const MaskListing& files, const MaskFolders& folders, const Value& run) const {
    std::vector<MaskSample> samples = survey_masks(files, folders, decoding_, run);
    survey_images(samples, folders, run);
    return samples;
  }

  void settle_frame(std::span<const MaskSample> all, Setup& setup) {
    const decode::BoxFrame usual = usual_frame(all);
    if (usual == decode::BoxFrame::unknown) {
      setup.node.report(
          {"masks_on_unknown", Action::refused, std::ranges::find(samples_, usual, frame_shown)->image, 0,
           "it has an EXIF orientation, and the other photos do not show whether masks were drawn on the "
           "image as it is stored, or upright\n  set masks_on = \"stored\" or \"upright\" in each reader; "
           "`flowrun preview` shows whether the masks then fit"});
      return;
    }
    masks_on_ = usual == decode::BoxFrame::stored ? "stored" : "upright";
    setup.note(formatted("the masks' sizes show that they were drawn {} the photos' EXIF rotation",
                         usual == decode::BoxFrame::stored ? "before" : "after"));
  }

  void adopt(const Legend& legend, Setup& setup) {
    by_color_ = legend.by_color;
    std::vector<std::string> classes;
    Value levels = Value::table();
    for (std::size_t i = 0; i < legend.levels.size(); ++i) {
      const std::string& name = legend.names[i];
      const std::ptrdiff_t number = std::ranges::find(classes, name) - classes.begin();
      if (!std::in_range<std::int16_t>(number)) throw Refusal("there are too many classes\n  keep to 32,768");
      numbers_[legend.levels[i]] = std::int16_t(number);
      if (number < std::ssize(classes)) continue;
      classes.push_back(name);
      const Value level = legend.written(legend.levels[i]);
      levels.entry(name) = level.is_number() ? Value::list({level}) : level;
    }
    for (const Level level : legend.ignored) numbers_[level] = -1;
    setup.set_classes(classes);
    setup.stream.entry(&contract::Stream::exact_classes) = true;
    setup.stream.entry(&contract::Stream::fields).entry("mask").entry(&contract::FieldDescription::levels) = levels;
    if (split_.name == "val") return;  // the training reader has said the same
    for (const std::string& note : legend.notes) setup.note(note);
  }

  void check_levels(const Legend& legend, const Node& node) {
    for (const MaskSample& sample : samples_) {
      for (const auto& [stored, color] : sample.levels) {
        const Level level = by_color_ ? color : stored;
        if (numbers_.contains(level)) continue;
        const std::string fault = formatted("no class has the level {}{}", legend.spelt(level),
                                            sample.is_blended ? ", and the mask looks antialiased" : "");
        const bool has_rgb = is_color(level) || legend.is_colored();
        if (other_levels_ == "ignore") {
          node.report({"level_ignored", Action::repaired, sample.mask, 0, fault + "; its pixels are ignored"});
        } else {
          node.report({"level_unknown", Action::refused, sample.mask, 0,
                       formatted("{}\n  add it to `{}` or to `{}`, or set other_levels = \"ignore\"", fault,
                                 has_rgb ? "colors" : "levels", has_rgb ? "ignore_colors" : "ignore")});
          is_faulty_ = true;
        }
        break;
      }
    }
  }

  std::string fingerprint(const Setup& setup) const {
    const std::vector<std::uintmax_t> sizes =
        file_sizes(samples_.size(), setup.run, [&](std::size_t i) { return samples_[i].image; });
    Digest digest;
    for (const std::string& name : setup.classes()) digest.add(name);
    for (const auto& [level, number] : numbers_) digest.add(level).add(std::uint16_t(number));
    digest.add(masks_on_).add(by_color_ ? 1U : 0U);
    for (std::size_t i = 0; i < sizes.size(); ++i) digest.add(samples_[i].key).add(sizes[i]).add(samples_[i].checksum);
    return digest.hex();
  }

  Split split_;
  MaskPlaces places_;
  LegendKeys legend_keys_;
  MaskDecoding decoding_;
  std::string other_levels_ = "refuse";
  std::string masks_on_ = "auto";
  std::vector<MaskSample> samples_;
  std::map<Level, std::int16_t> numbers_;  // -1 for what is ignored
  bool by_color_ = false;
  bool is_faulty_ = false;  // `check` has listed an unknown level, and goes on
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("mask_reader", flowrun::read::MaskReader)
