#include "plugins/read/parquet/images.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/membership.hpp"
#include "plugins/read/parquet/box_format.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {

void ParquetImageKeys::add_to(Schema& schema) {
  schema.param("classes", classes, "The names of the labels 0, 1, 2 and so on. If empty, those of the hub's metadata.");
  schema
      .param("box_format", box_format,
             "A box's numbers: two corners, a corner and a size, or a centre and a size. `auto` refuses unless the "
             "boxes rule two out.")
      .one_of({"auto", "xyxy", "xywh", "cxcywh"});
  schema.param("coordinates", coordinates, "Whether boxes are in pixels, or relative to the image, from 0 to 1.")
      .one_of({"pixels", "relative"});
  frame.add_to(schema);
  schema
      .param("shuffle_window", window,
             "A shuffle orders the row groups, and mixes the images within this much of them. It takes twice that "
             "memory. If not set, 256 MiB, or more for large groups or sorted classes.")
      .at_least(1);
}

ParquetImages::ParquetImages(std::vector<ParquetFile> files, ParquetColumns columns, ParquetImageKeys keys,
                             const Split& split, Setup& setup)
    : files_(std::move(files)), columns_(std::move(columns)), keys_(std::move(keys)), cache_([this](std::size_t block) {
        return std::move(files_[groups_[block].file].read(groups_[block].number, std::array{columns_.image})[0]);
      }) {
  const std::vector<Labels> labels = read_labels(split, setup.run);
  if (count() == 0 && split.by_key) split.refuse_empty_share();
  if (count() == 0) throw Refusal(formatted("{} has no rows\n  name other files", files_[0].path().string()));
  const bool has_boxes = !columns_.boxes.empty();
  settle_classes(labels);
  if (has_boxes && keys_.box_format == "auto") settle_box_format(labels, setup);
  annotations_ = Annotations(
      {true, has_boxes, keys_.coordinates == "relative", keys_.classes, setup.run[&contract::Run::evaluated].flag()});
  std::size_t unlabelled = 0;
  for_each_row(labels, [&](std::size_t index, const Labels& own, std::size_t row) {
    annotations_.add({setup.node, place_of(index)}, [&] { return annotation_of(own, row); });
    if (has_boxes) sizes_.push_back(size_in(own, row));
    if (annotations_.labels(index).empty()) ++unlabelled;
  });
  if (unlabelled == count()) {
    throw Refusal(
        formatted("no row of {} has a class in the column {}\n  the hub gives a test split the label -1, so take "
                  "another `split`; or set `label_column`",
                  files_[0].path().string(), columns_.labels));
  }

  Digest digest;
  for (const std::string& name : keys_.classes) digest.add(name);
  for (std::size_t block = 0; block < groups_.size(); ++block) {
    digest.add(std::uint64_t(ends_[block]))
        .add(std::uint64_t(files_[groups_[block].file].bytes_in(groups_[block].number, columns_.image)));
  }
  setup.add_field("encoded", Meaning::encoded);
  annotations_.describe(setup, digest);
  if (!has_boxes && files_[0].find(columns_.labels)->is_list) {
    setup.stream.entry(&contract::Stream::fields).entry("labels").entry(&contract::FieldDescription::several) = true;
  }
  // Looking at every photo's header would fetch all the data.
  if (has_boxes) keys_.frame.settle([] { return FrameEvidence(); }, setup);
  setup.stream.entry(&contract::Stream::keys_are_places) = true;
  describe_samples(setup, count(), {}, [&](std::size_t index) { return place_of(index); });
  choose_window(setup);
}

std::vector<ParquetImages::Labels> ParquetImages::read_labels(const Split& split, const Value& run) {
  std::vector<std::string> names{columns_.labels, columns_.boxes, columns_.crowd,
                                 columns_.area,   columns_.width, columns_.height};
  std::erase(names, "");
  require_like_columns(files_, names);
  require_like_columns(files_, std::array{columns_.image});
  std::vector<Group> all;
  for (std::size_t file = 0; file < files_.size(); ++file) {
    for (Group group{file}; group.number < files_[file].groups();
         group.first_row += files_[file].rows_in(group.number++)) {
      if (files_[file].rows_in(group.number) > 0) all.push_back(group);
    }
  }
  std::vector<Labels> labels;
  const auto load = [&](std::size_t i) { return files_[all[i].file].read(all[i].number, names); };
  load_in_order(all.size(), samples_at_once, run, load, [&](std::size_t i, const auto& get) {
    std::vector<Cells> cells = get();
    const std::size_t before = count();
    for (std::size_t row = 0; row < cells[0].row_ends.size(); ++row) {
      if (!split.by_key || split.has(key_of(all[i], row))) rows_.push_back(std::uint32_t(row));
    }
    if (count() == before) return;
    groups_.push_back(all[i]);
    ends_.push_back(std::int64_t(count()));
    labels.emplace_back();
    for (std::size_t column = 0; column < names.size(); ++column) {
      labels.back()[names[column]] = std::move(cells[column]);
    }
  });
  return labels;
}

template <class Visit>
void ParquetImages::for_each_row(std::span<const Labels> labels, const Visit& visit) const {
  for (std::size_t index = 0; index < count(); ++index) visit(index, labels[block_of(index)], rows_[index]);
}

void ParquetImages::settle_classes(std::span<const Labels> labels) {
  const ParquetColumn& column = *files_[0].find(columns_.labels);
  if (keys_.classes.empty()) keys_.classes = column.classes;
  if (column.kind != ParquetColumn::Kind::text) return;
  std::set<std::string> found;
  for (const Labels& own : labels) {
    const Cells& cells = own.at(columns_.labels);
    for (std::size_t i = 0; i < cells.texts.size(); ++i) found.emplace(trim(cells.text(i)));
  }
  found.erase("");
  if (keys_.classes.empty()) keys_.classes.assign(found.begin(), found.end());
  for (std::size_t i = 0; i < keys_.classes.size(); ++i) class_numbers_.emplace(keys_.classes[i], i);
  for (const std::string& name : found) {
    if (class_numbers_.contains(name)) continue;
    throw Refusal(formatted("{} has the class \"{}\", which `classes` lacks\n  {}add it there",
                            files_[0].path().string(), name, did_you_mean(name, keys_.classes)));
  }
}

void ParquetImages::settle_box_format(std::span<const Labels> labels, Setup& setup) {
  BoxFormatEvidence evidence;
  // Of whole row groups, so that both sides of a holdout agree.
  for (const Labels& own : labels) {
    for (std::size_t row = 0; row < own.at(columns_.boxes).row_ends.size(); ++row) {
      const std::span<const double> numbers = own.at(columns_.boxes).numbers_of(row);
      const std::span<const double> areas =
          columns_.area.empty() ? std::span<const double>() : own.at(columns_.area).numbers_of(row);
      for (std::size_t box = 0; box < numbers.size() / 4; ++box) {
        evidence.add(numbers.subspan(4 * box).first<4>(), size_in(own, row), box < areas.size() ? areas[box] : NAN);
      }
    }
  }
  keys_.box_format = evidence.format(files_[0].path().string());
  setup.note(formatted("its boxes show that box_format is \"{}\"", keys_.box_format));
}

Annotation ParquetImages::annotation_of(const Labels& labels, std::size_t row) const {
  const auto numbers = [&](const std::string& column) {
    const std::span<const double> values =
        column.empty() ? std::span<const double>() : labels.at(column).numbers_of(row);
    return std::vector(values.begin(), values.end());
  };
  const ParquetColumn& column = *files_[0].find(columns_.labels);
  Annotation annotation{.is_list = column.is_list,
                        .corners = numbers(columns_.boxes),
                        .crowd = numbers(columns_.crowd),
                        .areas = numbers(columns_.area)};
  const Cells& cells = labels.at(columns_.labels);
  for (std::size_t i = cells.begin_of(row); i < cells.row_ends[row]; ++i) {
    if (column.kind != ParquetColumn::Kind::text) {
      annotation.labels.push_back(cells.numbers[i]);
    } else {
      const auto known = class_numbers_.find(trim(cells.text(i)));
      annotation.labels.push_back(known != class_numbers_.end() ? known->second : NAN);
    }
  }
  if (std::ranges::any_of(annotation.labels, [](double label) { return std::isnan(label) || label == -1; })) {
    throw Unreadable("its label is null, or -1");
  }
  for (std::size_t first = 0; first + 4 <= annotation.corners.size(); first += 4) {
    const std::span<double, 4> box = std::span(annotation.corners).subspan(first).first<4>();
    std::ranges::copy(corners_of(box, keys_.box_format), box.begin());
  }
  return annotation;
}

Size ParquetImages::size_in(const Labels& labels, std::size_t row) const {
  const auto side = [&](const std::string& column) {
    const std::span<const double> values =
        column.empty() ? std::span<const double>() : labels.at(column).numbers_of(row);
    return !values.empty() && values[0] >= 1 && values[0] < 1e6 ? int(values[0]) : 0;
  };
  const Size size{side(columns_.width), side(columns_.height)};
  return size.width > 0 && size.height > 0 ? size : Size{};
}

bool ParquetImages::is_sorted_by_class() const {
  std::size_t changes = 0;
  for (std::size_t index = 1; index < count(); ++index) {
    changes += std::ranges::equal(labels(index), labels(index - 1)) ? 0 : 1;
  }
  return changes > 0 && 10 * changes < count();
}

// It depends on the files alone, as the order must.
void ParquetImages::choose_window(Setup& setup) {
  constexpr std::int64_t usual_window = std::int64_t{256} << 20U;
  const std::int64_t groups = std::ssize(groups_);
  std::int64_t bytes = 0;
  for (const Group& group : groups_) bytes += files_[group.file].bytes_in(group.number, columns_.image);
  const std::int64_t each = bytes / groups;
  const bool is_evaluated = setup.run[&contract::Run::evaluated].flag();
  const bool is_sorted = !is_evaluated && is_sorted_by_class();
  const std::int64_t least = keys_.window ? 1
                             : is_sorted  ? std::clamp<std::int64_t>(8 * std::ssize(setup.classes()), 8, 128)
                                          : 8;
  const std::int64_t at_once = std::max(least, (keys_.window ? keys_.window->count : usual_window) / each);
  at_once_ = std::size_t(at_once);
  set_key(setup.stream, &contract::Stream::blocks_at_once, at_once);
  const std::int64_t held = std::min(groups, 2 * at_once) * each;
  const std::int64_t memory = get_key(setup.run, &contract::Run::memory);
  if (is_evaluated || memory == 0 || held <= memory / 2) return;
  throw Refusal(
      formatted("mixing the row groups of {}{} takes {} MiB, and the run has {} MiB\n  `flowrun pack` the data, and "
                "shuffle that; or set a smaller `shuffle_window`, which mixes less well",
                files_[0].path().string(), is_sorted ? ", which is sorted by class," : "", with_commas(held >> 20U),
                with_commas(memory >> 20U)));
}

std::size_t ParquetImages::block_of(std::size_t index) const {
  return std::size_t(std::ranges::upper_bound(ends_, std::int64_t(index)) - ends_.begin());
}

std::string ParquetImages::key_of(const Group& group, std::size_t row) const {
  return formatted("{}/{}", files_[group.file].path().stem().string(), group.first_row + std::int64_t(row));
}

std::string ParquetImages::place_of(std::size_t index) const {
  const Group& group = groups_[block_of(index)];
  return formatted("{}#{}", files_[group.file].path().string(), group.first_row + rows_[index]);
}

void ParquetImages::read(std::size_t index, Sample& sample) {
  const std::size_t row = rows_.at(index);
  sample.identify(key_of(groups_[block_of(index)], row), place_of(index));
  annotations_.check(index);
  const std::shared_ptr<const Cells> images = cache_.get(block_of(index), at_once_);
  const std::string_view file = images->text_of(row);
  if (file.empty()) throw Unreadable("its image is null, or only a path; write the file with the images' bytes in it");
  std::ranges::copy(
      std::as_bytes(std::span(file)),
      sample.add("encoded", Meaning::encoded, DType::of<std::uint8_t>(), {std::ssize(file)}).bytes().begin());
  annotations_.fill(index, keys_.frame, sizes_.empty() ? Size{} : sizes_[index], sample);
}

}  // namespace flowrun::read
