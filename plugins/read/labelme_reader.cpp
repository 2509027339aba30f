#include <algorithm>
#include <flowrun/storage.hpp>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/box_reader.hpp"
#include "plugins/read/instance_proposal.hpp"
#include "plugins/read/labelme/layout.hpp"
#include "plugins/read/labelme/shapes.hpp"
#include "plugins/read/membership.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

void add_image_or_image_data(Sample& sample, const fs::path& file) {
  if (lower(file.extension().string()) != ".json") return add_encoded(sample, file);
  const std::string image = LabelmeFile::image_in(read_file(file));
  std::ranges::copy(image, sample.add<std::uint8_t>("encoded", Meaning::encoded, {std::ssize(image)}).begin());
}

// For `init`: those of a few files that have shapes.
std::vector<LabelmeFile> glance_at_labelme(const fs::path& folder) {
  const std::vector<std::string> files = list_below(folder, list_json_files);
  std::vector<LabelmeFile> seen;
  for (std::size_t i = 0; i < files.size(); i += 1 + files.size() / 32) {
    try {
      if (!looks_like_labelme(files[i])) continue;
      LabelmeFile file = LabelmeFile::from_extract(LabelmeFile::extract(read_file(files[i])));
      if (!file.shapes.empty()) seen.push_back(std::move(file));
    } catch (const Error&) {
      continue;  // the reader reports it
    }
  }
  return seen;
}

class LabelmeReader : public BoxReader {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Read images with labelme's JSON files, one for each. Each shape, or group of shapes, is a box, and gives a "
        "mask or keypoints if you ask.");
    schema.example("root = 'demo:poses/labelme'\nsplit = 'val'\nmasks = true\nkeypoints = true");
    declare(schema, "A folder", "pixels");
    schema.param("annotations", annotations_, "The JSON files' folder. If not set, all under `root` are read.");
    schema.param("images", images_, "The images' folder. If not set, `root`.");
    instances.add_to(schema);
    add_image = add_image_or_image_data;
  }

  static Value recognize(const Value& request) {
    const fs::path folder = given_path(request, "annotations").value_or(request["folder"].text());
    if (!storage::is_folder(folder)) return {};
    const std::vector<std::string> splits = keys_of(find_labelme_splits(folder));
    if (splits.empty() && !holds_labelme(folder)) return {};
    const std::vector<LabelmeFile> files = glance_at_labelme(folder);
    if (files.empty()) return {};
    InstanceKinds seen;
    for (const LabelmeFile& file : files) {
      for (const LabelmeFile::Shape& shape : file.shapes) {
        seen.masks = seen.masks || shape.type == "polygon" || shape.type == "circle" || shape.type == "mask";
        seen.keypoints = seen.keypoints || shape.type == "point";
      }
    }
    Proposal proposal(request, "labelme", 0, splits);
    const auto side = [&] { return usual_side(files.size(), [&](std::size_t i) { return files[i].size; }); };
    propose_instances(request, seen, side, proposal);
    return proposal.table;
  }

  void setup(Setup& setup) {
    split.require_root();
    for (const std::optional<fs::path>& given : {annotations_, images_}) {
      if (!given || storage::is_folder(*given)) continue;
      throw Refusal(formatted("there is no folder {}\n  correct it, or leave it out", given->string()));
    }
    const fs::path top = annotations_.value_or(split.root);
    const std::map<std::string, fs::path> splits = find_labelme_splits(top);
    const std::string chosen = split.choose(keys_of(splits), setup);
    const fs::path folder = chosen.empty() ? top : splits.at(chosen);
    if (instances.keypoints) name_keypoints(top, setup.run);
    const LabelmeWishes wishes{instances.masks, has_relative_coordinates(), instances.written.names};
    const LabelmeImages images(images_.value_or(split.root), top);
    const std::vector<std::string> files = list_below(folder, list_json_files);
    const std::vector<Extract> extracts = extract_all(files, folder, setup.run);
    BoxCollector collector = make_collector();
    std::vector<BoxSample> samples;
    std::set<std::string> used;
    for (std::size_t i = 0; i < files.size(); ++i) {
      const LabelmeFile file = extracts[i].bytes.empty() ? LabelmeFile() : LabelmeFile::from_extract(extracts[i].bytes);
      const std::vector<std::string> found = images.find(files[i], file);
      used.insert(found.begin(), found.end());
      BoxSample sample{labelme_key(fs::path(files[i]).lexically_relative(folder).string()), files[i],
                       extracts[i].problem, file.size};
      Place place{setup.node, files[i]};
      if (!is_a_sample(extracts[i], !found.empty(), place)) continue;
      if (sample.problem.empty() && !choose_image(found, file, place, setup, sample)) continue;
      for (LabelmeObject& object : objects_of(file, wishes, place)) {
        place.line = object.first->line;
        collector.add(sample, object.written, {object.first->label}, place, std::move(object.details));
      }
      samples.push_back(std::move(sample));
    }
    require_samples(samples, extracts, folder);
    for (const std::string& image : images.beside(used)) {
      setup.node.report({"image_without_label", Action::skipped, image, 0, "no JSON file has its name"});
    }
    adopt(std::move(samples), collector.classes, setup);
  }

 private:
  static std::vector<Extract> extract_all(const std::vector<std::string>& files, const fs::path& folder,
                                          const Value& run) {
    const std::string name =
        formatted("labelme {} {}", LabelmeFile::extract_version, storage::absolute(folder).string());
    return extract_from_files(files, name, run, LabelmeFile::extract);
  }

  // By the points of all splits, so that each has the same.
  void name_keypoints(const fs::path& top, const Value& run) {
    std::vector<std::string> names = instances.keys.names;
    if (names.empty()) {
      std::set<std::string> labels;
      for (const Extract& extract : extract_all(list_below(top, list_json_files), top, run)) {
        if (extract.bytes.empty()) continue;
        const LabelmeFile file = LabelmeFile::from_extract(extract.bytes);
        for (const LabelmeFile::Shape& shape : file.shapes) {
          if (shape.type == "point" && !shape.label.empty()) labels.insert(shape.label);
        }
      }
      names.assign(labels.begin(), labels.end());
      std::ranges::sort(names, in_natural_order);
    }
    instances.written = {names.size(), names};
  }

  // A damaged file is one, and counts as unreadable, unless it seems to be another tool's.
  static bool is_a_sample(const Extract& extract, bool has_image, const Place& place) {
    if (!extract.bytes.empty()) return true;
    if (extract.problem.empty() || (!has_image && !looks_like_labelme(place.file))) {
      place.report("file_unread", has_image ? Action::skipped : Action::noted, "it has no list of `shapes`");
      return false;
    }
    if (extract.is_refused) place.report("over_limit", Action::refused, extract.problem);
    return !extract.is_refused;
  }

  // False if it has none.
  bool choose_image(const std::vector<std::string>& found, const LabelmeFile& file, const Place& place, Setup& setup,
                    BoxSample& sample) const {
    if (found.size() > 1) {
      place.report("image_ambiguous", Action::refused,
                   formatted("it could belong to {} or to {}\n  remove one of them, or name it in `imagePath`",
                             found[0], found[1]));
    }
    if (!found.empty()) sample.file = found[0];
    if (!found.empty() || file.holds_image) return true;
    report_missing_image(setup, split, sample.key,
                         {"label_without_image", Action::skipped, place.file, 0, "no image has this name"});
    return false;
  }

  static void require_samples(const std::vector<BoxSample>& samples, const std::vector<Extract>& extracts,
                              const fs::path& folder) {
    if (!samples.empty()) return;
    if (std::ranges::all_of(extracts, [](const Extract& extract) { return extract.bytes.empty(); })) {
      throw Refusal(
          formatted("there are no labelme files in {}\n  set `annotations` to their folder", folder.string()));
    }
    throw Refusal(
        formatted("no JSON file in {} has an image of its name\n  set `images` to their folder", folder.string()));
  }

  std::optional<fs::path> annotations_;
  std::optional<fs::path> images_;
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("labelme_reader", flowrun::read::AcrossSplits<flowrun::read::LabelmeReader>)
