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

// Of those in the first label files of these images.
std::vector<double> right_edges(const YoloLayout& layout, const YoloLayout::Sources& sources) {
  std::vector<double> edges;
  int tries = 50;
  for (const YoloPair& pair : pair_yolo_files(layout, sources).pairs) {
    if (!has_labels(pair) || tries-- <= 0) continue;
    try {
      for (const YoloObject& object : parse_yolo_labels(to_utf8(read_file(pair.labels)), true)) {
        if (object.corners[2] > object.corners[0]) edges.push_back(object.corners[2]);
      }
    } catch (const Error&) {
      continue;  // a caption, or a fault that the reader reports
    }
  }
  return edges;
}

class YoloReader : public BoxReader {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Read images and boxes in YOLO form: a text file for each image, with a class's number and a box or a polygon "
        "on each line. An image without one has no objects.");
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
    const auto given = [&](const char* key) {
      return request["with"].contains(key) ? std::optional(fs::absolute(request["with"][key].text())) : std::nullopt;
    };
    const YoloLayout layout(request["folder"].text(), {given("images"), given("labels"), given("names")}, "");
    std::vector<std::string> splits;
    std::vector<double> edges = layout.splits().empty() ? right_edges(layout, layout.whole()) : std::vector<double>();
    for (const auto& [name, sources] : layout.splits()) {
      const std::vector<double> own = right_edges(layout, sources);
      if (!own.empty()) splits.push_back(name);
      edges.insert(edges.end(), own.begin(), own.end());
    }
    if (edges.empty() && layout.description().names.empty()) return {};
    // A list of names alone may be another format's.
    Proposal proposal(request, "YOLO", edges.empty() ? -3 : 0, splits);
    for (const std::string& complaint : layout.complaints()) proposal.note(complaint);
    if (2 * std::ranges::count_if(edges, [](double edge) { return edge > 2; }) > std::ssize(edges)) {
      proposal.set("coordinates", "pixels");
      proposal.note("it takes its boxes for a centre and a size in pixels; `flowrun preview` shows whether they are");
    }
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
    ClassTable table = class_table();
    std::map<fs::path, YoloDescription> descriptions;  // by folder
    std::vector<BoxSample> samples;
    auto next = extracts.begin();
    for (const YoloPair& pair : pairs) {
      BoxSample& sample = samples.emplace_back(BoxSample{pair.key, pair.image, pair.problem});
      if (!has_labels(pair)) continue;
      const auto [entry, is_new] = descriptions.try_emplace(fs::path(pair.labels).parent_path());
      YoloDescription& own = entry->second;
      if (is_new) {
        own = describe_classes(layout, entry->first);
        for (const auto& [number, name] : own.names) table.declare(name, {setup.node, own.file.string()});
      }
      if (!add_objects(*next++, own, {setup.node, pair.labels}, table, sample)) samples.pop_back();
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

  // LabelImg and Roboflow write the classes into each folder of labels, and may number them differently in each.
  YoloDescription describe_classes(const YoloLayout& layout, const fs::path& labels) const {
    YoloDescription description = layout.description();
    for (const char* name : {"classes.txt", "_darknet.labels"}) {
      const bool is_plain = description.file.empty() || description.file.filename() == name;
      if (!places_.names && is_plain && fs::is_regular_file(labels / name)) return YoloDescription::read(labels / name);
    }
    if (description.names.empty() && !classes.empty()) {
      description.file = "`classes`";
      for (const std::string& name : classes) description.names.emplace(description.names.size(), name);
    }
    return description;
  }

  // False if the sample is refused.
  static bool add_objects(const Extract& extract, const YoloDescription& description, Place place, ClassTable& table,
                          BoxSample& sample) {
    if (extract.is_refused) {
      place.report("over_limit", Action::refused, extract.problem);
      return false;
    }
    try {
      if (!extract.problem.empty()) throw Unreadable(extract.problem);
      for (const auto& [line, number, corners] : parse_yolo_labels(extract.bytes, description.has_keypoints)) {
        place.line = line;
        const auto named = description.names.find(number);
        if (named != description.names.end() || (description.names.empty() && number >= 0)) {
          sample.add(corners, description.names.empty() ? std::to_string(number) : named->second, false, table, place);
        } else {
          place.report(
              "class_unknown", Action::refused,
              std::format("the class {} has no name{}\n  numbers count from 0; add its name, or correct the line",
                          number, description.names.empty() ? "" : " in " + description.file.string()));
        }
      }
    } catch (const Unreadable& fault) {
      sample = {sample.key, place.file, fault.what()};
    }
    return true;
  }

  YoloPlaces places_;
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("yolo_reader", flowrun::read::YoloReader)
