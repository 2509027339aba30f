// Finding the files of a data set, and the lists that split it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <flowrun/sample.hpp>
#include <flowrun/setup.hpp>
#include <flowrun/storage.hpp>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun::read {

// Files by their name without extension. Several may share one. They are strings, which take a fifth of the memory of
// paths.
using FilesByStem = std::map<std::string, std::vector<std::string>>;

template <class T>
std::vector<std::string> keys_of(const std::map<std::string, T>& table) {
  std::vector<std::string> keys;
  keys.reserve(table.size());
  for (const auto& entry : table) keys.push_back(entry.first);
  return keys;
}

// Whether it is on a plain web server, where nothing is a folder.
inline bool is_on_web(const std::filesystem::path& path) {
  return storage::is_remote(path) && path.native().starts_with("http");
}

// A web server is not asked, since it may answer with a refusal, or a page.
inline bool is_listable(const std::filesystem::path& path) { return !is_on_web(path) && storage::is_folder(path); }

// Extensions match in any case, and the litter of file managers is left out.
FilesByStem list_files(const std::filesystem::path& folder, std::initializer_list<std::string_view> extensions);
FilesByStem list_images(const std::filesystem::path& folder);

// Sorted, and without those that tools leave behind.
std::vector<std::filesystem::path> list_folders(const std::filesystem::path& parent);

// What `list` finds in a folder and in all below it, in natural order.
using Lister = FilesByStem (*)(const std::filesystem::path&);
std::vector<std::string> list_below(const std::filesystem::path& folder, Lister list);

// The same by their paths below `folder`, without extension, as in "day1/a".
FilesByStem list_tree(const std::filesystem::path& folder, Lister list);

// Some archives unpack to NAME/NAME. This is the inner folder if the outer holds no other, or else `folder`.
std::filesystem::path undoubled(const std::filesystem::path& folder);

// Numbers count by their value: a2 comes before a10.
bool in_natural_order(std::string_view first, std::string_view second);

// For a reader of the inputs of `flowrun predict`: the given files, and those below the given folders.
std::vector<std::string> list_inputs(const std::vector<std::filesystem::path>& given, Lister list, Setup& setup);

// The first of `names` that is a folder in `parent`, in any case.
std::optional<std::filesystem::path> find_folder(const std::filesystem::path& parent,
                                                 std::initializer_list<std::string_view> names);

// Enough of a file's first bytes to recognise its format by ASCII keywords: without NUL bytes or a byte order mark, so
// that a file in any encoding is found, and then read or refused. Empty for what is no file.
std::string peek_at_text(const std::filesystem::path& file, std::uint64_t bytes);

// Trimmed, and without double quotes around it.
std::string_view unquoted(std::string_view text);

struct ListedName {
  std::string stem;
  std::int64_t line = 0;
};

// The name on a line of a list, which may have a folder, an extension or further columns. Since names may hold spaces
// and dots too, it is the longest start of the line that names a `known` file, or else its first column. Its
// folders count as far as `known` has them.
std::string stem_on(std::string_view line, const FilesByStem& known);
std::vector<ListedName> read_split_list(const std::filesystem::path& file, const FilesByStem& known);

// Reads a file into the field "encoded".
void add_encoded(Sample& sample, const std::filesystem::path& file);

}  // namespace flowrun::read
