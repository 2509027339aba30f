#include "plugins/read/box_reader.hpp"

#include <algorithm>
#include <unordered_map>

#include "formats/bytes.hpp"
#include "formats/digest.hpp"
#include "plugins/read/membership.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {
namespace {

// Images of one name, in several folders or formats, go by their paths.
void part_namesakes(std::vector<BoxSample>& samples, const std::filesystem::path& root) {
  std::unordered_map<std::string, int> uses;
  for (const BoxSample& sample : samples) ++uses[sample.key];
  for (BoxSample& sample : samples) {
    if (uses[sample.key] > 1) sample.key = std::filesystem::path(sample.file).lexically_proximate(root).string();
  }
}

}  // namespace

void BoxReader::declare(Schema& schema, const std::string& kinds_of_split, const char* usual_coordinates) {
  schema.makes("encoded", Meaning::encoded)
      .makes("boxes", Meaning::boxes)
      .makes("labels", Meaning::labels)
      .makes("difficult", Meaning::attribute);
  split.add_to(schema, kinds_of_split);
  schema.param("classes", classes, "The classes, in order. If empty, the data set's own.");
  schema.param("other_classes", other_classes_, "What to do with an object outside `classes`.")
      .one_of({"refuse", "ignore"});
  schema
      .param("missing_images", split.missing_images,
             "Whether a label whose image is not there counts against `max_skipped`, or is only skipped.")
      .one_of({"unreadable", "skip"})
      .operational();
  frame.add_to(schema);
  coordinates_ = usual_coordinates;
  schema.param("coordinates", coordinates_, "Whether boxes are in pixels, or relative to the image, from 0 to 1.")
      .one_of({"pixels", "relative"});
}

void BoxReader::declare_class_ids(Schema& schema) {
  class_ids_ = "declared";
  schema
      .param("class_ids", class_ids_,
             "Classes keep the order of their ids, or are sorted by name, with equal names, in any case, as one class.")
      .one_of({"declared", "by_name"});
}

BoxCollector BoxReader::make_collector(BoxCollector::Rules rules) const {
  rules.is_relative = has_relative_coordinates();
  rules.keeps_details = instances.any();
  if (instances.masks) rules.without_mask = instances.without_mask;
  const ClassTable::Order order = keeps_class_ids() ? ClassTable::Order::declared : ClassTable::Order::by_name;
  return {ClassTable(classes, other_classes_ == "ignore", order), std::move(rules)};
}

void BoxReader::add_scoring_fields(Setup& setup) {
  has_scoring_fields_ = true;
  for (const char* name : {"crowd", "area"}) setup.add_field(name, Meaning::attribute);
  setup.add_field("image_id", Meaning::data);
}

void BoxReader::adopt(std::vector<BoxSample> samples, const ClassTable& table, Setup& setup) {
  const std::vector<std::int64_t> numbers = table.renumbering();
  CoordinateCheck check;
  for (BoxSample& sample : samples) {
    for (std::int64_t& label : sample.labels) label = numbers[std::size_t(label)];
    for (const Box& box : sample.boxes) check.add(box, sample.file);
  }
  const bool is_relative = has_relative_coordinates();
  check.require(is_relative);
  instances.describe(samples, setup);
  if (instances.any() && setup.run[&contract::Run::evaluated].flag()) add_scoring_fields(setup);
  part_namesakes(samples, split.root);
  if (!is_relative) reach_ = BoxReach(samples);
  const std::string index = split.root.string() + " " + (split.by_key ? "" : split.name);
  frame.settle([&] { return gather_evidence(samples, is_relative, index, setup.run); }, setup);
  if (std::erase_if(samples, [&](const BoxSample& sample) { return !split.has(sample.key); }) > 0 && samples.empty()) {
    split.refuse_empty_share();
  }
  samples_ = std::move(samples);
  table.describe(setup);
  describe_samples(
      setup, samples_.size(), [&](std::size_t i) { return samples_[i].key; },
      [&](std::size_t i) {
        return samples_[i].problem.empty() ? samples_[i].file : samples_[i].file + samples_[i].key;
      });
  setup.stream.entry(&contract::Stream::fingerprint) = fingerprint(table.names(), setup.run);
}

void BoxReader::read(std::int64_t index, Sample& sample) const {
  const BoxSample& own = samples_.at(std::size_t(index));
  sample.identify(own.key, own.file);
  if (!own.problem.empty()) throw Unreadable(own.problem);
  add_image(sample, own.file);
  std::vector<Box> boxes = own.boxes;
  frame.place(boxes, has_relative_coordinates(), own.stated_size, sample);
  reach_.mark(own.stated_size, sample);
  sample.set_boxes(boxes);
  std::ranges::copy(own.labels, sample.add<std::int64_t>("labels", Meaning::labels, {std::ssize(boxes)}).begin());
  std::ranges::copy(own.difficult,
                    sample.add<std::uint8_t>("difficult", Meaning::attribute, {std::ssize(boxes)}).begin());
  const std::vector<float> mask_areas = instances.fill(own, has_relative_coordinates(), sample);
  if (has_scoring_fields_) {
    sample.add<std::int64_t>("image_id", Meaning::data, {})[0] = own.image_id;
    std::ranges::copy(own.crowd, sample.add<std::uint8_t>("crowd", Meaning::attribute, {std::ssize(boxes)}).begin());
    const std::span<float> areas = sample.add<float>("area", Meaning::attribute, {std::ssize(boxes)});
    for (std::size_t i = 0; i < areas.size(); ++i) {
      areas[i] = !std::isnan(own.areas[i]) ? own.areas[i] : mask_areas.empty() ? boxes[i].area() : mask_areas[i];
    }
  }
}

std::string BoxReader::fingerprint(const std::vector<std::string>& names, const Value& run) const {
  const std::vector<std::uintmax_t> sizes = file_sizes(
      samples_.size(), run, [&](std::size_t i) { return samples_[i].problem.empty() ? samples_[i].file : ""; });
  Digest digest;
  for (const std::string& name : names) digest.add(name);
  auto size = sizes.begin();
  for (const BoxSample& sample : samples_) {
    digest.add(sample.key)
        .add(*size++)
        .add(characters(sample.boxes))
        .add(characters(sample.labels))
        .add(characters(sample.difficult));
  }
  instances.add_to_fingerprint(samples_, digest);
  return digest.hex();
}

}  // namespace flowrun::read
