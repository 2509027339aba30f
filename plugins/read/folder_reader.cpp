#include <flowrun/stage.hpp>

#include "formats/digest.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/class_table.hpp"
#include "plugins/read/folder.hpp"
#include "plugins/read/mask/folder_names.hpp"
#include "plugins/read/membership.hpp"
#include "plugins/read/raster_proposal.hpp"
#include "plugins/read/split.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

bool holds_folders(const fs::path& folder) { return !list_folders(folder).empty(); }

// Two or more folders of images, none of them named as a part of another layout.
bool holds_classes(const fs::path& parent) {
  if (!storage::is_folder(parent) || find_folder(parent, {"images", "jpegimages", "annotations", "labels"})) {
    return false;
  }
  int classes = 0;
  bool has_plain_name = false;
  for (const fs::path& folder : list_folders(parent)) {
    if (list_images(folder).empty()) continue;
    has_plain_name = has_plain_name || role_of(folder.filename().string()) == SplitRole::none;
    if (++classes >= 2 && has_plain_name) return true;
  }
  return false;
}

// The first of each of a few classes.
std::vector<std::string> some_images(const fs::path& parent) {
  constexpr std::size_t most = 9;
  std::vector<std::string> some;
  for (const fs::path& folder : list_folders(parent)) {
    if (const FilesByStem images = list_images(folder); !images.empty()) some.push_back(images.begin()->second[0]);
    if (some.size() == most) break;
  }
  return some;
}

class FolderReader {
 public:
  void describe(Schema& schema) {
    schema.summary("Read images from a folder for each class, and from the folders below those.")
        .makes("encoded", Meaning::encoded)
        .makes("labels", Meaning::labels);
    schema.example("root = 'demo:figures'\nsplit = 'val'");
    split_.add_to(schema, "A folder under the root");
    schema.param("classes", classes_, "The classes, in order. If empty, the folders' names, sorted.");
    schema.param("other_classes", other_classes_, "What to do with a folder outside `classes`.")
        .one_of({"refuse", "ignore"});
    schema.param("fold_case", folds_case_, "Whether folders whose names differ only in case are one class.");
    schema
        .param("allow_masks", allows_masks_, "Take folders for classes although they look like images and their masks.")
        .operational();
  }

  static Value recognize(const Value& request) {
    const Split all{request["folder"].text()};
    const std::vector<std::string> splits = all.folders(holds_classes);
    const bool is_named = request.contains("train") && holds_classes(all.root / request["train"].text());
    if (splits.empty() && !is_named && !holds_classes(all.root)) return {};
    Proposal proposal(request, "a folder for each class", -1, splits);
    const std::string split = is_named ? request["train"].text() : splits.empty() ? "" : splits[0];
    propose_raster_decoder(proposal.table, some_images(split.empty() ? all.root : undoubled(all.root / split)));
    return proposal.table;
  }

  void setup(Setup& setup) {
    const fs::path folder = split_.locate(holds_folders, setup);
    prefix_ = (folder / "").string();
    if (const std::optional<MaskFolders> found = allows_masks_ ? std::nullopt : find_masks(folder)) {
      throw Refusal(
          formatted("{} holds the masks of {}\n  mask_reader reads those; if the folders are classes after all, set "
                    "allow_masks = true",
                    found->masks.string(), found->images.string()));
    }
    if (const std::vector<fs::path> only = list_folders(folder); classes_.empty() && only.size() == 1 &&
                                                                 lower(only[0].filename().string()) == "images" &&
                                                                 holds_classes(only[0])) {
      throw Refusal(formatted(
          "the classes' folders lie in {}, which would be the only class\n  set `root` to it, and split = \"all\"",
          only[0].string()));
    }
    ClassTable table(classes_, other_classes_ == "ignore",
                     folds_case_ ? ClassTable::Order::by_name : ClassTable::Order::declared);
    add_classes(folder, table, setup.node);
    if (entries_.empty() && passed_over_) split_.refuse_empty_share();
    if (entries_.empty()) {
      throw Refusal(
          formatted("{} has no images in folders\n  put each class's into a folder of its name, as in {}; or take "
                    "csv_reader, labelme_reader or mask_reader for labels in files",
                    folder.string(), (folder / "cat/1.jpg").string()));
    }
    for (const auto& [stem, files] : list_images(folder)) {
      for (const std::string& file : files) {
        setup.node.report({"image_without_label", Action::skipped, file, 0, "it lies in no class's folder"});
      }
    }
    const std::vector<std::int64_t> numbers = table.renumbering();
    for (Entry& entry : entries_) entry.label = numbers[std::size_t(entry.label)];
    table.describe(setup);
    describe_samples(
        setup, entries_.size(), [&](std::size_t i) { return entries_[i].key; },
        [&](std::size_t i) { return prefix_ + entries_[i].key; });
    setup.stream.entry(&contract::Stream::fingerprint) = fingerprint(table.names(), setup.run);
  }

  std::size_t count() const { return entries_.size(); }

  std::array<std::int64_t, 1> labels(std::int64_t index) const { return {entries_.at(std::size_t(index)).label}; }

  void read(std::int64_t index, Sample& sample) const {
    const auto& [key, label] = entries_.at(std::size_t(index));
    sample.identify(key, prefix_ + key);
    add_encoded(sample, prefix_ + key);
    sample.add<std::int64_t>("labels", Meaning::labels, {})[0] = label;
  }

 private:
  struct Entry {
    std::string key;  // the path below the split's folder
    std::int64_t label;
  };

  void add_classes(const fs::path& folder, ClassTable& table, const Node& node) {
    const auto name_of = [](const fs::path& home) { return std::string(trim(home.filename().string())); };
    std::vector<std::pair<fs::path, std::vector<std::string>>> homes;
    std::map<std::pair<std::string, std::string>, ClassName> classes;  // sorted without regard to case
    const std::vector<fs::path> folders = list_folders(folder);
    const auto list = [&](std::size_t i) { return list_below(folders[i], list_images); };
    load_in_order(folders.size(), samples_at_once, {}, list, [&](std::size_t i, const auto& get) {
      const fs::path& home = folders[i];
      if (homes.emplace_back(home, get()).second.empty()) {
        node.report({"class_without_images", Action::noted, home.string(), 0, "it holds no image, so it is no class"});
        homes.pop_back();
      } else {
        classes[{lower(name_of(home)), name_of(home)}] = {};
      }
    });
    std::vector<std::string> names;
    std::ranges::transform(classes, std::back_inserter(names), [](const auto& entry) { return entry.first.second; });
    std::vector<ClassName> declared = table.declare(names, {node, folder.string()}, "fold_case = true");
    for (std::size_t i = 0; auto& [name, entry] : classes) entry = std::move(declared[i++]);
    for (const auto& [home, files] : homes) {
      const ClassName& name = classes.at({lower(name_of(home)), name_of(home)});
      if (const std::optional<std::int64_t> label = table.add(name, {node, home.string()})) add_files(files, *label);
    }
  }

  void add_files(const std::vector<std::string>& files, std::int64_t label) {
    for (const std::string& file : files) {
      std::string key = file.substr(prefix_.size());
      const bool is_ours = split_.has(key);
      passed_over_ = passed_over_ || !is_ours;
      if (is_ours) entries_.push_back({std::move(key), label});
    }
  }

  std::string fingerprint(const std::vector<std::string>& names, const Value& run) const {
    const std::vector<std::uintmax_t> sizes =
        file_sizes(entries_.size(), run, [&](std::size_t i) { return prefix_ + entries_[i].key; });
    Digest digest;
    for (const std::string& name : names) digest.add(name);
    for (std::size_t i = 0; i < sizes.size(); ++i) digest.add(entries_[i].key).add(sizes[i]);
    return digest.hex();
  }

  Split split_;
  std::vector<std::string> classes_;
  std::string other_classes_ = "refuse";
  bool folds_case_ = false;
  bool allows_masks_ = false;
  std::string prefix_;
  bool passed_over_ = false;  // an image of the other split
  std::vector<Entry> entries_;
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("folder_reader", flowrun::read::FolderReader)
