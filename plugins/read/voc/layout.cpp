#include "plugins/read/voc/layout.hpp"

#include <format>
#include <set>

#include "formats/text.hpp"
#include "plugins/read/folder.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

struct Listing {
  FilesByStem annotations;
  FilesByStem images;
  std::vector<fs::path> nested;  // XML files in folders under the annotations'
};

struct VocFolders {
  fs::path annotations;
  fs::path images;
  fs::path list;  // empty for all that they hold

  static VocFolders in(const fs::path& root) {
    const fs::path labels = find_folder(root, {"labels"}).value_or(root);  // which YOLO has too
    return {find_folder(root, {"annotations", "xmls", "annots"})
                .value_or(list_files(labels, {".xml"}).empty() ? root : labels),
            find_folder(root, {"jpegimages", "images"}).value_or(root),
            {}};
  }

  FilesByStem xml_files() const { return list_files(annotations, {".xml"}); }
};

// Lists, or else folders above or below those of the annotations and images. Odd names count only if they are wanted.
std::map<std::string, VocFolders> voc_splits(const fs::path& root, const std::string& wanted) {
  const VocFolders whole = VocFolders::in(root);
  const FilesByStem annotations = whole.xml_files();
  std::map<std::string, VocFolders> splits;
  for (const fs::path& folder : {root / "ImageSets" / "Main", root / "ImageSets", root}) {
    if (annotations.empty() || !fs::is_directory(folder)) continue;
    const FilesByStem lists = list_files(folder, {".txt"});
    // Beside its splits VOC has lists such as cat_train for each class, and YOLO a text file for each image.
    const auto is_plain = [](const std::string& name) { return name.find('_') == std::string::npos; };
    const bool has_plain = folder != root && std::ranges::any_of(keys_of(lists), is_plain);
    for (const auto& [name, files] : lists) {
      const bool is_split =
          has_plain ? is_plain(name) : role_of(name) != SplitRole::none && !annotations.contains(name);
      if (is_split || name == wanted) splits.emplace(name, VocFolders{whole.annotations, whole.images, files[0]});
    }
  }
  for (const fs::path& parent : std::set{root, whole.annotations}) {
    for (const fs::path& folder : list_folders(parent)) {
      const std::string name = folder.filename().string();
      if (name != wanted && role_of(name) == SplitRole::none) continue;
      VocFolders own = VocFolders::in(folder);
      if (parent != root) own.images = fs::is_directory(whole.images / name) ? whole.images / name : whole.images;
      if (!splits.contains(name) && !own.xml_files().empty()) splits.emplace(name, own);
    }
  }
  return splits;
}

// Those of the folders one or two levels down that look like data sets, for a user who named their parent.
std::vector<std::string> data_sets_below(const fs::path& root) {
  std::set<std::string> found;
  for (auto entry = fs::recursive_directory_iterator(root, fs::directory_options::skip_permission_denied);
       entry != fs::end(entry); ++entry) {
    if (entry.depth() >= 1) entry.disable_recursion_pending();
    std::error_code unreadable;
    if (fs::is_directory(entry->path() / "Annotations", unreadable)) found.insert(entry->path().string());
  }
  return {found.begin(), found.end()};
}

Listing list_data_set(const fs::path& root, const VocFolders& folders) {
  const auto& [annotations, images, list] = folders;
  Listing listing{folders.xml_files(), list_images(images), {}};
  for (const fs::directory_entry& entry : fs::directory_iterator(annotations)) {
    if (annotations == images || annotations == root || !entry.is_directory() ||
        entry.path().filename().string().starts_with('.')) {
      continue;
    }
    for (const auto& [stem, files] : list_files(entry.path(), {".xml"})) listing.nested.emplace_back(files[0]);
  }
  if (listing.annotations.empty() && !listing.nested.empty()) {
    throw Refusal(
        std::format("the XML files lie in folders under {}, which are not searched\n  set `split` to one of them, or "
                    "move the files one level up",
                    annotations.string()));
  }
  if (listing.annotations.empty()) {
    const std::vector<std::string> below = data_sets_below(root);
    throw Refusal(std::format(
        "there are no XML files in {}\n  {}", annotations.string(),
        below.empty()
            ? "`root` should hold Annotations/ and JPEGImages/, xmls/ and images/, or each XML beside its image"
            : "set `root` to one of: " + join(below)));
  }
  if (listing.images.empty()) {
    throw Refusal(
        std::format("there are no images in {}\n  they belong in JPEGImages/, in images/, or beside their XML files",
                    images.string()));
  }
  return listing;
}

std::vector<VocFiles> pair_all(const Listing& listing, const Node& node) {
  std::vector<VocFiles> pairs;
  for (const auto& [stem, files] : listing.annotations) {
    if (const auto images = listing.images.find(stem); images != listing.images.end()) {
      pairs.push_back({stem, files[0], images->second, ""});
    } else {
      node.report({"label_without_image", Action::skipped, files[0], 0, "no image has this name"});
    }
  }
  if (pairs.empty()) {
    throw Refusal(
        std::format("no XML file has the name of an image: there are {} and {}\n  give each XML file its image's name",
                    listing.annotations.begin()->second[0], listing.images.begin()->second[0]));
  }
  for (const fs::path& file : listing.nested) {
    node.report(
        {"label_in_subfolder", Action::skipped, file.string(), 0, "folders under the annotations' are not searched"});
  }
  for (const auto& [stem, files] : listing.images) {
    if (!listing.annotations.contains(stem)) {
      node.report({"image_without_label", Action::skipped, files[0], 0, "no XML file has this name"});
    }
  }
  return pairs;
}

std::vector<VocFiles> pair_listed(const Listing& listing, const fs::path& list, const Node& node) {
  std::vector<VocFiles> pairs;
  std::set<std::string> seen;
  for (const auto& [stem, line] : read_split_list(list, listing.annotations)) {
    const auto annotation = listing.annotations.find(stem);
    const auto images = listing.images.find(stem);
    if (!seen.insert(stem).second) {
      node.report({"listed_twice", Action::repaired, list.string(), line, std::format("\"{}\" is used once", stem)});
    } else if (annotation == listing.annotations.end() || images == listing.images.end()) {
      const char* missing = annotation == listing.annotations.end() ? "XML file" : "image";
      pairs.push_back(
          {stem, list.string(), {}, std::format("line {} names \"{}\", which has no {}", line, stem, missing)});
    } else {
      pairs.push_back({stem, annotation->second[0], images->second, ""});
    }
  }
  if (pairs.empty()) throw Refusal(std::format("{} is empty\n  list one image's name per line", list.string()));
  return pairs;
}

}  // namespace

std::vector<VocFiles> find_voc_files(Split& split, Setup& setup) {
  split.require_root();
  std::map<std::string, VocFolders> splits = voc_splits(split.root, split.name);
  const std::vector<std::string> names = keys_of(splits);
  const VocFolders& whole = splits[""] = VocFolders::in(split.root);
  if (names.empty() && split.name != "all") list_data_set(split.root, whole);  // a wrong root is the likelier fault
  const VocFolders& chosen = splits.at(split.choose(names, setup));
  const Listing listing = list_data_set(split.root, chosen);
  if (chosen.list.empty()) return pair_all(listing, setup.node);
  std::vector<VocFiles> pairs = pair_listed(listing, chosen.list, setup.node);
  if (const auto others = std::ssize(listing.annotations) - std::ssize(pairs); names.size() == 1 && others > 0) {
    setup.node.report(
        {"not_listed", Action::skipped, chosen.list.string(), 0,
         std::format("the only split list leaves out {}; split = \"all\" takes them", counted(others, "XML file")),
         others - 1});
  }
  return pairs;
}

VocGlance glance_at_voc(const fs::path& root) {
  VocGlance glance;
  FilesByStem annotations = VocFolders::in(root).xml_files();
  const auto is_labelled = [&](const ListedName& name) { return annotations.contains(name.stem); };
  for (const auto& [name, folders] : voc_splits(root, "")) {
    if (annotations.empty()) annotations = folders.xml_files();
    if (folders.list.empty() || std::ranges::any_of(read_split_list(folders.list, annotations), is_labelled)) {
      glance.splits.push_back(name);
    }
  }
  for (const auto& [stem, files] : annotations) {
    if (glance.annotations.size() < 50) glance.annotations.push_back(files[0]);
  }
  return glance;
}

}  // namespace flowrun::read
