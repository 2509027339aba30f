#include <algorithm>
#include <flowrun/storage.hpp>

#include "formats/encoding.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/box_reader.hpp"
#include "plugins/read/instance_proposal.hpp"
#include "plugins/read/membership.hpp"
#include "plugins/read/survey.hpp"
#include "plugins/read/yolo/details.hpp"
#include "plugins/read/yolo/forms.hpp"
#include "plugins/read/yolo/numbering.hpp"
#include "plugins/read/yolo/pairing.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

bool has_labels(const YoloPair& pair) { return !pair.labels.empty(); }

// For `init`.
struct YoloGlance {
  std::vector<std::string> images;
  bool has_polygons = false;
};

// By the first label files of these images.
bool has_boxes(const YoloLayout& layout, const YoloLayout::Sources& sources, YoloGlance& glance) {
  const auto has_width = [](const YoloObject& object) { return object.corners[2] > object.corners[0]; };
  int tries = 50;
  const std::vector<YoloPair> pairs = pair_yolo_files(layout, sources).pairs;
  std::ranges::transform(pairs, std::back_inserter(glance.images), &YoloPair::image);
  for (const YoloPair& pair : pairs) {
    if (!has_labels(pair) || tries-- <= 0) continue;
    try {
      const std::string text = read_text(pair.labels);
      const std::vector<YoloObject> objects = parse_yolo_labels(text, layout.description().has_keypoints);
      if (std::ranges::count(objects, YoloForm::polygon, &YoloObject::form) > 0) glance.has_polygons = true;
      if (std::ranges::any_of(parse_yolo_labels(text, true), has_width)) return true;
    } catch (const Error&) {
      continue;  // a caption, or a fault that the reader reports
    }
  }
  return false;
}

class YoloReader : public BoxReader {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Read images and boxes in YOLO form: a text file for each image, with a class's number and a box or a polygon "
        "on each line. An image without one has no objects.");
    schema.example("root = 'demo:exports/yolo'\nsplit = 'val'");
    declare(schema, "One of data.yaml or obj.data, a list, a folder", "relative");
    declare_class_ids(schema);
    schema.param("names", places_.names,
                 "The data.yaml, obj.data, obj.names or classes.txt. If not set, it is found. Without one, `classes` "
                 "names the numbers.");
    schema.param("images", places_.images, "The images' folder. If not set, it is found.");
    schema.param("labels", places_.labels,
                 "The label files' folder. If not set, labels/ beside images/, or the images' own.");
    schema
        .param("long_lines", long_lines_,
               "Without `kpt_shape`, what a line of over six numbers is: `polygons`, or a box with `keypoints`. "
               "`auto` refuses polygons that look like those.")
        .one_of({"auto", "polygons", "keypoints"});
    schema
        .param("sixth_number", sixth_number_,
               "After a class and a box: a `score` from 0 to 1, or anything. Both are passed over.")
        .one_of({"score", "ignore"})
        .operational();
    instances.add_to(schema);
  }

  static Value recognize(const Value& request) {
    const auto given = [&](const char* key) { return given_path(request, key); };
    const YoloLayout layout(request["folder"].text(), {given("images"), given("labels"), given("names")}, "");
    std::vector<std::string> splits;
    YoloGlance glance;
    for (const auto& [name, sources] : layout.splits()) {
      if (has_boxes(layout, sources, glance)) splits.push_back(name);
    }
    const bool is_labelled = layout.splits().empty() ? has_boxes(layout, layout.whole(), glance) : !splits.empty();
    if (!is_labelled && layout.description().names.empty()) return {};
    // A list of names alone may be another format's.
    Proposal proposal(request, "YOLO", is_labelled ? 0 : -3, splits);
    for (const std::string& complaint : layout.complaints()) proposal.note(complaint);
    for (const Finding& finding : layout.findings()) proposal.note(finding.file + ": " + finding.message);
    const auto side = [&] { return usual_side(glance.images); };
    propose_instances(request, {glance.has_polygons, layout.description().has_keypoints}, side, proposal);
    return proposal.table;
  }

  void setup(Setup& setup) {
    split.require_root();
    const YoloLayout layout(split.root, places_, split.name, split.holdout > 0);
    for (const Finding& finding : layout.findings()) setup.node.report(finding);
    const std::vector<YoloPair> pairs = find_pairs(layout, setup);
    std::vector<std::string> files;
    for (const YoloPair& pair : pairs) {
      if (has_labels(pair)) files.push_back(pair.labels);
    }
    const std::string index =
        formatted("yolo 1 {} {}", storage::absolute(split.root).string(), split.by_key ? "" : split.name);
    const std::vector<Extract> extracts = extract_from_files(files, index, setup.run, to_utf8);
    BoxCollector collector = make_collector();
    std::map<fs::path, fs::path> lists;            // by folder, as `own_list` gives them
    std::map<fs::path, YoloNumbering> numberings;  // by list, so that folders without one share theirs
    YoloForms forms;
    const bool has_keypoints = layout.description().has_keypoints || long_lines_ == "keypoints" || instances.keypoints;
    const YoloDetails details(layout.description(), has_relative_coordinates(), instances);
    std::vector<BoxSample> samples;
    auto next = extracts.begin();
    for (const YoloPair& pair : pairs) {
      BoxSample& sample = samples.emplace_back(BoxSample{pair.key, pair.image, pair.problem});
      if (!has_labels(pair)) continue;
      const fs::path folder = fs::path(pair.labels).parent_path();
      if (!lists.contains(folder)) lists.emplace(folder, own_list(layout, folder));
      const fs::path& list = lists.at(folder);
      if (!numberings.contains(list)) {
        numberings.emplace(list, YoloNumbering(describe_classes(layout, list), keeps_class_ids(), collector.classes,
                                               setup.node, merge_remedy));
      }
      const Place place{setup.node, pair.labels};
      if (!add_objects(*next++, has_keypoints, details, numberings.at(list), place, collector, forms, sample)) {
        samples.pop_back();
      }
    }
    if (sixth_number_ == "score") forms.judge_sixth_numbers();
    if (long_lines_ == "auto") forms.judge_polygons();
    report_nameless(layout, numberings, setup.node);
    adopt(std::move(samples), collector.classes, setup);
  }

 private:
  std::vector<YoloPair> find_pairs(const YoloLayout& layout, Setup& setup) {
    const std::string chosen = split.choose(keys_of(layout.splits()), setup);
    YoloLayout::Sources sources = chosen.empty() ? layout.whole() : layout.splits().at(chosen);
    if (sources.empty()) {
      for (const auto& [name, own] : layout.splits()) sources.insert(sources.end(), own.begin(), own.end());
    }
    YoloPairs found = pair_yolo_files(layout, sources);
    if (std::ranges::all_of(found.pairs, [](const YoloPair& pair) { return !pair.problem.empty(); })) {
      throw Refusal(formatted("there are no images in {}{}\n  set `images` to their folder",
                              (sources.empty() ? split.root : sources[0]).string(),
                              found.pairs.empty() ? "" : ": " + found.pairs[0].problem));
    }
    if (std::ranges::none_of(found.pairs, has_labels)) {
      throw Refusal(
          formatted("no image in {} has a .txt file of its name\n  set `labels` to their folder", sources[0].string()));
    }
    for (const Finding& finding : found.findings) setup.node.report(finding);
    for (const auto& [key, file] : found.lone_labels) {
      report_missing_image(setup, split, key,
                           {"label_without_image", Action::skipped, file, 0, "no image has this name"});
    }
    return std::move(found.pairs);
  }

  // LabelImg and Roboflow write the classes into each folder of labels, and may number them differently in each.
  // Empty if this folder has no such list.
  fs::path own_list(const YoloLayout& layout, const fs::path& labels) const {
    const fs::path& shared = layout.description().file;
    for (const char* name : {"classes.txt", "_darknet.labels"}) {
      const bool is_plain = shared.empty() || shared.filename() == name;
      if (!places_.names && is_plain && storage::is_file(labels / name)) return labels / name;
    }
    return {};
  }

  YoloDescription describe_classes(const YoloLayout& layout, const fs::path& list) const {
    if (!list.empty()) return YoloDescription::read(list);
    YoloDescription description = layout.description();
    if (description.names.empty() && !classes.empty()) {
      description.file = "`classes`";
      for (const std::string& name : classes) description.names.emplace(description.names.size(), name);
    }
    return description;
  }

  // A file that should have named the classes may be empty, or cut short.
  void report_nameless(const YoloLayout& layout, const std::map<fs::path, YoloNumbering>& numberings,
                       const Node& node) const {
    if (std::ranges::all_of(numberings, [](const auto& entry) { return entry.second.has_names(); })) return;
    for (const fs::path& file :
         {layout.description().file, split.root / "data.yaml", split.root / "data.yml", split.root / "obj.names"}) {
      if (!storage::exists(file)) continue;
      return node.report(
          {"classes_without_names", Action::noted, file.string(), 0,
           "it names no class, so the classes go by their numbers; add `names` there, or set `classes`"});
    }
  }

  // False if the sample is refused.
  static bool add_objects(const Extract& extract, bool has_keypoints, const YoloDetails& details,
                          YoloNumbering& numbering, Place place, BoxCollector& collector, YoloForms& forms,
                          BoxSample& sample) {
    if (extract.is_refused) {
      place.report("over_limit", Action::refused, extract.problem);
      return false;
    }
    try {
      if (!extract.problem.empty()) throw Unreadable(extract.problem);
      for (const YoloObject& object : parse_yolo_labels(extract.bytes, has_keypoints)) {
        place.line = object.line;
        forms.add(object, place);
        const std::optional<ClassName> name = numbering.name_of(object.number, collector.classes, place);
        std::optional<ObjectDetails> own = details.of(object, place);
        if (name && own) collector.add(sample, {object.corners}, *name, place, std::move(*own));
      }
    } catch (const Unreadable& fault) {
      sample = {sample.key, place.file, fault.what()};
    }
    return true;
  }

  YoloPlaces places_;
  std::string long_lines_ = "auto";
  std::string sixth_number_ = "score";
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("yolo_reader", flowrun::read::YoloReader)
