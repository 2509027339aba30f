#include "plugins/read/parquet/layout.hpp"

#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/folder.hpp"
#include "plugins/read/pack/brace_pattern.hpp"
#include "plugins/read/split_names.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

// The hub has put a hash behind train-00000-of-00002, and Spark calls every file part-00000-SOMETHING.
NumberedFile numbered_parquet(const fs::path& path) {
  std::string stem = path.stem();
  if (const std::size_t of = stem.rfind("-of-"); of != std::string::npos) {
    stem.erase(std::min(stem.size(), stem.find_first_not_of("0123456789", of + 4)));
  }
  const std::string split = stem.starts_with("part-") ? "" : without_numbers(stem);
  return {path, stem, split.empty() ? "all" : split};
}

ParquetSplits parquet_files_in(const fs::path& folder) {
  std::vector<std::string> paths;
  for (auto& [stem, files] : list_files(folder, {".parquet"})) paths.insert(paths.end(), files.begin(), files.end());
  std::ranges::sort(paths, in_natural_order);
  ParquetSplits splits;
  for (const std::string& path : paths) splits[numbered_parquet(path).split].push_back(numbered_parquet(path));
  return splits;
}

ParquetSplits own_splits_of(const fs::path& folder) {
  ParquetSplits splits = parquet_files_in(folder);
  if (!splits.empty()) return splits;
  for (const fs::path& below : list_folders(folder)) {
    if (role_of(below.filename().string()) == SplitRole::none) continue;
    for (const auto& [name, files] : parquet_files_in(below)) {
      std::ranges::copy(files, std::back_inserter(splits[below.filename()]));
    }
  }
  return splits;
}

}  // namespace

ParquetSplits parquet_splits_in(const fs::path& folder) {
  const ParquetSplits own = own_splits_of(folder);
  return own.empty() && storage::is_folder(folder / "data") ? own_splits_of(folder / "data") : own;
}

void require_parquet_file(const fs::path& file) {
  if (storage::is_file(file)) return;
  throw Refusal(
      formatted("there is no {}\n  point `root` at {}one .parquet file, or at several, as in train-{{0..9}}.parquet",
                file.string(), is_on_web(file) ? "" : "a folder, at "));
}

ParquetSplits find_parquet_splits(const fs::path& root) {
  ParquetSplits splits;
  if (is_listable(root)) {
    splits = parquet_splits_in(root);
    if (!splits.empty()) return splits;
    std::vector<std::string> configurations;
    for (const fs::path& below : list_folders(root)) {
      if (!parquet_splits_in(below).empty()) configurations.push_back(below.filename());
    }
    if (configurations.size() == 1) return parquet_splits_in(root / configurations[0]);
    throw Refusal(configurations.empty()
                      ? formatted("{} holds no .parquet file\n  point `root` at their folder", root.string())
                      : formatted("{} holds several configurations\n  add one to `root`: {}", root.string(),
                                  join_some(configurations)));
  }
  if (is_on_web(root) && root.extension() != ".parquet") {
    throw Refusal(
        formatted("{} is on a web server, which lists no folders\n  point `root` at one .parquet file, or at a "
                  "pattern such as train-{{0..9}}.parquet",
                  root.string()));
  }
  const bool is_one = !is_on_web(root) && storage::is_file(root);
  for (const std::string& name : is_one ? std::vector{root.string()} : expand_braces(root.string())) {
    if (splits.empty()) require_parquet_file(name);
    splits[numbered_parquet(name).split].push_back({name});  // which the user has chosen, so none is missing
  }
  return splits;
}

}  // namespace flowrun::read
