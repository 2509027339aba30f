#include "runtime/commands/export/onnx_input.hpp"

#include <algorithm>
#include <flowrun/contracts/batch.hpp>

#include "formats/formatted.hpp"
#include "formats/image_layout.hpp"
#include "runtime/pipeline/pipeline.hpp"

namespace flowrun::runtime {
namespace {

constexpr std::int64_t generated_samples = 3;
constexpr std::int64_t most_read_samples = 5;

// From 0 to `white`. The noise keeps neighbouring places from having equal scores, whose order would be left to
// rounding.
void paint_blobs(std::span<float> values, const Shape& shape, double white, Random random) {
  constexpr int blobs = 12;
  constexpr double noise = 0.05;
  const auto height = double(shape[1]);
  const auto width = double(shape[2]);
  std::vector<double> color(static_cast<std::size_t>(shape[0]));
  for (int blob = 0; blob <= blobs; ++blob) {
    const Point center{random.uniform(), random.uniform()};
    const Point radius = blob == 0 ? Point{2, 2} : Point{random.uniform(0.04, 0.25), random.uniform(0.04, 0.25)};
    for (double& level : color) level = random.uniform(noise, 1 - noise);
    for (std::int64_t pixel = 0; pixel < shape[1] * shape[2]; ++pixel) {
      const std::int64_t y = pixel / shape[2];
      const std::int64_t x = pixel % shape[2];
      const double across = std::abs(double(x) / width - center.x) / radius.x;
      const double down = std::abs(double(y) / height - center.y) / radius.y;
      if ((blob % 2 == 0 ? std::max(across, down) : std::hypot(across, down)) > 1) continue;
      for (std::size_t channel = 0; channel < color.size(); ++channel) {
        values[channel * shape.elements(1) + std::size_t(pixel)] = float(color[channel]);
      }
    }
  }
  for (float& value : values) value = float(white * (value + random.uniform(-noise, noise)));
}

}  // namespace

std::string onnx_input_name(const Value& stream) {
  const ByName<contract::FieldDescription> fields = get_key(stream, &contract::Stream::fields);
  if (fields["image"].meaning == name_of(Meaning::image)) return "image";
  for (const auto& [name, field] : fields) {
    if (field.shape.size() == 3) return name;
  }
  throw Refusal(
      "an ONNX export takes images or arrays, and this model takes neither\n"
      "  export its weights with --out FILE.safetensors");
}

OnnxInput::OnnxInput(const DataPath& path, const Value& trained)
    : name_(onnx_input_name(trained)),
      field_(get_key(path.stream, &contract::Stream::fields)[name_]),
      shape_(get_key(trained, &contract::Stream::fields)[name_].shape) {
  if (field_.shape.size() == 3) shape_ = Shape(field_.shape);
  if (is_image() ? !field_.size : shape_.elements() == 0) {
    throw Refusal(
        formatted("an ONNX export takes images of one size, and those of this run vary\n  give them one, as with "
                  "--set '{}.fit={{stage=\"letterbox\", size=512, before=\"{}\"}}'",
                  path.batcher().chain, path.batcher().name));
  }
  if (is_image() && field_.size) shape_ = {3, (*field_.size)[1], (*field_.size)[0]};
}

Value OnnxInput::description() const {
  Value table = Value::table({{"name", name_},
                              {"dtype", "float32"},
                              {"shape", Value::list({"batch", shape_[0], shape_[1], shape_[2]})},
                              {"axes", Value::list({"batch", "channel", "y", "x"})},
                              {"values", is_image() ? "RGB levels from 0 to 255, after the `preprocessing`"
                                                    : "the array's own, after the `preprocessing`"}});
  if (!is_image()) return table;
  table.entry("fill") = Value::list(field_.normalization.value_or(contract::Normalization()).mean);
  table.entry("coordinates") = "any in the outputs are this input's pixels; undo the `preprocessing` on them";
  return table;
}

Shape OnnxInput::batch_shape() const {
  return {std::int64_t(values_.size() / shape_.elements()), shape_[0], shape_[1], shape_[2]};
}

void OnnxInput::add_generated_samples() {
  for (std::int64_t number = 0; number < generated_samples; ++number) {
    values_.resize(values_.size() + shape_.elements());
    paint_blobs(std::span(values_).last(shape_.elements()), shape_, is_image() ? 255 : 1,
                Random(std::uint64_t(number)));
  }
}

void OnnxInput::add_read_samples(Engine& engine, const ReplicaPlan& plan) {
  const std::int64_t batches = plan.data().sampler.batches_per_epoch();
  Pipeline pipeline(engine, plan.data(), plan.graph().budget());
  pipeline.start({}, batches);
  std::int64_t added = 0;
  for (std::int64_t number = 0; number < batches && added < most_read_samples; ++number) {
    Delivery delivery = pipeline.take(0);
    if (delivery.batch.fields().empty()) continue;
    const StoredField& field = delivery.batch.open(name_);
    for (std::int64_t row = 0; row < field.shape[0] && added < most_read_samples; ++row, ++added) add_row(field, row);
  }
  if (added == 0) throw Refusal("no file of --check-on can be read\n  `flowrun predict` says what is wrong with each");
}

void OnnxInput::add_row(const StoredField& field, std::int64_t row) {
  const std::size_t before = values_.size();
  if (is_image()) {
    const auto [size, colors] = float_image_of(field.tensor(), row, field_.channels_last);
    const contract::Normalization by = field_.normalization.value_or(contract::Normalization());
    for (std::size_t channel = 0; channel < 3; ++channel) {
      for (std::size_t at = channel; at < colors.size(); at += 3) {
        values_.push_back(float(colors[at] * by.std[channel] + by.mean[channel]));
      }
    }
  } else {
    const auto add = [&]<class T>(T /*type*/) {
      if (field.dtype != DType::of<T>()) return;
      for (const T value : field.tensor().row(row).values<const T>()) values_.push_back(float(value));
    };
    add(float{});
    add(std::uint8_t{});
    add(std::uint16_t{});
    add(std::int16_t{});
  }
  if (values_.size() != before + shape_.elements()) {
    throw Refusal(formatted("a batch is {}, where the chain has announced samples of {}\n  end it with a `resize`",
                            field.shape.text(), shape_.text()));
  }
}

Record OnnxInput::batch() const {
  Record batch;
  const Shape shape = batch_shape();
  const std::span<float> values =
      batch.add(name_, is_image() ? Meaning::image : Meaning::data, DType::of<float>(), shape).tensor().values<float>();
  std::ranges::copy(values_, values.begin());
  if (const std::optional<contract::Normalization>& by = field_.normalization) {
    const std::size_t pixels = shape_.elements(1);
    for (std::size_t at = 0; at < values.size(); ++at) {
      values[at] = (values[at] - float(by->mean[at / pixels % 3])) / float(by->std[at / pixels % 3]);
    }
  }
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    batch.attributes.entry(&contract::Batch::keys).append(std::to_string(row));
  }
  return batch;
}

}  // namespace flowrun::runtime
