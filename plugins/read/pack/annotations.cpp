#include "plugins/read/pack/annotations.hpp"

#include <algorithm>
#include <cmath>
#include <format>

#include "formats/bytes.hpp"
#include "formats/checksum.hpp"
#include "formats/text.hpp"
#include "plugins/read/pack/pack.hpp"

namespace flowrun::read {
namespace {

// The label of the rows that fill a list of boxes up to a fixed length.
constexpr double padding = -1;

// Every number up to the largest label becomes a class, so an id in a label's place would take all memory.
constexpr std::size_t classes_always_believed = std::size_t{1} << 20U;

}  // namespace

void Annotations::check_numbers(const Annotation& annotation) const {
  for (const double label : annotation.labels) {
    if ((label >= 0 && label < 1e18 && label == std::floor(label)) || (label == padding && layout_.boxes)) continue;
    throw Unreadable(std::format("its label {:g} is not a class, which is a whole number from 0", label));
  }
  const std::size_t objects = annotation.labels.size();
  if (layout_.boxes && (annotation.corners.size() != 4 * objects ||
                        (!annotation.difficult.empty() && annotation.difficult.size() != objects))) {
    throw Unreadable(std::format("it has {} for {} and {}", counted(std::int64_t(objects), "label"),
                                 counted(std::ssize(annotation.corners), "coordinate"),
                                 counted(std::ssize(annotation.difficult), "difficult flag")));
  }
}

void Annotations::add_label(double label, const Place& place) {
  if (label > largest_label_.first) largest_label_ = {label, place.file};
  labels_.values.push_back(std::int64_t(label));
}

void Annotations::add_object(const Annotation& annotation, std::size_t object, const Place& place) {
  if (annotation.labels[object] == padding) return;
  std::array<double, 4> corners{};
  std::ranges::copy(std::span(annotation.corners).subspan(4 * object, 4), corners.begin());
  const std::optional<Box> box = repair_box(corners, place);
  if (!box) return;
  coordinates_.add(*box, place.file);
  add_label(annotation.labels[object], place);
  boxes_.push_back(*box);
  difficult_.push_back(!annotation.difficult.empty() && annotation.difficult[object] > 0 ? 1 : 0);
}

void Annotations::add(const Place& place, const std::function<Annotation()>& parse) {
  Annotation annotation;
  try {
    annotation = or_unreadable(parse);
    check_numbers(annotation);
  } catch (const Unreadable& unreadable) {
    problems_[labels_.size()] = unreadable.what();
    annotation = {};
  }
  for (std::size_t i = 0; i < annotation.labels.size(); ++i) {
    if (layout_.boxes) {
      add_object(annotation, i, place);
    } else {
      add_label(annotation.labels[i], place);
    }
  }
  labels_.ends.push_back(labels_.values.size());
  is_list_.push_back(layout_.boxes || annotation.is_list);
}

std::vector<std::string> Annotations::class_names() const {
  const auto& [largest, place] = largest_label_;
  if (!layout_.classes.empty()) {
    if (largest < double(layout_.classes.size())) return ClassTable(layout_.classes, false).names();
    throw Refusal(std::format("{} has the label {}, but `classes` ends at {}\n  name every class, from number 0 on",
                              place, std::int64_t(largest), layout_.classes.size() - 1));
  }
  if (largest >= double(std::max(classes_always_believed, labels_.values.size()))) {
    throw Refusal(std::format("{} has the label {}, which is too large to be a class\n  number the classes from 0",
                              place, std::int64_t(largest)));
  }
  std::vector<std::string> names(std::size_t(largest + 1));
  for (std::size_t number = 0; number < names.size(); ++number) names[number] = std::to_string(number);
  return names;
}

void Annotations::describe(Setup& setup, Digest digest) const {
  coordinates_.require(layout_.relative);
  if (layout_.boxes) {
    setup.add_field("boxes", Meaning::boxes);
    setup.add_field("difficult", Meaning::attribute);
  }
  if (layout_.labels) {
    setup.add_field("labels", Meaning::labels);
    setup.set_classes(class_names());
  }
  for (const std::string_view part :
       {characters(labels_.ends), characters(labels_.values), characters(boxes_), characters(difficult_)}) {
    digest.add(checksum(part));
  }
  setup.stream.entry("fingerprint") = digest.hex();
}

void Annotations::check(std::size_t index) const {
  if (const auto problem = problems_.find(index); problem != problems_.end()) throw Unreadable(problem->second);
}

void Annotations::fill(std::size_t index, Sample& sample) const {
  if (!layout_.labels) return;
  const std::span<const std::int64_t> numbers = labels_[index];
  const Shape shape = is_list_[index] ? Shape{std::ssize(numbers)} : Shape{};
  const auto first = numbers.data() - labels_.values.data();
  if (layout_.boxes) {
    std::vector<Box> boxes(boxes_.begin() + first, boxes_.begin() + first + std::ssize(numbers));
    if (layout_.relative) scale_to_pixels(boxes, sample);
    sample.set_boxes(boxes);
  }
  std::ranges::copy(numbers, sample.add<std::int64_t>("labels", Meaning::labels, shape).begin());
  if (layout_.boxes) {
    std::copy_n(difficult_.begin() + first, numbers.size(),
                sample.add<std::uint8_t>("difficult", Meaning::attribute, shape).begin());
  }
}

}  // namespace flowrun::read
