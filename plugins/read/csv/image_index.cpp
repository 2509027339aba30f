#include "plugins/read/csv/image_index.hpp"

#include <algorithm>
#include <tuple>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/decode/image_header.hpp"
#include "plugins/read/csv/cells.hpp"
#include "plugins/read/folder.hpp"

namespace flowrun::read {
namespace {

// Takes the last part off a path.
std::string_view pop_name(std::string_view& path) {
  const std::size_t slash = path.rfind('/');
  const std::string_view name = path.substr(slash + 1);
  path = path.substr(0, slash == std::string_view::npos ? 0 : slash);
  return name;
}

std::string reversed_folders(std::string_view path) {
  std::string reversed;
  while (!path.empty()) reversed += folded_name(pop_name(path)) + '/';
  return reversed;
}

std::string_view stem_of_key(std::string_view key) {
  const std::string_view name = pop_name(key);
  return name.substr(0, name.rfind('.'));
}

bool are_at_odds(SplitRole one, SplitRole other) {
  const auto is_definite = [](SplitRole role) { return role != SplitRole::none && role != SplitRole::trainval; };
  return is_definite(one) && is_definite(other) && one != other;
}

FilesByStem list_array_files(const std::filesystem::path& folder) { return list_files(folder, {".npy", ".mat"}); }

// PNG takes several bits for each pixel of a photo. The allowance is for the header and a palette.
bool is_too_plain_for_a_photo(const std::string& file) {
  const std::optional<Size> size = size_of_image(file);
  return size &&
         storage::status(file.c_str()).size < 1024 + std::uint64_t(size->width) * std::uint64_t(size->height) / 8;
}

}  // namespace

std::optional<Size> size_of_image(const std::string& file) try {
  const std::string bytes = InputFile(file).contents();
  return decode::read_image_header({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()}).size;
} catch (const Error&) {
  return std::nullopt;
}

std::string ImageIndex::File::extension() const { return lower(std::string_view(key).substr(key.rfind('.') + 1)); }

std::string_view ImageIndex::File::folder() const {
  std::string_view path = key;
  pop_name(path);
  return path;
}

std::string_view ImageIndex::File::split_folder() const {
  std::string_view outermost;
  for (std::string_view path = folder(); !path.empty();) {
    if (const std::string_view name = pop_name(path); role_of(name) != SplitRole::none) outermost = name;
  }
  return outermost;
}

ImageIndex::ImageIndex(const std::filesystem::path& root, const std::string& images, const std::string& extension)
    : folder_(storage::normal(storage::join(root, images) / "").parent_path()),
      base_(storage::normal(root / "").string()) {
  if (!storage::is_folder(folder_)) {
    throw Refusal(formatted("there is no folder {}\n  `images` names one as seen from `root`", folder_.string()));
  }
  if (images.empty() && find_folder(folder_, {"masks"})) folder_ = find_folder(folder_, {"images"}).value_or(folder_);
  const std::string own = (folder_ / "").string();
  if (!own.starts_with(base_)) base_ = (folder_.parent_path() / "").string();
  if (own != base_) own_length_ = reversed_folders(folder_.string().substr(base_.size())).size();
  list(lower(extension.substr(extension.starts_with('.') ? 1 : 0)));
  index_stems();
}

void ImageIndex::list(const std::string& extension) {
  std::string folder;
  std::string reversed;
  SplitRole role = SplitRole::none;
  // Arrays beside a table are otherwise mat_reader's.
  const Lister lister = extension == "npy" || extension == "mat" ? list_array_files : list_images;
  for (const auto& [stem, paths] : list_tree(folder_, lister)) {
    for (const std::string& path : paths) {
      File file{path.substr(base_.size())};
      if (!extension.empty() && file.extension() != extension) continue;
      if (file.folder() != folder) {
        folder = file.folder();
        reversed = reversed_folders(folder);
        role = role_of(file.split_folder());
        for (std::string& name : split(reversed, '/')) folders_.insert(std::move(name));
        roles_.insert(role);
      }
      file.reversed = folded_name(stem_of_key(file.key)) + '/' + reversed;
      file.role = role;
      extensions_.insert(file.extension());
      files_.push_back(std::move(file));
    }
  }
  std::ranges::sort(files_, {}, [](const File& file) { return std::tie(file.reversed, file.key); });
}

void ImageIndex::index_stems() {
  std::vector<const File*> twins;  // PNG files beside another of their name
  stems_.reserve(files_.size());
  for (const File& file : files_) {
    std::span<const File>& namesakes = stems_[std::string_view(file.reversed).substr(0, file.reversed.find('/'))];
    if (!namesakes.empty()) {
      const File& last = namesakes.back();
      names_repeat_ = names_repeat_ || last.reversed != file.reversed;
      if (last.reversed == file.reversed && (last.extension() == "png") != (file.extension() == "png")) {
        twins.push_back(file.extension() == "png" ? &file : &last);
      }
    }
    namesakes = {namesakes.empty() ? &file : namesakes.data(), namesakes.size() + 1};
  }
  const auto pngs = twins.empty() ? 0 : std::ranges::count(files_, "png", &File::extension);
  has_masks_ = !twins.empty() && 10 * std::ssize(twins) >= 9 * pngs;
  for (std::size_t i = 0; i < twins.size() && has_masks_; i += twins.size() / 16 + 1) {
    has_masks_ = is_too_plain_for_a_photo(base_ + twins[i]->key);
  }
}

ImageIndex::Ending ImageIndex::longest_ending(std::string_view folders, std::string_view stem) const {
  std::string reversed = folded_name(stem);
  const auto found = stems_.find(reversed);
  if (found == stems_.end()) return {};
  reversed += '/';
  Ending ending{found->second, reversed.size()};
  while (!folders.empty()) {
    const std::string name = folded_name(pop_name(folders));
    if (name.empty() || name == "." || name == "..") continue;
    reversed += name + '/';
    const auto start_of = [&](const File& file) { return std::string_view(file.reversed).substr(0, reversed.size()); };
    const auto fewer = std::ranges::equal_range(ending.files, std::string_view(reversed), {}, start_of);
    if (fewer.empty()) return {ending.files, ending.length, name};
    ending = {{fewer.begin(), fewer.end()}, reversed.size()};
  }
  return ending;
}

ImageIndex::Match ImageIndex::find(std::string_view name, SplitRole role) const {
  std::string path(name);
  std::ranges::replace(path, '\\', '/');
  std::string_view folders = path;
  std::string_view stem = pop_name(folders);
  std::string extension;
  if (const std::size_t dot = stem.rfind('.'); dot != std::string_view::npos) {
    // An extension that no image has is that of the files which they were converted from.
    const std::string end = lower(stem.substr(dot + 1));
    if (extensions_.contains(end)) extension = end;
    const bool is_word = end.size() >= 3 && end.size() <= 5 && end[0] >= 'a' && end[0] <= 'z';
    if (!extension.empty() || (is_word && !stems_.contains(folded_name(stem)))) stem = stem.substr(0, dot);
  }
  const auto [files, length, other] = longest_ending(folders, stem);
  if (constexpr std::size_t most = 64; files.size() > most) {
    return other.empty() ? Match{&files[0], &files[1]} : Match{};
  }

  // A folder that is not here is another computer's. One that is here, or is another split's, lacks the image.
  const bool is_elsewhere = names_repeat_ && !other.empty() && folders_.contains(other);
  const bool goes_by_role = names_repeat_ && roles_.contains(role) && role_of(folders) == SplitRole::none;
  const SplitRole wanted = goes_by_role ? role : other.empty() ? SplitRole::none : role_of(other);
  Match match;
  int best = -1;
  for (const File& file : files) {
    if (extension.empty() ? has_masks_ && file.extension() == "png" : file.extension() != extension) continue;
    if ((is_elsewhere && file.reversed.size() > length) || are_at_odds(wanted, file.role)) continue;
    const int rank = (stem_of_key(file.key) == stem ? 2 : 0) + (file.reversed.size() <= length + own_length_ ? 1 : 0);
    if (rank == best) match.rival = &file;
    if (rank > best) match = {&file};
    best = std::max(best, rank);
  }
  return match;
}

}  // namespace flowrun::read
