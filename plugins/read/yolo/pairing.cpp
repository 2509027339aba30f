#include "plugins/read/yolo/pairing.hpp"

#include <algorithm>
#include <flowrun/storage.hpp>
#include <set>

#include "formats/encoding.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/split_names.hpp"
#include "plugins/read/yolo/labels.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

class Pairing {
 public:
  explicit Pairing(const YoloLayout& layout) : layout_(layout) {}

  void add_folder(const fs::path& top) {
    std::set<fs::path> folders;
    std::set<std::string> labels;
    for (const std::string& file : list_below(top, list_images)) folders.insert(fs::path(file).parent_path());
    std::set<const FilesByStem*> listings;
    for (const fs::path& folder : folders) {
      const ImageFolder& home = image_folder(folder);
      const std::string prefix = folder == top ? "" : folder.lexically_relative(top).string() + "/";
      for (const auto& [stem, files] : home.images) add(prefix + stem, stem, files, home);
      if (!listings.insert(home.labels).second) continue;
      for (const auto& [stem, files] : *home.labels) labels.insert(files[0]);
    }
    // Labels in another folder may be those of other splits too.
    std::map<std::string, std::string> own;  // keys by file
    if (const fs::path labels_top = storage::normal(layout_.label_folders(top)[0]); storage::is_folder(labels_top)) {
      const Lister list_texts = [](const fs::path& folder) { return list_files(folder, {".txt"}); };
      const bool are_own = layout_.has_own_labels(top);
      for (const auto& [key, files] : list_tree(labels_top, list_texts)) {
        labels.insert(files[0]);
        if (are_own) own.emplace(files[0], key);
      }
    }
    for (const YoloPair& pair : result.pairs) labels.erase(pair.labels);
    for (const std::string& file : labels) {
      if (!holds_yolo_labels(file)) continue;
      if (const auto key = own.find(file); key != own.end()) {
        result.lone_labels.emplace(key->second, file);
      } else {
        result.findings.push_back({"label_without_image", Action::skipped, file, 0, "no image has this name"});
      }
    }
  }

  void add_list(const fs::path& list) {
    const std::vector<std::string> lines = lines_of(read_text(list));
    std::map<std::string, ListedFolder> places;  // by a line's folder
    for (std::size_t i = 0; i < lines.size(); ++i) {
      const std::string line(unquoted(lines[i]));
      if (line.empty()) continue;
      const std::size_t start = line.find_last_of("/\\") + 1;
      const auto [place, is_new] = places.try_emplace(line.substr(0, start > 0 ? start - 1 : 0));
      if (is_new) place->second = listed_folder(place->first, list);
      if (!add_listed(line.substr(start), place->second, list, std::int64_t(i) + 1)) {
        result.pairs.push_back(
            {line, list.string(), "", formatted("line {} names \"{}\", which is not there", i + 1, line)});
      }
    }
  }

  YoloPairs result;

 private:
  static inline const FilesByStem no_labels;

  // A folder of images, with their labels.
  struct ImageFolder {
    FilesByStem images;
    const FilesByStem* labels = &no_labels;
    fs::path folder;
  };

  // Where the images of a folder that a list names may be, the likeliest first.
  struct ListedFolder {
    std::string written;
    std::vector<const ImageFolder*> candidates;
    const ImageFolder* as_written = nullptr;
    bool is_reported = false;
  };

  // CVAT lists images in the folder of their labels, and leaves them out.
  const ImageFolder& image_folder(const fs::path& folder, const fs::path& listed = {}) {
    const auto [known, is_new] = image_folders_.try_emplace({folder, listed});
    ImageFolder& home = known->second;
    if (!is_new || !storage::is_folder(folder)) return home;
    home.images = list_images(folder);
    home.folder = folder;
    std::vector<fs::path> candidates = layout_.label_folders(folder);
    candidates.push_back(listed);
    for (const fs::path& candidate : candidates) {
      if (!storage::is_folder(candidate)) continue;
      const FilesByStem& labels = labels_in(storage::normal(candidate));
      if (std::ranges::none_of(home.images, [&](const auto& image) { return labels.contains(image.first); })) continue;
      home.labels = &labels;
      break;
    }
    return home;
  }

  // One folder of labels may serve a folder of images for each class.
  const FilesByStem& labels_in(const fs::path& folder) {
    const auto known = label_listings_.find(folder);
    return known != label_listings_.end() ? known->second : label_listings_[folder] = list_files(folder, {".txt"});
  }

  // "./" is the list's own folder. A missing image of one split must not become its namesake of another.
  ListedFolder listed_folder(const std::string& written, const fs::path& list) {
    const std::optional<FoundPath> beside = find_written_path(written, std::array{list.parent_path()});
    std::optional<FoundPath> named = layout_.resolve(written);
    const bool is_dotted = written == "." || written.starts_with("./") || written.starts_with(".\\");
    if (beside && beside->is_as_written && (is_dotted || !named || !named->is_as_written)) named = beside;
    ListedFolder folder{written};
    if (named) folder.candidates.push_back(&image_folder(named->path));
    if (named && named->is_as_written) folder.as_written = folder.candidates[0];
    const bool has_images = named && !folder.candidates[0]->images.empty();
    const bool is_of_a_split = role_of(written.substr(written.find_last_of("/\\") + 1)) != SplitRole::none;
    if (has_images ? !written.empty() && (is_of_a_split || named->is_as_written)
                   : is_of_a_split && !named && !layout_.has_given_images()) {
      return folder;
    }
    for (const fs::path& other : layout_.whole()) {
      folder.candidates.push_back(&image_folder(other, named ? named->path : ""));
    }
    return folder;
  }

  bool add_listed(const std::string& name, ListedFolder& folder, const fs::path& list, std::int64_t line) {
    for (const ImageFolder* home : folder.candidates) {
      const auto image = home->images.find(stem_on(name, home->images));
      if (image == home->images.end()) continue;
      if (home != folder.as_written && !folder.written.empty() && !std::exchange(folder.is_reported, true)) {
        result.findings.push_back({"path_shortened", Action::repaired, list.string(), line,
                                   formatted("the images of {} are not there, so it takes those in {}", folder.written,
                                             home->folder.string())});
      }
      std::vector<std::string> files = image->second;
      const auto named =
          std::ranges::find_if(files, [&](const std::string& file) { return file.ends_with("/" + name); });
      if (named != files.end()) files = {*named};
      if (used_.contains(files[0])) {
        result.findings.push_back(
            {"listed_twice", Action::repaired, list.string(), line, formatted("\"{}\" is used once", name)});
      }
      add(image->first, image->first, files, *home);
      return true;
    }
    return false;
  }

  void add(const std::string& key, const std::string& stem, const std::vector<std::string>& images,
           const ImageFolder& home) {
    const auto labels = home.labels->find(stem);
    const bool is_labelled = labels != home.labels->end();
    if (is_labelled && images.size() > 1) {
      result.findings.push_back(
          {"image_ambiguous", Action::refused, labels->second[0], 0,
           formatted("it could belong to {} or to {}\n  remove or rename one of them", images[0], images[1])});
    }
    for (const std::string& image : images) {
      if (!used_.insert(image).second) continue;
      result.pairs.push_back({key, image, is_labelled ? labels->second[0] : "", ""});
      if (!is_labelled) {
        result.findings.push_back(
            {"image_without_label", Action::noted, image, 0, "it has no label file, so no objects"});
      }
    }
  }

  const YoloLayout& layout_;
  std::map<std::pair<fs::path, fs::path>, ImageFolder> image_folders_;
  std::map<fs::path, FilesByStem> label_listings_;
  std::set<std::string> used_;
};

}  // namespace

YoloPairs pair_yolo_files(const YoloLayout& layout, const YoloLayout::Sources& sources) {
  Pairing pairing(layout);
  for (const fs::path& source : sources) {
    storage::is_folder(source) ? pairing.add_folder(source) : pairing.add_list(source);
  }
  return std::move(pairing.result);
}

}  // namespace flowrun::read
