#include "plugins/read/pack/layout.hpp"

#include <algorithm>
#include <cstring>
#include <flowrun/error.hpp>
#include <flowrun/storage.hpp>
#include <map>
#include <set>
#include <utility>

#include "formats/formatted.hpp"
#include "formats/pack_index.hpp"
#include "formats/text.hpp"
#include "plugins/read/folder.hpp"
#include "plugins/read/pack/brace_pattern.hpp"
#include "plugins/read/pack/numbering.hpp"
#include "plugins/read/pack/unpacking.hpp"
#include "plugins/read/split_names.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

struct Candidate {
  fs::path path;
  PackFormat format = PackFormat::indexed;
  std::string stem;
  std::string split;
  bool compressed = false;
};

std::optional<Candidate> candidate_of(const fs::path& path) {
  fs::path name = path.filename();
  std::string extension = lower(name.extension().string());
  const bool compressed = std::set<std::string>{".gz", ".tgz", ".bz2", ".xz", ".zst", ".lz4"}.contains(extension);
  if (extension == ".tgz") {
    extension = ".tar";
  } else if (compressed) {
    name = name.stem();
    extension = lower(name.extension().string());
  }
  const std::string stem = name.stem().string();
  if (extension == pack_index_extension && !compressed) return Candidate{path, PackFormat::indexed, stem, stem};
  if (extension != ".tar" && extension != ".rec") return std::nullopt;
  return Candidate{path, extension == ".tar" ? PackFormat::web : PackFormat::records, stem, without_numbers(stem),
                   compressed};
}

// Shards that an index speaks for are left out, and so are compressed copies of those that have been unpacked.
std::vector<Candidate> candidates_in(const fs::path& folder) {
  std::vector<Candidate> found;
  std::set<std::string> indexed;
  std::set<std::string> unpacked;
  storage::for_each_entry(folder, [&](const storage::Entry& entry) {
    std::optional<Candidate> candidate = candidate_of(entry.path());
    if (!candidate || candidate->stem.starts_with('.') || entry.is_folder()) return;
    // Other tools call their own lists .index too, one for each shard.
    if (candidate->format == PackFormat::indexed) {
      const fs::path stem = folder / candidate->stem;
      if ((candidate_of(stem) && !storage::exists(stem.string() + "-000000.tar")) ||
          storage::exists(stem.string() + ".tar") || storage::exists(stem.string() + ".rec")) {
        return;
      }
      indexed.insert(candidate->stem);
    }
    if (!candidate->compressed) unpacked.insert(candidate->stem);
    found.push_back(std::move(*candidate));
  });
  std::erase_if(found, [&](const Candidate& file) {
    return (file.format == PackFormat::web && indexed.contains(file.stem.substr(0, file.stem.rfind('-')))) ||
           (file.compressed && unpacked.contains(file.stem));
  });
  // By the value of their numbers, and 0010 after 0009 as well as 10 after 9.
  std::ranges::sort(found,
                    [](const auto& a, const auto& b) { return ::strverscmp(a.path.c_str(), b.path.c_str()) < 0; });
  return found;
}

PackFiles gather(const std::vector<Candidate>& chosen) {
  PackFiles result{chosen.at(0).format, {}, {}};
  for (const Candidate& file : chosen) {
    if (file.compressed && (file.format != PackFormat::web || !can_unpack(file.path))) {
      throw Refusal(formatted(
          "{} is compressed, and flowrun unpacks only .tar.gz, .tgz and .tar.zst\n  unpack it first, to a .tar "
          "or .rec file",
          file.path.string()));
    }
    if (file.format != result.format || (file.format == PackFormat::indexed && !result.files.empty())) {
      throw Refusal(formatted("{} and {} cannot be read as one\n  name one with `root`, or give each a reader",
                              chosen[0].path.string(), file.path.string()));
    }
    result.files.push_back(file.path);
  }
  return result;
}

std::vector<std::string> folders_in(const fs::path& root) {
  std::vector<std::string> names;
  for (const fs::path& folder : list_folders(root)) names.push_back(folder.filename().string());
  return names;
}

PackFiles find_in_folder(const fs::path& root, const std::optional<std::string>& split) {
  const std::vector<Candidate> all = candidates_in(root);
  std::set<std::string> splits;
  std::vector<Candidate> chosen;
  for (const Candidate& file : all) {
    splits.insert(file.split.empty() ? "all" : file.split);
    if (split == file.split || split == file.stem) chosen.push_back(file);
  }
  const auto gather_whole = [](const std::vector<Candidate>& files) {
    PackFiles result = gather(files);
    if (result.format != PackFormat::indexed) {
      std::vector<NumberedFile> numbered;
      numbered.reserve(files.size());
      for (const Candidate& file : files) numbered.push_back({file.path, file.stem, file.split});
      result.warnings = check_numbering(numbered);
    }
    return result;
  };
  if (chosen.size() == 1 && split == chosen[0].stem) return gather(chosen);
  if (!chosen.empty()) return gather_whole(chosen);
  if (split && !split->empty() && storage::is_folder(root / *split)) return find_in_folder(root / *split, "all");
  if (split ? *split == "all" && !all.empty() : splits.size() == 1) return gather_whole(all);

  const std::vector<std::string> names = all.empty() ? folders_in(root) : std::vector(splits.begin(), splits.end());
  const std::string hint = split ? did_you_mean(*split, names) : "";
  if (all.empty()) {
    throw Refusal(formatted("{} holds no .index, .tar or .rec file\n  {}point `root` at such files{}", root.string(),
                            hint, names.empty() ? "" : ", or set `split` to one of its folders: " + join_some(names)));
  }
  throw Refusal(formatted("{} holds {}\n  {}set `split` to one of: {}", root.string(),
                          split ? formatted("no split \"{}\"", *split) : "several splits", hint, join_some(names)));
}

PackFiles find_by_pattern(const fs::path& pattern, const std::vector<std::string>& names,
                          const std::optional<std::string>& split) {
  std::vector<Candidate> files;
  std::set<std::string> seen;
  visit_files(names.size(), {}, [&](std::size_t i) { storage::status(names[i]); });  // many at once, if they are remote
  for (const std::string& name : names) {
    std::optional<Candidate> file = candidate_of(name);
    if (!storage::is_file(name) || !file) {
      throw Refusal(formatted("{} names {}, which {}\n  fetch it, or correct the pattern", pattern.string(), name,
                              storage::exists(name) ? "is no .tar or .rec file" : "does not exist"));
    }
    if (split && split != "all" && split != file->split) {
      throw Refusal(formatted("{} names its files itself, and {} is not of the split \"{}\"\n  remove `split`",
                              pattern.string(), name, *split));
    }
    if (seen.insert(name).second) files.push_back(std::move(*file));
  }
  return gather(files);
}

}  // namespace

std::vector<std::string> pack_splits(const fs::path& root) {
  if (!is_listable(root)) return {};
  std::set<std::string> splits;
  for (const Candidate& file : candidates_in(root)) splits.insert(file.split.empty() ? "all" : file.split);
  for (const std::string& name : splits.empty() ? folders_in(root) : std::vector<std::string>()) {
    if (role_of(name) != SplitRole::none && !candidates_in(root / name).empty()) splits.insert(name);
  }
  return {splits.begin(), splits.end()};
}

PackFiles find_pack(const fs::path& root, const std::optional<std::string>& split) {
  if (is_listable(root)) return find_in_folder(root, split);
  // A web server lists no folder.
  if (const fs::path index = root / (split.value_or("") + std::string(pack_index_extension));
      split && is_on_web(root) && !candidate_of(root) && storage::is_file(index)) {
    return gather({candidate_of(index).value()});
  }
  if (is_on_web(root) || !storage::exists(root)) {
    const std::vector<std::string> names = expand_braces(root.string());
    if (names[0] != root.string()) return find_by_pattern(root, names, split);
  }
  const std::optional<Candidate> file = candidate_of(root);
  if (!file && is_on_web(root)) {
    throw Refusal(formatted(
        "{} {}\n  name a pack's folder and its `split`; or point `root` at one .index, .tar or .rec file, or at "
        "a pattern such as train-{{000..009}}.tar",
        root.string(),
        split ? formatted("has no {}{}", *split, pack_index_extension) : "is on a web server, which lists no folders"));
  }
  if (!storage::exists(root) || !file) {
    throw Refusal(formatted("{} {}\n  point `root` at a folder, or at one .index, .tar or .rec file", root.string(),
                            storage::exists(root) ? "is not a pack" : "does not exist"));
  }
  if (split && split != "all" && split != file->split && split != file->stem) {
    throw Refusal(formatted("{} is one file, and holds no split \"{}\"\n  remove `split`, or name the file's folder",
                            root.string(), *split));
  }
  return gather({*file});
}

}  // namespace flowrun::read
