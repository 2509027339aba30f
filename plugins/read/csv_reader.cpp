#include <algorithm>
#include <cmath>
#include <flowrun/stage.hpp>
#include <map>

#include "formats/bytes.hpp"
#include "formats/digest.hpp"
#include "formats/formatted.hpp"
#include "formats/ragged.hpp"
#include "formats/text.hpp"
#include "plugins/read/class_table.hpp"
#include "plugins/read/csv/cells.hpp"
#include "plugins/read/csv/findings.hpp"
#include "plugins/read/csv/layout.hpp"
#include "plugins/read/csv/proposal.hpp"
#include "plugins/read/csv/row_labels.hpp"
#include "plugins/read/folder.hpp"
#include "plugins/read/membership.hpp"
#include "plugins/read/split.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {
namespace {

class CsvReader {
 public:
  void describe(Schema& schema) {
    schema
        .summary(
            "Read the images that a CSV file names, each with a class, several labels or numbers. It makes `labels` "
            "or `targets`. A column is named by its heading or its number from 1, and is found if its key is empty.")
        .makes("encoded", Meaning::encoded);
    schema.example("root = 'demo:table'\nsplit = 'val'");
    split_.add_to(schema, "A table's name, a value of `split_column`");
    schema.param("table", keys_.table, "The CSV or TSV file, as seen from the root. If empty, that of the split.");
    schema.param("images", keys_.images, "The folder that the images lie in or below, as seen from the root.");
    schema.param("extension", keys_.extension, "Take only such images, as in `bmp`, where files share a name.");
    schema.param("image_column", keys_.image_column, "The column of the images' paths, file names or stems.");
    schema.param("class_columns", keys_.columns.of_class,
                 "For one class per image: the column of its name, or a column of 0 and 1 for each class.");
    schema.param("label_columns", keys_.columns.of_labels,
                 "For several labels per image: the column of their names, or a column of 0 and 1 for each label.");
    schema.param("label_separator", keys_.columns.separator,
                 "What stands between the labels in a cell. If empty, the first of a bar, a semicolon, a comma and a "
                 "space that occurs.");
    schema.param("target_columns", keys_.columns.of_targets, "The columns of the numbers to regress.");
    schema
        .param("invariant_targets", are_invariant_,
               "True if those stay right when the image is flipped, turned or cropped. Such stages warn otherwise.")
        .operational();
    schema.param("split_column", keys_.split_column, "The column of each row's split, or `none`.");
    schema.param("group_column", keys_.columns.group,
                 "The column of what a `holdout` keeps on one side, such as a patient, or `none`.");
    schema.param("classes", classes_, "The classes, in order. If empty, those of the table, sorted.");
    schema.param("other_classes", other_classes_, "What to do with a class outside `classes`.")
        .one_of({"refuse", "ignore"});
    schema.param("fold_case", folds_case_,
                 "Whether names that differ only in case are one class. They are by default, but single letters are "
                 "then refused.");
    schema
        .param("missing_images", split_.missing_images, "Whether a row without an image counts against `max_skipped`.")
        .one_of({"unreadable", "skip"})
        .operational();
  }

  static Value recognize(const Value& request) { return propose_table(request); }

  void setup(Setup& setup) {
    split_.require_root();
    const ImageIndex images(split_.root, keys_.images, keys_.extension);
    base_ = images.base();
    const std::vector<TableFile> tables = tables_for(images);
    Sheet sheet(training_table(tables, role_of(split_.name) == SplitRole::none ? split_.name : ""), images,
                keys_.image_column, keys_.split_column);
    columns_ = decide_columns(sheet, keys_.columns);
    if (keys_.columns.learnt().empty() || (keys_.columns.group.empty() && !columns_.group.empty())) {
      setup.note(columns_.text());
    }
    const std::string part = choose_split(tables, sheet, setup);

    const RowLabels labels(sheet, columns_);
    Rows rows = usable_rows(sheet, labels, part, setup);
    if (!columns_.group.empty() && !split_.by_key) {
      report_shared_groups(sheet, rows, columns_.group, split_.root, setup);
    }
    report_images_without_rows(sheet, split_.root, setup.node);
    const ClassNumbers numbers = regresses() ? ClassNumbers() : number_classes(sheet, labels, rows, setup);
    std::ranges::stable_sort(rows, {}, &Sheet::Row::image);
    take_samples(sheet, labels, rows, numbers, setup.node);
    if (files_.empty() && split_.by_key) split_.refuse_empty_share();
    if (regresses()) describe_targets(labels, setup);
    if (regresses() && are_invariant_) {
      setup.stream.entry(&contract::Stream::fields).entry("targets").entry(&contract::FieldDescription::invariant) =
          true;
    }
    describe_samples(
        setup, files_.size(), [&](std::size_t i) { return files_[i]; },
        [&](std::size_t i) { return base_ + files_[i]; });
    setup.stream.entry(&contract::Stream::fingerprint) = fingerprint(setup);
  }

  std::size_t count() const { return files_.size(); }

  std::span<const std::int64_t> labels(std::int64_t index) const { return labels_[std::size_t(index)]; }

  void read(std::int64_t index, Sample& sample) const {
    const std::string& key = files_.at(std::size_t(index));
    sample.identify(key, base_ + key);
    add_encoded(sample, base_ + key);
    if (regresses()) {
      const std::span<const float> own = targets_[std::size_t(index)];
      std::ranges::copy(own, sample.add<float>("targets", Meaning::data, {std::ssize(own)}).begin());
      return;
    }
    const std::span<const std::int64_t> own = labels(index);
    const Shape shape = columns_.of_class.empty() ? Shape{std::ssize(own)} : Shape{};
    std::ranges::copy(own, sample.add<std::int64_t>("labels", Meaning::labels, shape).begin());
  }

 private:
  using Rows = std::vector<const Sheet::Row*>;
  using ClassNumbers = std::map<std::string_view, std::int64_t>;  // without the classes that are left out

  bool regresses() const { return !columns_.of_targets.empty(); }

  std::vector<TableFile> tables_for(const ImageIndex& images) const {
    if (images.files().empty()) {
      throw Refusal(formatted("there are no images in {}\n  name their folder in `images`{}", images.folder().string(),
                              keys_.extension.empty() ? "" : ", or change `extension`"));
    }
    std::vector<TableFile> tables = find_tables(split_.root, keys_, images);
    keep_tables_of_splits(tables, {split_.name});
    if (!tables.empty()) return tables;
    const std::string workbook = advice_on_workbook(split_.root);
    if (!workbook.empty()) throw Refusal(workbook);
    throw Refusal(formatted("no CSV file in {} labels its images, such as {}\n  name the file in `table`",
                            split_.root.string(), images.files()[0].key));
  }

  // Returns the split that the rows must have, if any. If the split has a table of its own, that becomes the `sheet`.
  std::string choose_split(const std::vector<TableFile>& tables, Sheet& sheet, Setup& setup) {
    std::vector<std::string> splits = splits_within(sheet, columns_);
    if (splits.size() > 1 || (splits.size() == 1 && tables.size() == 1)) return split_.choose(splits, setup);
    splits.clear();
    for (const TableFile& file : tables) {
      if (tables.size() > 1 || role_of(file.split) != SplitRole::none) splits.push_back(file.split);
    }
    const std::string chosen = split_.choose(splits, setup);
    if (tables.size() > 1 && chosen != sheet.file.split) {
      sheet = Sheet(table_called(tables, chosen), *sheet.images, keys_.image_column, "none");
    }
    return "";
  }

  // What decides on which side of a holdout a row falls.
  static std::string side_key(const Sheet& sheet, const Sheet::Row& row, std::optional<std::size_t> group) {
    if (group && is_rounded_id(row[*group])) {
      sheet.refuse(row.line(), formatted("a spreadsheet has rounded the name of a group to {}", row[*group]),
                   "import the original file again, with this column as text");
    }
    if (group && !is_missing(row[*group])) return folded_name(row[*group]);
    return row.image != nullptr ? row.image->key : std::string(row[sheet.image_column]);
  }

  std::optional<std::size_t> group_column(const Sheet& sheet) const {
    return columns_.group.empty() ? std::nullopt : std::optional(sheet.column(columns_.group));
  }

  Rows usable_rows(const Sheet& sheet, const RowLabels& labels, const std::string& part, Setup& setup) const {
    const std::string file = sheet.file.path.string();
    const std::optional<std::size_t> group = group_column(sheet);
    Rows rows;
    bool has_labels = false;
    for (const Sheet::Row& row : sheet.rows) {
      if (!part.empty() && !row.split.empty() && row.split != part) continue;
      const auto report = [&](const char* kind, Action action, const std::string& message) {
        setup.node.report({kind, action, file, row.line(), message});
      };
      if (row.image == nullptr) {
        report_missing_image(
            setup, split_, side_key(sheet, row, group),
            {"label_without_image", Action::skipped, file, row.line(),
             formatted("there is no image \"{}\" in {}", row[sheet.image_column], sheet.images->folder().string())});
      } else if (!part.empty() && row.split.empty()) {
        report("row_without_split", Action::skipped, "it is in no split");
      } else if (const RowLabel label = labels.of(row); !label.fault.empty()) {
        report("label_unreadable", Action::refused, label.fault);
      } else if (!label.gap.empty()) {
        report("row_without_label", Action::skipped, formatted("it has no value for \"{}\"", label.gap));
      } else {
        has_labels = has_labels || labels.is_filled(row);
        rows.push_back(&row);
      }
    }
    if (!has_labels) {
      sheet.refuse(sheet.rows[0].line(), "no row has both an image and its labels",
                   "fill them in, or name other columns");
    }
    return rows;
  }

  // From both sides of a holdout, so that they have the same classes.
  ClassNumbers number_classes(const Sheet& sheet, const RowLabels& labels, const Rows& rows, Setup& setup) const {
    std::map<std::string_view, std::int64_t> lines;
    if (labels.has_flags()) {
      for (const std::string_view name : labels.headings()) lines[name] = sheet.table.rows[0].line;
    } else {
      for (const Sheet::Row* row : rows) {
        for (const std::string_view name : labels.of(*row).names) lines.try_emplace(name, row->line());
      }
    }
    ClassTable table(classes_, other_classes_ == "ignore",
                     folds_case_.value_or(true) ? ClassTable::Order::by_name : ClassTable::Order::declared);
    ClassNumbers numbers;
    std::map<std::string, std::string_view> by_letters;
    for (const auto& [name, line] : lines) {
      if (!folds_case_ && name.size() == 1 && lower(name) != name && lines.contains(lower(name))) {
        sheet.refuse(line, formatted(R"("{}" and "{}" could be one class or two)", name, lower(name)),
                     "set `fold_case` to true or false");
      }
      const Place place{setup.node, sheet.file.path.string(), line};
      const auto& [letters, similar] = *by_letters.try_emplace(squeezed(name), name).first;
      if (letters.size() > 2 && lower(similar) != lower(name)) {
        place.report("class_spelling", Action::noted,
                     formatted(R"("{}" and "{}" look alike, and stay two classes)", similar, name));
      }
      if (const std::optional<std::int64_t> number = table.add({std::string(name)}, place)) numbers[name] = *number;
    }
    const std::vector<std::int64_t> places = table.renumbering();
    for (auto& [name, number] : numbers) number = places[std::size_t(number)];
    table.describe(setup);
    setup.add_field("labels", Meaning::labels);
    if (columns_.of_class.empty()) {
      setup.stream.entry(&contract::Stream::fields).entry("labels").entry(&contract::FieldDescription::several) = true;
    }
    return numbers;
  }

  // `rows` are in the order of their images, so sorting a spreadsheet changes nothing.
  void take_samples(const Sheet& sheet, const RowLabels& labels, const Rows& rows, const ClassNumbers& numbers,
                    const Node& node) {
    const std::optional<std::size_t> group = group_column(sheet);
    const auto values_of = [&](const Sheet::Row& row) {
      RowLabel label = labels.of(row);
      std::vector<std::int64_t> own;
      for (const std::string_view name : label.names) {
        if (const auto found = numbers.find(name); found != numbers.end()) own.push_back(found->second);
      }
      std::ranges::sort(own);
      own.erase(std::unique(own.begin(), own.end()), own.end());
      return std::pair(std::move(own), std::move(label.numbers));
    };
    const Sheet::Row* first = nullptr;  // of this image
    for (const Sheet::Row* row : rows) {
      const auto values = values_of(*row);
      if (first != nullptr && first->image == row->image) {
        const Place place{node, sheet.file.path.string(), row->line()};
        if (values == values_of(*first) && side_key(sheet, *first, group) == side_key(sheet, *row, group)) {
          place.report("row_twice", Action::noted, formatted("it repeats line {}, and counts once", first->line()));
        } else {
          place.report(
              "rows_conflict", Action::refused,
              formatted("line {} says otherwise of {}\n  keep one row for each image; several labels go into one cell",
                        first->line(), row->image->key));
        }
        continue;
      }
      first = row;
      if ((!columns_.of_class.empty() && values.first.empty()) || !split_.has(side_key(sheet, *row, group))) continue;
      files_.push_back(row->image->key);
      labels_.append(values.first);
      targets_.append(values.second);
    }
  }

  // The model scales its outputs by their mean and deviation.
  void describe_targets(const RowLabels& labels, Setup& setup) const {
    contract::FieldDescription field{.meaning = name_of(Meaning::data)};
    const auto samples = double(std::max<std::size_t>(count(), 1));
    for (std::size_t column = 0; const std::string_view name : labels.headings()) {
      double sum = 0;
      double squares = 0;
      for (std::size_t i = 0; i < count(); ++i) sum += targets_[i][column];
      for (std::size_t i = 0; i < count(); ++i) squares += std::pow(targets_[i][column] - sum / samples, 2);
      field.names.emplace_back(name);
      field.mean.push_back(sum / samples);
      field.std.push_back(std::sqrt(squares / samples));
      ++column;
    }
    setup.stream.entry(&contract::Stream::fields).entry("targets") = to_value(field);
  }

  std::string fingerprint(const Setup& setup) const {
    const std::vector<std::uintmax_t> sizes =
        file_sizes(count(), setup.run, [&](std::size_t i) { return base_ + files_[i]; });
    Digest digest;
    for (const std::string& name : setup.classes()) digest.add(name);
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      digest.add(files_[i]).add(sizes[i]).add(characters(labels_[i])).add(characters(targets_[i]));
    }
    return digest.hex();
  }

  Split split_;
  TableKeys keys_;
  std::vector<std::string> classes_;
  std::string other_classes_ = "refuse";
  std::optional<bool> folds_case_;
  bool are_invariant_ = false;
  Columns columns_;  // as decided
  std::string base_;
  std::vector<std::string> files_;  // below that
  Ragged<std::int64_t> labels_;
  Ragged<float> targets_;
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("csv_reader", flowrun::read::CsvReader)
