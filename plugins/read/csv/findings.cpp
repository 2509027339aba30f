#include "plugins/read/csv/findings.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/csv/cells.hpp"
#include "plugins/read/csv/layout.hpp"

namespace flowrun::read {

void report_images_without_rows(const Sheet& sheet, const std::filesystem::path& root, const Node& node) {
  const ImageIndex& images = *sheet.images;
  std::vector<bool> is_named(images.files().size());
  const auto mark = [&](const Sheet& any) {
    for (const Sheet::Row& row : any.rows) {
      if (row.image != nullptr) is_named[std::size_t(row.image - images.files().data())] = true;
    }
  };
  mark(sheet);
  std::unordered_set<std::string_view> folders;
  for (const Sheet::Row& row : sheet.rows) {
    if (row.image != nullptr) folders.insert(row.image->folder());
  }
  const auto is_stray = [&](const ImageIndex::File& file) {
    return !is_named[std::size_t(&file - images.files().data())] && folders.contains(file.folder()) &&
           !(images.has_masks() && file.extension() == "png");
  };
  if (std::ranges::none_of(images.files(), is_stray)) return;
  for (const TableFile& file : list_tables(root)) {
    const bool is_of_a_split = role_of(file.split) != SplitRole::none || role_of(sheet.file.split) >= SplitRole::val ||
                               squeezed(file.split).ends_with("submission");
    if (file.path == sheet.file.path || !is_of_a_split) continue;
    if (const std::optional<Sheet> other = try_sheet(file, images)) mark(*other);
  }
  // A table may label a small part of a large folder.
  constexpr std::int64_t most_listed = 1000;
  const std::int64_t strays = std::ranges::count_if(images.files(), is_stray);
  for (std::int64_t listed = 0; const ImageIndex::File& file : images.files()) {
    if (!is_stray(file)) continue;
    const bool is_last = ++listed == most_listed;
    node.report({"image_without_label", Action::skipped, images.base() + file.key, 0, "no row of a table names it",
                 is_last ? strays - listed : 0});
    if (is_last) return;
  }
}

void report_shared_groups(const Sheet& sheet, std::span<const Sheet::Row* const> validated, const std::string& group,
                          const std::filesystem::path& root, Setup& setup) {
  std::unordered_map<std::string, std::string> trained;  // the place of each group
  const auto take = [&](const Sheet& any, std::string_view own_split, bool all) {
    const std::optional<std::size_t> column = any.find_column(group);
    std::unordered_map<std::string_view, bool> trains;
    for (const Sheet::Row& row : any.rows) {
      if (!trains.contains(row.split)) {
        trains[row.split] = row.split != own_split && role_of(row.split) == SplitRole::train;
      }
      if (!column || is_missing(row[*column]) || !(all || trains[row.split])) continue;
      std::string& place = trained[folded_name(row[*column])];
      if (place.empty()) place = formatted("{}:{}", any.file.path.filename().string(), row.line());
    }
  };
  if (validated.empty()) return;
  const auto is_alike = [&](const Sheet::Row* row) { return row->split == validated[0]->split; };
  if (std::ranges::all_of(validated, is_alike)) take(sheet, validated[0]->split, false);
  for (const TableFile& file :
       role_of(sheet.file.split) >= SplitRole::val ? list_tables(root) : std::vector<TableFile>()) {
    if (role_of(file.split) != SplitRole::train) continue;
    if (const std::optional<Sheet> other = try_sheet(file, *sheet.images)) take(*other, "", true);
  }
  const std::size_t column = sheet.column(group);
  std::int64_t shared = 0;
  for (const Sheet::Row* row : validated) {
    const auto found = trained.find(folded_name((*row)[column]));
    if (found == trained.end()) continue;
    setup.node.report({"group_in_both_splits", Action::noted, sheet.file.path.string(), row->line(),
                       formatted("the group \"{}\" is also trained on, in {}", (*row)[column], found->second)});
    trained.erase(found);
    ++shared;
  }
  if (shared == 0) return;
  setup.warn(formatted(
      "training and validation share {} of \"{}\", so the scores will be too good; `flowrun check` lists them",
      counted(shared, "group"), group));
}

}  // namespace flowrun::read
