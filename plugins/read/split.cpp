#include "plugins/read/split.hpp"

#include <flowrun/random.hpp>
#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/folder.hpp"

namespace flowrun::read {

namespace fs = std::filesystem;

namespace {

fs::path folder_of_split(const fs::path& folder, Split::FolderTest is_split) {
  const fs::path inner = undoubled(folder);
  return inner != folder && is_split(inner) ? inner : folder;
}

}  // namespace

void Split::add_to(Schema& schema, const std::string& kinds) {
  schema.param("root", root, "The data set's folder.").required();
  schema.param("split", name, kinds + ", or `all`. `train` and `val` also find names such as train2017 and valid.");
  add_holdout_to(schema);
}

void Split::add_holdout_to(Schema& schema) {
  schema
      .param("holdout", holdout,
             "If the data set has no split for validation, `val` is this share of its samples, and `train` the rest.")
      .between(0, 0.9);
}

void Split::require_root() const {
  if (is_on_web(root)) {
    throw Refusal(
        formatted("{} is on a web server, which lists no folders\n  serve the data as a pack or as Parquet files, or "
                  "put it on S3",
                  root.string()));
  }
  if (storage::is_folder(root)) return;
  throw Refusal(formatted("there is no folder {}\n  `root`, or the variable that it comes from, must name the data set",
                          root.string()));
}

std::string Split::choose(std::span<const std::string> splits, Setup& setup) {
  available.assign(splits.begin(), splits.end());
  const bool is_usual = name == "train" || name == "val";
  const auto find = [&](SplitRole role) { return name_for(role, splits, "name one in `split`"); };
  by_key = is_usual && holdout > 0 && (splits.size() == 1 || std::ranges::count(splits, SplitRole::val, role_of) == 0);
  if (by_key) {
    std::string source = splits.size() == 1 ? splits[0] : find(SplitRole::train).value_or("");
    if (name == "val") {
      setup.note(formatted("about {:g}% of {} is held out for validation", 100 * holdout,
                           source.empty() ? root.string() : formatted("the split {} of {}", source, root.string())));
    }
    return source;
  }
  if (std::ranges::count(splits, name) > 0) return name;
  if (name == "all") return "";
  if (const std::optional<std::string> found = is_usual ? find(role_of(name)) : std::nullopt) return *found;
  throw Refusal(formatted("{} has no split \"{}\"\n  {}choose one with --set {}.split=NAME: {}{}all{}", root.string(),
                          name, did_you_mean(name, splits), setup.run[&contract::Run::node].text(), join_some(splits),
                          splits.empty() ? "" : " or ",
                          is_usual && holdout == 0 ? "; or set `holdout` to split it into train and val" : ""));
}

std::vector<std::string> Split::folders(FolderTest is_split) const {
  std::vector<std::string> names;
  for (const fs::path& folder : list_folders(root)) {
    const std::string own = folder.filename().string();
    if (role_of(own) != SplitRole::none && is_split(folder_of_split(folder, is_split))) names.push_back(own);
  }
  return names;
}

fs::path Split::locate(FolderTest is_split, Setup& setup) {
  require_root();
  if (name != "train" && name != "val" && storage::is_folder(root / name)) {
    return folder_of_split(root / name, is_split);
  }
  const std::vector<std::string> splits = folders(is_split);
  const std::string chosen = choose(splits, setup);
  if (chosen.empty() && !splits.empty()) {
    throw Refusal(
        formatted("{} has folders for its splits\n  set `split` to one of them: {}", root.string(), join_some(splits)));
  }
  return chosen.empty() ? root : folder_of_split(root / chosen, is_split);
}

void Split::refuse_empty_share() const {
  throw Refusal(formatted("with holdout = {:g}, no sample of {} falls to `{}`\n  change `holdout`, or add more samples",
                          holdout, root.string(), name));
}

bool Split::has(std::string_view key) const {
  return !by_key || Random(0).keyed(key).chance(holdout) == (name == "val");
}

}  // namespace flowrun::read
