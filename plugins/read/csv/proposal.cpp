#include "plugins/read/csv/proposal.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/csv/cells.hpp"
#include "plugins/read/csv/layout.hpp"
#include "plugins/read/raster_proposal.hpp"

namespace flowrun::read {
namespace {

constexpr const char* table_title = "images with a CSV table";

// Priorities. Boxes and masks come first, since a table often lies beside them, and class folders have -1.
constexpr double table_is_clear = -0.25;
constexpr double table_is_in_doubt = -1;
constexpr double table_repeats_folders = -1.5;
constexpr double table_may_be_unrelated = -3;

TableKeys keys_given_in(const Value& with) {
  const auto text = [&](const char* key) {
    const std::string value = with.contains(key) ? with[key].text() : "";
    const bool is_quoted = value.size() >= 2 && value.front() == value.back() && (value[0] == '"' || value[0] == '\'');
    return is_quoted ? value.substr(1, value.size() - 2) : value;
  };
  const auto list = [&](const char* key) {
    const std::string value = text(key);
    if (!value.starts_with('[')) return value.empty() ? std::vector<std::string>() : std::vector{value};
    const std::vector<std::string_view> names = names_in(value, ",");
    return std::vector<std::string>(names.begin(), names.end());
  };
  return {text("table"),
          text("images"),
          text("extension"),
          text("image_column"),
          text("split_column"),
          {list("class_columns"), list("label_columns"), list("target_columns"), text("label_separator"),
           text("group_column")}};
}

// A table for a competition's test has no labels, or the same stand-in for all.
bool is_labelled(const TableFile& file, const ImageIndex& images, const Columns& columns) {
  const std::optional<Sheet> sheet = try_sheet(file, images);
  if (!sheet) return false;
  bool varies = false;
  for (const std::string& name : columns.learnt()) {
    const std::optional<std::size_t> column = sheet->find_column(name);
    if (!column) return false;
    const auto differs = [&](const Sheet::Row& row) { return row[*column] != sheet->rows[0][*column]; };
    varies = varies || std::ranges::any_of(sheet->rows, differs);
  }
  return varies;
}

// Without a split for validation, only the one for training counts.
Proposal propose_splits(const Value& request, std::vector<std::string> splits, const std::string& training) {
  const auto validates = [](const std::string& name) { return role_of(name) >= SplitRole::val; };
  Value rest = request;
  if (!training.empty() && !request.contains("val") && std::ranges::none_of(splits, validates)) {
    splits = {training};
    if (request["train"] == Value(training)) rest.erase("train");
  }
  return {rest, table_title, 0, splits};
}

Proposal propose_tables(const Value& request, std::vector<TableFile> tables, const Sheet& sheet,
                        const Columns& columns) {
  const auto relative = [&](const TableFile& file) {
    return file.path.lexically_relative(request["folder"].text()).string();
  };
  std::vector<std::string> splits = splits_within(sheet, columns);
  const bool by_rows = splits.size() > 1;
  std::erase_if(tables, [&](const TableFile& file) {
    const bool is_test = role_of(file.split) == SplitRole::test;
    return file.path != sheet.file.path && (by_rows || (is_test && !is_labelled(file, *sheet.images, columns)));
  });
  if (!by_rows) {
    splits.clear();
    for (const TableFile& file : tables) splits.push_back(file.split);
  }
  Proposal proposal = propose_splits(request, splits, by_rows ? "" : sheet.file.split);
  std::set<std::filesystem::path> used;
  const bool by_files = !by_rows && !proposal.table["val"].contains("holdout");
  for (const char* chain : {"train", "val"}) {
    const TableFile& file = by_files ? table_called(tables, proposal.split(chain)) : sheet.file;
    proposal.table.entry(chain).entry("table") = relative(file);
    if (by_files) proposal.table.entry(chain).entry("split") = "all";
    used.insert(file.path);
  }
  if (by_rows) {
    proposal.note(sheet.split_column ? formatted("the split is in \"{}\"", sheet.name_of(*sheet.split_column))
                                     : "the images' folders give the split");
  }
  if (sheet.split_column && !by_files) proposal.set("split_column", sheet.name_of(*sheet.split_column));
  std::vector<std::string> others;
  for (const TableFile& file : list_tables(request["folder"].text())) {
    if (!used.contains(file.path)) others.push_back(relative(file));
  }
  if (!others.empty()) proposal.note("it takes no labels from " + join_some(others));
  return proposal;
}

void propose_columns(const Sheet& sheet, const Columns& columns, Proposal& proposal) {
  proposal.set("image_column", sheet.name_of(sheet.image_column));
  const bool regresses = !columns.of_targets.empty();
  proposal.set(regresses                  ? "target_columns"
               : columns.of_class.empty() ? "label_columns"
                                          : "class_columns",
               Value::list(columns.learnt()));
  if (!columns.separator.empty()) proposal.set("label_separator", columns.separator);
  if (!columns.group.empty()) proposal.set("group_column", columns.group);
  if (columns.of_class.empty()) proposal.table.entry("task") = regresses ? "regression" : "multilabel";
  proposal.note(formatted("in {}, the images are named in \"{}\"; {}", sheet.file.path.filename().string(),
                          sheet.name_of(sheet.image_column), columns.text()));
}

void propose_images(const Sheet& sheet, Proposal& proposal) {
  std::vector<const ImageIndex::File*> images;
  std::set<std::string> extensions;
  for (const Sheet::Row& row : sheet.rows) {
    if (row.image == nullptr) continue;
    images.push_back(row.image);
    extensions.insert(row.image->extension());
  }
  if (sheet.images->has_masks() && !extensions.contains("png")) {
    if (extensions.size() == 1) proposal.set("extension", *extensions.begin());
    proposal.note(
        "the PNG files beside the images are too plain for photos, so it takes them for masks and leaves them out");
  }
  std::vector<std::string> some;
  for (std::size_t i = 0; i < images.size(); i += images.size() / 16 + 1) {
    some.push_back(sheet.images->base() + images[i]->key);
  }
  propose_raster_decoder(proposal.table, some);
}

}  // namespace

Value propose_table(const Value& request) {
  const std::filesystem::path root = request["folder"].text();
  const TableKeys keys = keys_given_in(request["with"]);
  const std::string workbook = advice_on_workbook(root);
  if (keys.table.empty() && workbook.empty() && list_tables(root).empty()) return {};
  double priority = keys.table.empty() ? table_may_be_unrelated : table_is_in_doubt;
  try {
    const ImageIndex images(root, keys.images, keys.extension);
    if (images.files().empty()) return {};
    const auto flag = [&](const char* name) { return request.contains(name) ? request[name].text() : ""; };
    std::vector<TableFile> tables = find_tables(root, keys, images);
    if (tables.empty() && !workbook.empty()) throw Refusal(workbook);
    if (tables.empty()) return {};
    priority = table_is_in_doubt;
    keep_tables_of_splits(tables, {flag("train"), flag("val")});
    const Sheet sheet(training_table(tables, flag("train")), images, keys.image_column, keys.split_column);
    const Columns columns = decide_columns(sheet, keys.columns);
    const bool adds_nothing = columns.of_class.size() == 1 && columns.group.empty() && !sheet.split_column &&
                              tables.size() == 1 && request["with"].size() == 0 &&
                              repeats_folders(sheet, sheet.column(columns.of_class[0]));
    if (adds_nothing) priority = table_repeats_folders;
    Proposal proposal = propose_tables(request, tables, sheet, columns);
    propose_columns(sheet, columns, proposal);
    propose_images(sheet, proposal);
    proposal.table.entry("priority") = adds_nothing ? table_repeats_folders : table_is_clear;
    return proposal.table;
  } catch (const Refusal& refusal) {
    return Value::table(
        {{"title", "images-with-CSV"},
         {"priority", priority},
         {"doubt",
          formatted("{}\n  init takes a key as --set KEY=VALUE, and --format names another format", refusal.what())}});
  }
}

}  // namespace flowrun::read
