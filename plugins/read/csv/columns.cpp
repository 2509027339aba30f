#include "plugins/read/csv/columns.hpp"

#include <algorithm>
#include <flowrun/error.hpp>
#include <set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/csv/cells.hpp"
#include "plugins/read/csv/column_values.hpp"

namespace flowrun::read {
namespace {

using ColumnList = std::vector<std::size_t>;

bool heads_classes(std::string_view heading) {
  return is_headed(heading, {"class", "classid", "classname", "classlabel", "classindex", "category", "categoryid",
                             "categoryname", "labelid", "labelname"});
}

bool heads_lists(std::string_view heading) {
  return is_headed(heading, {"labels", "tags", "classes", "categories", "findinglabels"});
}

bool heads_what_is_learnt(std::string_view heading) {
  return heads_classes(heading) || heads_lists(heading) || is_headed(heading, {"label", "target"});
}

std::vector<std::string> column_names(const Sheet& sheet, const ColumnList& columns) {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const std::size_t column : columns) names.push_back(sheet.name_of(column));
  return names;
}

std::string quoted_list(std::vector<std::string> names) {
  for (std::string& name : names) name = formatted("\"{}\"", name);
  return join_some(names);
}

std::int64_t top_line(const Sheet& sheet) {
  return sheet.header != nullptr ? sheet.header->line : sheet.rows[0].line();
}

// Empty, a row index, or the image's name once more.
bool says_nothing(const Sheet& sheet, std::size_t column) {
  const auto holds_for_all = [&](const auto& test) {
    return std::ranges::all_of(sheet.rows, [&](const Sheet::Row& row) { return row.image == nullptr || test(row); });
  };
  if (holds_for_all([&](const Sheet::Row& row) { return row[column].empty(); })) return true;
  if (heads_what_is_learnt(sheet.headings[column])) return false;
  const auto names_it = [&](const Sheet::Row& row) {
    return sheet.images->find(row[column], row.image->role).file == row.image;
  };
  if (holds_for_all(names_it)) return true;
  const std::string& heading = sheet.headings[column];
  if (sheet.header == nullptr || !(heading.empty() || is_headed(heading, {"id", "index", "unnamed0", "row"}))) {
    return false;
  }
  const ColumnValues values(sheet, column);
  return values.distinct.size() == values.cells && !values.has_fractions;
}

// The widest of the usual groups, since a patient's lesions and studies then stay together too.
std::string find_group(const Sheet& sheet, const ColumnList& columns) {
  for (const std::string_view word :
       {"patientid", "patient", "subjectid", "participantid", "groupid", "caseid", "studyid", "lesionid", "videoid"}) {
    for (const std::size_t column : columns) {
      if (is_headed(sheet.headings[column], {word}) && !holds_flags(sheet, column)) return sheet.name_of(column);
    }
  }
  return "";
}

void refuse_places(const Sheet& sheet) {
  const auto has = [&](std::initializer_list<std::string_view> forms) {
    return std::ranges::any_of(sheet.headings, [&](const std::string& heading) { return is_headed(heading, forms); });
  };
  const bool has_boxes =
      has({"bbox", "bboxes", "box", "boxes", "bboxx", "xmin", "xmax", "regionshapeattributes", "predictionstring"}) ||
      (has({"x1", "x0"}) && has({"y2", "y1"}) && has({"x2", "x0"})) ||
      (has({"x", "left", "xcenter", "centerx", "cx", "xc"}) && has({"w", "width", "right"}));
  if (!has_boxes && !has({"encodedpixels", "rle", "rlemask", "maskpath"})) return;
  sheet.refuse(top_line(sheet),
               formatted("it is a table of {}, and no reader takes those from a table", has_boxes ? "boxes" : "masks"),
               "convert them to COCO; to learn something of each whole image instead, name it in `class_columns` or "
               "`target_columns`");
}

// Empty for a column of flags.
std::string find_separator(const Sheet& sheet, std::size_t column) {
  if (holds_flags(sheet, column)) return "";
  const ColumnValues values(sheet, column);
  for (const char* separator : {"|", ";", ",", " "}) {
    if (values.parts(separator).example != nullptr) return separator;
  }
  return "|";
}

bool has_one_flag_in_each_row(const Sheet& sheet, const ColumnList& columns) {
  return std::ranges::all_of(sheet.rows, [&](const Sheet::Row& row) {
    const auto is_set = [&](std::size_t column) { return flag_in(row[column]).value_or(false); };
    const auto is_blank = [&](std::size_t column) { return is_missing(row[column]); };
    return row.image == nullptr || std::ranges::count_if(columns, is_set) == 1 ||
           (!row.split.empty() && std::ranges::all_of(columns, is_blank));
  });
}

// Whether its cells are lists of labels; it then sets their separator.
bool decide_on_lists(const Sheet& sheet, std::size_t column, const ColumnValues& values, Columns& columns) {
  const std::string& heading = sheet.headings[column];
  const bool has_brackets = std::ranges::all_of(
      values.distinct, [](const auto& entry) { return entry.first.starts_with('[') && entry.first.ends_with(']'); });
  for (const std::string separator : {"|", ";", ",", " "}) {
    const auto [example, recur, stand_alone] = values.parts(separator);
    if (example == nullptr) continue;
    const bool is_plain = (recur && (separator == "|" || separator == ";")) || is_headed(heading, {"tags"}) ||
                          (heads_lists(heading) && stand_alone) || (has_brackets && heads_lists(heading));
    if (is_plain) {
      columns.separator = separator;
      return true;
    }
    // Words that always come together make one class in either reading. "red oak" and "red pine" are names too.
    const bool is_of_names =
        !stand_alone && separator == " " && (heads_classes(heading) || is_headed(heading, {"label"}));
    if (!recur || is_of_names) continue;
    sheet.refuse(example->line(),
                 formatted("\"{}\" could be the name of one class, or several labels", (*example)[column]),
                 formatted(R"(set class_columns = "{0}", or label_columns = "{0}" with label_separator = "{1}")",
                           sheet.name_of(column), separator));
  }
  return false;
}

void decide_on_numbers(const Sheet& sheet, std::size_t column, const ColumnValues& values, Columns& columns) {
  const std::string& heading = sheet.headings[column];
  const std::string name = sheet.name_of(column);
  // "1,2" may be the labels 1 and 2.
  if (values.has_fractions && !heads_classes(heading) && !heads_lists(heading)) {
    columns.of_targets = {name};
    return;
  }
  const bool count_up =
      values.least >= 0 && values.least <= 1 && values.greatest - values.least < double(values.numbers);
  const bool are_labels = is_headed(heading, {"label", "labels"}) && (count_up || values.greatest < 20);
  if (!values.has_fractions && (heads_classes(heading) || are_labels || values.numbers <= 2)) {
    columns.of_class = {name};
    return;
  }
  sheet.refuse(
      top_line(sheet),
      formatted("the {} different numbers in the column \"{}\", from {:g} to {:g}, could be classes or amounts",
                with_commas(std::int64_t(values.numbers)), name, values.least, values.greatest),
      formatted(R"(set class_columns = "{0}" to tell them apart, or target_columns = "{0}" to regress them)", name));
}

void decide_on_one(const Sheet& sheet, std::size_t column, Columns& columns) {
  const std::string name = sheet.name_of(column);
  const ColumnValues values(sheet, column);
  if (!repeats_folders(sheet, column)) {
    if (values.text == nullptr) return decide_on_numbers(sheet, column, values, columns);
    const std::string_view text = (*values.text)[column];
    const auto has_digit_in_front = [](const auto& entry) { return entry.first.find_first_of("0123456789") < 4; };
    const bool are_amounts =
        2 * std::size_t(std::ranges::count_if(values.distinct, has_digit_in_front)) > values.distinct.size() &&
        (values.numbers > 0 || text.find_first_of(".,%$ ") != std::string_view::npos);
    if (are_amounts && text.find_first_of("|;") == std::string_view::npos && !heads_classes(sheet.headings[column]) &&
        !heads_lists(sheet.headings[column])) {
      sheet.refuse(
          values.text->line(), formatted(R"("{}" is not a plain number, in a column that seems to hold numbers)", text),
          formatted(R"(write them without units or grouping, or set class_columns or label_columns = "{}")", name));
    }
    if (decide_on_lists(sheet, column, values, columns)) {
      columns.of_labels = {name};
      return;
    }
    if (values.cells >= 10 && 2 * values.distinct.size() > values.cells && !heads_classes(sheet.headings[column])) {
      sheet.refuse(values.text->line(), formatted(R"(most cells of "{}" occur only once, such as "{}")", name, text),
                   formatted(R"(if they are classes all the same, set class_columns = "{}")", name));
    }
  }
  columns.of_class = {name};
}

void decide_what_is_learnt(const Sheet& sheet, const ColumnList& open, Columns& columns) {
  ColumnList headed = open;
  std::erase_if(headed, [&](std::size_t column) { return !heads_what_is_learnt(sheet.headings[column]); });
  const auto as_folders =
      std::ranges::find_if(headed, [&](std::size_t column) { return repeats_folders(sheet, column); });
  if (as_folders != headed.end()) return decide_on_one(sheet, *as_folders, columns);
  refuse_places(sheet);
  if (open.empty()) {
    sheet.refuse(top_line(sheet), "it names images, but says nothing of them", "add a column with each one's class");
  }
  const auto all = [&](const auto& test) { return std::ranges::all_of(open, test); };
  if (open.size() == 1 || headed.size() == 1) {
    return decide_on_one(sheet, (open.size() == 1 ? open : headed)[0], columns);
  }
  if (sheet.header != nullptr && all([&](std::size_t column) { return holds_flags(sheet, column); })) {
    (has_one_flag_in_each_row(sheet, open) ? columns.of_class : columns.of_labels) = column_names(sheet, open);
    return;
  }
  const auto holds_amounts = [&](std::size_t column) {
    const ColumnValues values(sheet, column);
    return values.text == nullptr && values.has_fractions;
  };
  if (headed.empty() && all(holds_amounts)) {
    columns.of_targets = column_names(sheet, open);
    return;
  }
  sheet.refuse(top_line(sheet), "the model could learn any of the columns " + quoted_list(column_names(sheet, open)),
               "name a class in `class_columns`, several labels in `label_columns`, or numbers in `target_columns`");
}

}  // namespace

bool repeats_folders(const Sheet& sheet, std::size_t column) {
  std::set<std::string_view> names;
  for (const Sheet::Row& row : sheet.rows) {
    if (row.image == nullptr) continue;
    const std::string_view folder = row.image->folder();
    const std::string_view name = folder.substr(folder.rfind('/') + 1);
    if (name.empty() || folded_name(name) != folded_name(row[column])) return false;
    names.insert(name);
  }
  return names.size() > 1;
}

std::string Columns::text() const {
  const std::string names = quoted_list(learnt());
  const std::string kept = group.empty() ? "" : formatted(", and the groups are in \"{}\"", group);
  if (!of_targets.empty()) return formatted("the numbers to regress are in {}{}", names, kept);
  if (!of_class.empty()) {
    return formatted("each image's class is {} {}{}", of_class.size() > 1 ? "one of" : "in", names, kept);
  }
  return separator.empty() ? formatted("an image may have any of the labels {}{}", names, kept)
                           : formatted(R"(each image's labels are in {}, separated by "{}"{})", names, separator, kept);
}

Columns decide_columns(const Sheet& sheet, Columns given) {
  if (int(!given.of_class.empty()) + int(!given.of_labels.empty()) + int(!given.of_targets.empty()) > 1) {
    throw Refusal(
        "a model learns one kind of label\n  keep one of `class_columns`, `label_columns` and `target_columns`");
  }
  if (!given.separator.empty() && given.of_labels.size() != 1) {
    throw Refusal("`label_separator` is for one column of labels\n  name that in `label_columns`, or remove the key");
  }
  std::set<std::size_t> taken{sheet.image_column, sheet.split_column.value_or(sheet.image_column)};
  for (const std::string& name : given.learnt()) {
    if (taken.insert(sheet.column(name)).second) continue;
    throw Refusal(
        formatted("the column \"{}\" is named twice, or also gives the image or the split\n  name each once; "
                  "split_column = \"none\" frees that one",
                  name));
  }
  ColumnList open;
  for (std::size_t column = 0; column < sheet.table.width; ++column) {
    if (!taken.contains(column) && (!given.learnt().empty() || !says_nothing(sheet, column))) open.push_back(column);
  }
  if (given.group.empty() && (open.size() > 1 || !given.learnt().empty())) given.group = find_group(sheet, open);
  if (given.group == "none") given.group.clear();
  if (!given.group.empty()) std::erase(open, sheet.column(given.group));
  if (given.learnt().empty()) {
    decide_what_is_learnt(sheet, open, given);
  } else if (given.of_labels.size() == 1 && given.separator.empty()) {
    given.separator = find_separator(sheet, sheet.column(given.of_labels[0]));
  }
  return given;
}

}  // namespace flowrun::read
