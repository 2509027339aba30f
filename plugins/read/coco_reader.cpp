#include <algorithm>
#include <charconv>
#include <flowrun/storage.hpp>
#include <set>
#include <unordered_map>

#include "formats/encoding.hpp"
#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/box_reader.hpp"
#include "plugins/read/coco/keypoint_table.hpp"
#include "plugins/read/coco/layout.hpp"
#include "plugins/read/folder.hpp"
#include "plugins/read/membership.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

using ById = std::unordered_map<std::string_view, const CocoFile::Named*>;

ById index_by_id(const std::vector<CocoFile::Named>& all, const char* noun, Place place) {
  ById index;
  for (const CocoFile::Named& named : all) {
    place.line = named.line;
    if (named.id.empty() || named.name.empty()) {
      place.report("entry_incomplete", Action::refused,
                   formatted("the {} \"{}{}\" lacks its id or its name\n  add that", noun, named.id, named.name));
    } else if (const auto [known, is_new] = index.emplace(named.id, &named); known->second->name != named.name) {
      place.report(
          "id_ambiguous", Action::refused,
          formatted(
              "the {} id {} stands for both {} and {}\n  give each its own; files that were merged need new numbers",
              noun, named.id, known->second->name, named.name));
    }
  }
  return index;
}

// The categories in the order of their ids, or of the file if those are no numbers.
std::unordered_map<std::string_view, ClassName> declare_categories(const std::vector<CocoFile::Named>& categories,
                                                                   ClassTable& table, Place place, const char* remedy) {
  const ById by_id = index_by_id(categories, "category", place);
  std::vector<const CocoFile::Named*> ordered;
  for (const CocoFile::Named& category : categories) {
    const auto first = by_id.find(category.id);
    if (first != by_id.end() && first->second == &category) ordered.push_back(&category);
  }
  const auto number_of = [](const CocoFile::Named* category) { return parse_number(category->id); };
  if (std::ranges::all_of(ordered, [&](const auto* category) { return number_of(category).has_value(); })) {
    std::ranges::stable_sort(ordered, {}, number_of);
  }
  std::vector<std::string> names;
  std::ranges::transform(ordered, std::back_inserter(names), [](const auto* category) { return category->name; });
  if (!categories.empty()) place.line = categories[0].line;
  std::unordered_map<std::string_view, ClassName> declared;
  for (std::size_t i = 0; ClassName& name : table.declare(names, place, remedy)) {
    declared.emplace(ordered[i++]->id, std::move(name));
  }
  return declared;
}

constexpr std::int64_t usual_limit = std::int64_t{4} << 30U;

// For `init`. None if they cannot be told; the reader then says why.
std::vector<std::string> list_images_of(const fs::path& file, const std::string& split, const Value& request) try {
  const CocoFile contents = CocoFile::parse(text_of_file(file, read_file(file, usual_limit)), file.string());
  const CocoImages home = CocoImages::find(contents.images, given_path(request, "images").value_or(""),
                                           request["folder"].text(), file, split);
  std::vector<std::string> files(contents.images.size());
  std::ranges::transform(contents.images, files.begin(),
                         [&](const CocoFile::Named& image) { return (home.folder / home.name_of(image)).string(); });
  return files;
} catch (const Error&) {
  return {};
}

class CocoReader : public BoxReader {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Read images and boxes from a COCO JSON file, and their masks or keypoints if you ask. An object without a "
        "`bbox` gets the box around its polygons.");
    schema.example("root = 'demo:exports/coco'\nsplit = 'val'");
    declare(schema, "A file's name without instances_ and .json, a folder that holds one", "pixels");
    declare_class_ids(schema);
    schema.param("annotations", annotations_, "The JSON file. If not set, it is found by `split`.");
    schema.param("images", images_, "The images' folder. If not set, it is found by their names.");
    schema
        .param("crowds", crowds_,
               "In validation, an object with `iscrowd` is `difficult`, or is skipped. Training always skips it.")
        .one_of({"difficult", "skip"});
    instances.add_to(schema);
    schema.param("max_file_size", limit_, "A larger JSON file is refused.").operational();
  }

  static Value recognize(const Value& request) {
    const fs::path root = request["folder"].text();
    const std::map<std::string, fs::path> files = find_coco_files(root, InstanceKinds::asked_for(request).keypoints);
    if (files.empty()) return {};
    Proposal proposal(request, "COCO", 1, keys_of(files));
    const auto validation = files.find(proposal.split("val"));
    const auto& chosen = *(validation != files.end() ? validation : files.begin());
    InstanceKinds seen = glance_at_coco(chosen.second);
    for (const auto& [name, file] : find_coco_files(root, true)) {
      if (name == chosen.first && file != chosen.second) seen.keypoints = true;
    }
    const auto side = [&] { return usual_side(list_images_of(chosen.second, chosen.first, request)); };
    propose_instances(request, seen, side, proposal);
    return proposal.table;
  }

  void setup(Setup& setup) {
    const auto [name, file] = choose_file(setup);
    std::string bytes = read_file(file, limit_.count, "if it is the right file, raise `max_file_size`");
    CocoFile contents = CocoFile::parse(text_of_file(file, std::move(bytes)), file.string(),
                                        {instances.masks, instances.keypoints, has_relative_coordinates()});
    const Place place{setup.node, file.string()};
    const ById images = index_by_id(contents.images, "image", place);
    const CocoImages home = CocoImages::find(contents.images, images_.value_or(""), split.root, file, name);
    std::map<std::string, BoxSample> by_name = list_samples(contents, home, place, setup);
    const bool is_evaluated = setup.run[&contract::Run::evaluated].flag();
    if (setup.run[&contract::Run::evaluated] == Value(false)) crowds_ = "skip";
    if (is_evaluated) add_scoring_fields(setup);
    BoxCollector collector = make_collector({.keeps_duplicates = is_evaluated});
    add_objects(contents, images, home, collector, place, by_name);
    if (is_alone_ || role_of(home.folder.filename().string()) != SplitRole::none) {
      report_unlisted(home.folder, by_name, place);
    }
    std::vector<BoxSample> samples;
    for (auto& [file_name, sample] : by_name) {
      if (sample.problem.empty()) samples.push_back(std::move(sample));
    }
    adopt(std::move(samples), collector.classes, setup);
  }

 private:
  std::pair<std::string, fs::path> choose_file(Setup& setup) {
    split.require_root();
    if (annotations_) {
      if (!storage::is_file(*annotations_)) {
        throw Refusal(formatted("there is no file {}\n  correct `annotations`", annotations_->string()));
      }
      if (split.holdout > 0) split.choose({}, setup);
      return {split_of_coco_file(*annotations_), *annotations_};
    }
    const std::map<std::string, fs::path> files = find_coco_files(split.root, instances.keypoints);
    if (files.empty()) {
      throw Refusal(formatted(
          "there is no COCO file in {}, its annotations/ or the folders of its splits\n  name it in `annotations`",
          split.root.string()));
    }
    const std::string chosen = split.choose(keys_of(files), setup);
    is_alone_ = files.size() == 1;
    if (chosen.empty() && !is_alone_) {
      throw Refusal(formatted("{} has several COCO files\n  set `split` to one of: {}", split.root.string(),
                              join_some(keys_of(files))));
    }
    return *(chosen.empty() ? files.begin() : files.find(chosen));
  }

  // One whose image is missing has a `problem`.
  std::map<std::string, BoxSample> list_samples(const CocoFile& contents, const CocoImages& home, Place place,
                                                Setup& setup) const {
    const auto path_of = [&](std::size_t i) { return (home.folder / home.name_of(contents.images[i])).string(); };
    const std::vector<std::uintmax_t> sizes = file_sizes(contents.images.size(), setup.run, path_of);
    std::map<std::string, BoxSample> samples;
    std::unordered_map<std::string, std::string_view> written;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const CocoFile::Named& image = contents.images[i];
      const std::string name = home.name_of(image);
      const std::string key = fs::path(name).replace_extension().string();
      place.line = image.line;
      const auto [earlier, is_new] = written.emplace(name, image.name);
      if (earlier->second != image.name) {
        place.report("image_ambiguous", Action::refused,
                     formatted("{} could be {} or {}\n  put the images into the folders that the file names",
                               path_of(i), earlier->second, image.name));
      } else if (!is_new) {
        place.report("listed_twice", Action::repaired, formatted("{} is used once, with all its objects", name));
      } else if (sizes[i] == std::uintmax_t(-1)) {
        report_missing_image(
            setup, split, key,
            {"label_without_image", Action::skipped, place.file, place.line, "there is no " + path_of(i)});
        samples[name] = {key, path_of(i), "missing"};
      } else {
        samples[name] = {key, path_of(i), "", image.size};
        std::from_chars(image.id.data(), image.id.data() + image.id.size(), samples[name].image_id);  // or it stays 0
      }
    }
    return samples;
  }

  // It takes the objects' details out of `contents`.
  void add_objects(CocoFile& contents, const ById& images, const CocoImages& home, BoxCollector& collector, Place place,
                   std::map<std::string, BoxSample>& samples) {
    const auto categories = declare_categories(contents.categories, collector.classes, place, merge_remedy);
    std::vector<BoxSample*> sample_of(contents.images.size());
    std::ranges::transform(contents.images, sample_of.begin(),
                           [&](const auto& image) { return &samples.at(home.name_of(image)); });
    CocoKeypointTable keypoints(contents, categories);
    for (std::size_t i = 0; i < contents.objects.size(); ++i) {
      const CocoFile::Object& object = contents.objects[i];
      ObjectDetails details = instances.any() ? std::move(contents.details[i]) : ObjectDetails();
      const auto image = images.find(object.image);
      const auto category = categories.find(object.category);
      place.line = object.line;
      place.image = image != images.end() ? image->second->name : "";
      if (image == images.end()) {
        place.report("label_without_image", Action::skipped, formatted("no image has the id \"{}\"", object.image));
      } else if (category == categories.end()) {
        place.report("class_unknown", Action::refused,
                     formatted("no category has the id \"{}\"\n  add it to `categories`; one list may count from 0 "
                               "and the other from 1",
                               object.category));
      } else if (object.written.is_crowd && crowds_ == "skip") {
        place.report("crowd", Action::skipped,
                     formatted("a crowd at ({:g}, {:g})", object.written.corners[0], object.written.corners[1]));
      } else if (!category->second.number || keypoints.arrange(object.category, details.keypoints, place)) {
        collector.add(*sample_of[std::size_t(image->second - contents.images.data())], object.written, category->second,
                      place, std::move(details));
      }
    }
    instances.written = keypoints.written;
  }

  static void report_unlisted(const fs::path& folder, const std::map<std::string, BoxSample>& samples,
                              const Place& place) {
    std::set<fs::path> subfolders;
    for (const auto& [name, sample] : samples) subfolders.insert(fs::path(name).parent_path());
    for (const fs::path& below : subfolders) {
      if (!storage::is_folder(folder / below)) continue;
      for (const auto& [stem, files] : list_images(folder / below)) {
        for (const std::string& file : files) {
          if (samples.contains((below / fs::path(file).filename()).string())) continue;
          place.node.report({"image_without_label", Action::skipped, file, 0, place.file + " does not list it"});
        }
      }
    }
  }

  std::optional<fs::path> annotations_;
  std::optional<fs::path> images_;
  std::string crowds_ = "difficult";
  Bytes limit_{usual_limit};
  bool is_alone_ = false;  // no other file can list the other images of its folder
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("coco_reader", flowrun::read::AcrossSplits<flowrun::read::CocoReader>)
