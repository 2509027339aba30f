#include <algorithm>
#include <format>

#include "formats/files.hpp"
#include "formats/text.hpp"
#include "plugins/read/box_reader.hpp"
#include "plugins/read/survey.hpp"
#include "plugins/read/yolo/labels.hpp"
#include "plugins/read/yolo/pairing.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

bool has_labels(const YoloPair& pair) { return !pair.labels.empty(); }

// Among the first label files of these images.
std::optional<YoloObject> first_object(const YoloLayout& layout, const YoloLayout::Sources& sources) {
  int tries = 50;
  for (const YoloPair& pair : pair_yolo_files(layout, sources).pairs) {
    if (!has_labels(pair) || tries-- <= 0) continue;
    try {
      for (const YoloObject& object : parse_yolo_labels(to_utf8(read_file(pair.labels)), true)) {
        if (object.corners[2] > object.corners[0]) return object;
      }
    } catch (const Error&) {
      continue;  // a caption, or a fault that the reader reports
    }
  }
  return std::nullopt;
}

class YoloReader : public BoxReader {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Read images and boxes in YOLO form: a text file for each image, with a class's number and a box or a polygon "
        "on "
        "each line. An image without one has no objects.");
    schema.example("root = 'demo:exports/yolo'\nsplit = 'val'");
    declare(schema, "One of data.yaml or obj.data, a list, a folder", "relative");
    schema.param("names", places_.names,
                 "The data.yaml, obj.data, obj.names or classes.txt. If not set, it is found. Without one, `classes` "
                 "names the numbers.");
    schema.param("images", places_.images, "The images' folder. If not set, it is found.");
    schema.param("labels", places_.labels,
                 "The label files' folder. If not set, labels/ beside images/, or the images' own.");
  }

  static Value recognize(const Value& request) {
    const YoloLayout layout(request["folder"].text(), {}, "");
    std::vector<std::string> splits;
    std::optional<YoloObject> example = layout.splits().empty() ? first_object(layout, layout.whole()) : std::nullopt;
    for (const auto& [name, sources] : layout.splits()) {
      if (const std::optional<YoloObject> object = first_object(layout, sources)) {
        splits.push_back(name);
        example = object;
      }
    }
    if (!example && layout.description().names.empty()) return {};
    // A list of names alone may be another format's.
    Proposal proposal(request, "YOLO", example ? 0 : -3, splits);
    if (example && example->corners[2] > 2) proposal.set("coordinates", "pixels");
    return proposal.table;
  }

  void setup(Setup& setup) {
    split.require_root();
    const YoloLayout layout(split.root, places_, split.name);
    const std::vector<YoloPair> pairs = find_pairs(layout, setup);
    std::vector<std::string> files;
    for (const YoloPair& pair : pairs) {
      if (has_labels(pair)) files.push_back(pair.labels);
    }
    const std::string index =
        std::format("yolo 1 {} {}", fs::absolute(split.root).string(), split.by_key ? "" : split.name);
    const std::vector<Extract> extracts = extract_from_files(files, index, setup.run, to_utf8);
    description_ = describe_classes(layout, fs::path(files[0]).parent_path());
    ClassTable table = class_table();
    for (const auto& [number, name] : description_.names) table.declare(name, {setup.node, description_.file.string()});

    std::vector<BoxSample> samples;
    auto next = extracts.begin();
    for (const YoloPair& pair : pairs) {
      BoxSample sample{pair.key, pair.image, pair.problem};
      if (!has_labels(pair) || add_objects(*next++, {setup.node, pair.labels}, table, sample)) {
        samples.push_back(std::move(sample));
      }
    }
    adopt(std::move(samples), table, setup);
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
      throw Refusal(std::format("there are no images in {}{}\n  set `images` to their folder",
                                (sources.empty() ? split.root : sources[0]).string(),
                                found.pairs.empty() ? "" : ": " + found.pairs[0].problem));
    }
    if (std::ranges::none_of(found.pairs, has_labels)) {
      throw Refusal(std::format("no image in {} has a .txt file of its name\n  set `labels` to their folder",
                                sources[0].string()));
    }
    for (const Finding& finding : found.findings) setup.node.report(finding);
    return std::move(found.pairs);
  }

  // LabelImg writes a classes.txt into each folder of labels, and may number them differently in each.
  YoloDescription describe_classes(const YoloLayout& layout, const fs::path& labels) const {
    YoloDescription description = layout.description();
    const bool is_plain = description.file.empty() || description.file.filename() == "classes.txt";
    if (!places_.names && is_plain && fs::is_regular_file(labels / "classes.txt")) {
      return YoloDescription::read(labels / "classes.txt");
    }
    if (description.names.empty() && !classes.empty()) {
      description.file = "`classes`";
      for (const std::string& name : classes) description.names.emplace(description.names.size(), name);
    }
    return description;
  }

  // False if the sample is refused.
  bool add_objects(const Extract& extract, Place place, ClassTable& table, BoxSample& sample) const {
    if (extract.is_refused) {
      place.report("over_limit", Action::refused, extract.problem);
      return false;
    }
    try {
      if (!extract.problem.empty()) throw Unreadable(extract.problem);
      for (const auto& [line, number, corners] : parse_yolo_labels(extract.bytes, description_.has_keypoints)) {
        place.line = line;
        const auto named = description_.names.find(number);
        if (named != description_.names.end() || (description_.names.empty() && number >= 0)) {
          sample.add(corners, description_.names.empty() ? std::to_string(number) : named->second, false, table, place);
        } else {
          place.report(
              "class_unknown", Action::refused,
              std::format("the class {} has no name{}\n  numbers count from 0; add its name, or correct the line",
                          number, description_.names.empty() ? "" : " in " + description_.file.string()));
        }
      }
    } catch (const Unreadable& fault) {
      sample = {sample.key, place.file, fault.what()};
    }
    return true;
  }

  YoloPlaces places_;
  YoloDescription description_;
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("yolo_reader", flowrun::read::YoloReader)
