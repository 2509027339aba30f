// The images below a folder, by the names that a table may give them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <flowrun/geometry.hpp>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "plugins/read/split_names.hpp"

namespace flowrun::read {

// None if its header cannot be read.
std::optional<Size> size_of_image(const std::string& file);

class ImageIndex {
 public:
  struct File {
    std::string key;       // its path below `base`
    std::string reversed;  // its stem and then its folders, the innermost first, each folded and followed by a slash
    SplitRole role = SplitRole::none;  // of its outermost folder that has one

    std::string extension() const;  // in lower case, and without the dot
    std::string_view folder() const;
    std::string_view split_folder() const;  // the one that gives it its role
  };

  struct Match {
    const File* file = nullptr;
    const File* rival = nullptr;  // which fits as well
  };

  // `images` is a folder as seen from `root`. It and `extension` may be empty.
  ImageIndex(const std::filesystem::path& root, const std::string& images, const std::string& extension);
  ImageIndex(const ImageIndex&) = delete;
  ImageIndex& operator=(const ImageIndex&) = delete;

  // `name` is a path, of which the end counts, a file's name or a stem. `role` is that of the split that it is listed
  // for, and tells train/1.jpg from test/1.jpg.
  Match find(std::string_view name, SplitRole role) const;

  // In an order that depends on their names alone.
  std::span<const File> files() const { return files_; }
  std::size_t stems() const { return stems_.size(); }

  const std::filesystem::path& folder() const { return folder_; }
  const std::string& base() const { return base_; }  // with its last slash

  // Whether the images have PNG files of their own names beside them, which are too plain for photos.
  bool has_masks() const { return has_masks_; }

 private:
  // The files whose paths end as a name does.
  struct Ending {
    std::span<const File> files;
    std::size_t length = 0;  // of `reversed`, as far as they agree with it
    std::string other;       // the name's next folder, if it has one that none of them has
  };

  void list(const std::string& extension);
  void index_stems();
  Ending longest_ending(std::string_view folders, std::string_view stem) const;

  std::filesystem::path folder_;
  std::string base_;
  std::size_t own_length_ = 0;  // what `folder_` adds to each `reversed`
  std::vector<File> files_;     // by `reversed`
  std::unordered_map<std::string_view, std::span<const File>> stems_;
  std::unordered_set<std::string> folders_;  // folded
  std::set<std::string> extensions_;
  std::set<SplitRole> roles_;
  bool names_repeat_ = false;  // in different folders
  bool has_masks_ = false;
};

}  // namespace flowrun::read
