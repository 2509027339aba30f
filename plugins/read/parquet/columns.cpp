#include "plugins/read/parquet/columns.hpp"

#include <algorithm>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::read {
namespace {

using ColumnKind = ParquetColumn::Kind;
using Names = std::initializer_list<std::string_view>;

constexpr std::string_view translation_prefix = "translation.";

// "objects." of "objects.bbox"
std::string struct_of(const std::string& name) { return name.substr(0, name.rfind('.') + 1); }

bool is_called(const ParquetColumn& column, const std::string& within, Names names) {
  return struct_of(column.name) == within && std::ranges::count(names, lower(column.name.substr(within.size()))) > 0;
}

bool holds_numbers(const ParquetColumn& column) {
  return column.kind == ColumnKind::integers || column.kind == ColumnKind::reals;
}
bool holds_files(const ParquetColumn& column) { return column.kind == ColumnKind::bytes && !column.is_list; }
bool holds_sentences(const ParquetColumn& column) { return column.kind == ColumnKind::text && !column.is_list; }
bool may_hold_labels(const ParquetColumn& column) { return holds_numbers(column) || column.kind == ColumnKind::text; }

template <class Fits>
std::vector<std::string> names_where(const ParquetFile& file, const Fits& fits) {
  std::vector<std::string> names;
  for (const ParquetColumn& column : file.columns()) {
    if (fits(column)) names.push_back(column.name);
  }
  return names;
}

template <class Fits>
void require_column(const ParquetFile& file, const char* key, const std::string& name, const char* what,
                    const Fits& fits) {
  const std::vector<std::string> fitting = names_where(file, fits);
  if (std::ranges::count(fitting, name) > 0) return;
  throw Refusal(formatted("{} has no column {}of {}\n  {}{}", file.path().string(),
                          name.empty() ? "" : '"' + name + "\" ", what, did_you_mean(name, fitting),
                          fitting.empty()
                              ? "its columns are " + join_some(names_where(file, [](const auto&) { return true; }))
                              : formatted("set `{}` to one of: {}", key, join_some(fitting))));
}

// Empty if there is none.
std::string only_one(const ParquetFile& file, const char* key, const std::vector<std::string>& names) {
  if (names.size() < 2) return names.empty() ? "" : names[0];
  throw Refusal(formatted("in {}, `{}` could be any of {}\n  set that key; for `init`, add --set {}=NAME",
                          file.path().string(), key, join_some(names), key));
}

std::string find_labels(const ParquetFile& file, const std::string& boxes) {
  const std::string within = struct_of(boxes);
  const auto fits = [&](const ParquetColumn& column) {
    return may_hold_labels(column) && (boxes.empty() || column.is_list);
  };
  const auto is_usual = [&](const ParquetColumn& column) {
    return fits(column) && is_called(column, within,
                                     {"label", "labels", "category", "categories", "category_id", "class", "class_id",
                                      "classes", "target"});
  };
  const auto has_classes = [&](const ParquetColumn& column) {
    return fits(column) && struct_of(column.name) == within && !column.classes.empty();
  };
  for (const std::vector<std::string>& names :
       {names_where(file, [&](const ParquetColumn& column) { return is_usual(column) && has_classes(column); }),
        names_where(file, [&](const ParquetColumn& column) { return is_usual(column) || has_classes(column); })}) {
    if (!names.empty()) return only_one(file, "label_column", names);
  }
  return {};
}

}  // namespace

std::vector<std::string> languages_in(const ParquetFile& file) {
  if (std::ranges::any_of(file.columns(), holds_files)) return {};
  std::vector<std::string> names = names_where(file, [](const ParquetColumn& column) {
    return holds_sentences(column) && column.name.starts_with(translation_prefix);
  });
  for (std::string& name : names) name.erase(0, translation_prefix.size());
  return names;
}

void ParquetColumns::add_to(Schema& schema) {
  schema.param("image_column", image, "The column of image files. If empty, the only one that there is.");
  schema.param("label_column", labels,
               "The column of classes, as in `label` or `objects.category`. If empty, it is found.");
  schema.param("box_column", boxes,
               "The column of boxes, as in `objects.bbox`. If empty, it is found; `none` reads no boxes.");
  schema.param("source_column", source, "For translation: the column of the sentences, as in `translation.de`.");
  schema.param("target_column", target, "For translation: the column of their translations.");
}

void ParquetColumns::settle(const ParquetFile& file) {
  if (are_sentences() || (image.empty() && !languages_in(file).empty())) {
    require_column(file, "source_column", source, "sentences to translate", holds_sentences);
    require_column(file, "target_column", target, "translations", holds_sentences);
    if (source == target) {
      throw Refusal("`source_column` and `target_column` are the same\n  name one language in each");
    }
    return;
  }
  if (image.empty()) image = only_one(file, "image_column", names_where(file, holds_files));
  if (file.find(image + ".bytes") != nullptr) image += ".bytes";
  require_column(file, "image_column", image, "image files", holds_files);

  const auto holds_boxes = [](const ParquetColumn& column) { return holds_numbers(column) && column.is_list; };
  if (boxes.empty()) {
    boxes = only_one(file, "box_column", names_where(file, [&](const ParquetColumn& column) {
                       return holds_boxes(column) &&
                              is_called(column, struct_of(column.name), {"bbox", "bboxes", "box", "boxes"});
                     }));
  }
  if (boxes == "none") boxes.clear();
  if (!boxes.empty()) require_column(file, "box_column", boxes, "boxes", holds_boxes);
  if (labels.empty()) labels = find_labels(file, boxes);
  require_column(file, "label_column", labels, "classes", may_hold_labels);
  if (boxes.empty()) return;

  const auto beside = [&](const std::string& within, bool is_list, Names names) {
    const std::vector<std::string> found = names_where(file, [&](const ParquetColumn& column) {
      return holds_numbers(column) && column.is_list == is_list && is_called(column, within, names);
    });
    return found.empty() ? "" : found[0];
  };
  crowd = beside(struct_of(boxes), true, {"iscrowd", "is_crowd"});
  area = beside(struct_of(boxes), true, {"area"});
  width = beside("", false, {"width"});
  height = beside("", false, {"height"});
}

}  // namespace flowrun::read
