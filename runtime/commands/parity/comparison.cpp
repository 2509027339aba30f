#include "runtime/commands/parity/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/contracts/stream.hpp>
#include <limits>

#include "formats/formatted.hpp"
#include "formats/image_layout.hpp"

namespace flowrun::runtime {
namespace {

constexpr double unmeasurable = std::numeric_limits<double>::infinity();
constexpr double loosest = 0.9;  // a result of 0 differs by 1
using Floats = std::span<const float>;

// Sums of squares.
struct Gap {
  double difference = 0;
  double first = 0;
  double second = 0;

  // Equal infinities, as in a mask, count for nothing.
  void add(double a, double b) {
    if (a == b && std::isinf(a)) return;
    difference += (a - b) * (a - b);
    first += a * a;
    second += b * b;
  }

  void add(Floats a, Floats b) {
    for (std::size_t i = 0; i < a.size(); ++i) add(a[i], b[i]);
  }

  double relative(double floor = 0) const {
    const double size = difference == 0 ? 0 : std::sqrt(difference / std::max({first, second, floor}));
    return std::isnan(size) ? unmeasurable : size;
  }
};

const StoredField* find(const Record& record, const std::string& name) {
  const auto found = std::ranges::find(record.fields(), name, &StoredField::name);
  return found != record.fields().end() ? &*found : nullptr;
}

// With `ema`, "model/" holds an average of them.
const StoredField* trained_weights(const Record& snapshot, const std::string& name) {
  const StoredField* raw = find(snapshot, "raw/" + name);
  return raw != nullptr ? raw : find(snapshot, "model/" + name);
}

Floats floats_of(const StoredField& field) { return field.tensor().values<float>(); }

// Images compare in any type and layout.
std::string compared_form(const StoredField* field) {
  if (field == nullptr) return "missing";
  const Shape& shape = field->shape;
  if (field->meaning != Meaning::image) return field->dtype.name() + " " + shape.text();
  const bool channels_last = has_channels_last(shape, field->channels_last);
  return (channels_last ? Shape{shape[0], shape[3], shape[1], shape[2]} : shape).text();
}

// Empty if they can be compared.
std::string misfit(const StoredField* first, const StoredField* second) {
  const std::string one = compared_form(first);
  const std::string other = compared_form(second);
  return one == other ? "" : formatted("it is {} in the first, and {} in the second", one, other);
}

double mean_levels(const StoredField& first, const StoredField& second, std::int64_t row,
                   const std::optional<contract::Normalization>& normalization) {
  const std::vector<float> a = float_image_of(first.tensor(), row, first.channels_last).values;
  const std::vector<float> b = float_image_of(second.tensor(), row, second.channels_last).values;
  double total = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    total += std::abs(a[i] - b[i]) * (normalization ? normalization->std.at(i % 3) : 1.0);
  }
  return std::isnan(total) ? unmeasurable : total / double(a.size());
}

// The most that the batcher's type moves a level, as a share of 256. For float32 that counts as nothing.
double image_rounding(const Side& side) {
  double most = 0;
  for (const auto& [name, field] : get_key(side.plan().data().stream, &contract::Stream::fields)) {
    if (field.dtype == "bfloat16") most = std::max(most, 0x1p-8);
    if (field.dtype == "uint8") most = std::max(most, 0x1p-9);
    if (field.dtype == "float16") most = std::max(most, 0x1p-11);
  }
  return most;
}

class Comparison {
 public:
  Comparison(const StepTrace& first, const StepTrace& second, const Tolerances& tolerances)
      : first_(first),
        second_(second),
        tolerances_(tolerances),
        keys_(get_key(first.batch.attributes, &contract::Batch::keys)) {}

  // False if the batches have other samples, so that nothing else compares.
  bool add_keys() {
    const std::vector<std::string> others = get_key(second_.batch.attributes, &contract::Batch::keys);
    if (others == keys_) return true;
    const auto [own, other] = std::ranges::mismatch(keys_, others);
    const auto shown = [](auto at, auto end) { return at == end ? "nothing" : "\"" + *at + "\""; };
    found.push_back({"data", "keys", "", unmeasurable, 0,
                     formatted("sample {} of the batch is {} in the first, and {} in the second",
                               own - keys_.begin() + 1, shown(own, keys_.end()), shown(other, others.end()))});
    return false;
  }

  void add_data(const Value& stream) {
    const auto described = get_key(stream, &contract::Stream::fields);
    for (const StoredField& field : first_.batch.fields()) add_field(field.name, described[field.name].normalization);
    for (const StoredField& field : second_.batch.fields()) {
      if (find(first_.batch, field.name) == nullptr) add_field(field.name, {});
    }
  }

  // A model may take a sample past a layer, so only the samples that both have count. Rounding adds up from layer to
  // layer, so what stands out is a jump; and a row counts as no smaller than its layer's usual.
  void add_layers() {
    for (const LayerOutput& layer : first_.layers) {
      const auto other = std::ranges::find(second_.layers, layer.name, &LayerOutput::name);
      if (other == second_.layers.end()) continue;
      std::map<std::size_t, Gap> gaps;
      double squares = 0;
      for (const auto& [place, row] : layer.rows) {
        const auto other_row = other->rows.find(place);
        // Padding makes a row's length depend on the slice.
        if (other_row == other->rows.end() || other_row->second.size() != row.size()) continue;
        gaps[place].add(row, other_row->second);
        squares += gaps[place].first;
      }
      if (gaps.empty()) continue;
      Difference& difference = found.emplace_back(Difference{"layer", layer.name, "", 0, output_bound()});
      for (const auto& [place, gap] : gaps) note(difference, gap.relative(squares / double(gaps.size())), place);
      drift_ = std::max(drift_, difference.size);
    }
  }

  void add_loss() {
    if (!first_.loss && !second_.loss) return;
    Gap gap;
    gap.add(first_.loss.value_or(unmeasurable), second_.loss.value_or(unmeasurable));
    found.push_back({"loss", "loss", "", gap.relative(), output_bound()});
  }

  // Some gradients would be 0 but for rounding, such as that of a bias before BatchNorm, so none counts as smaller than
  // the usual one times the bound.
  void add_gradients() {
    Gap all;
    double count = 0;
    for (const StoredField& field : first_.gradients.fields()) {
      all.add(floats_of(field), floats_of(field));
      count += double(field.shape.elements());
    }
    for (const StoredField& field : first_.gradients.fields()) {
      const StoredField* other = find(second_.gradients, field.name);
      Difference& difference = found.emplace_back(
          Difference{"gradient", field.name, "", unmeasurable, gradient_bound(), misfit(&field, other)});
      if (other == nullptr || !difference.remark.empty()) continue;
      Gap gap;
      gap.add(floats_of(field), floats_of(*other));
      difference.size =
          gap.relative(std::pow(gradient_bound(), 2) * all.first / count * double(field.shape.elements()));
    }
    for (const StoredField& field : second_.gradients.fields()) {
      if (find(first_.gradients, field.name) == nullptr) {
        found.push_back({"gradient", field.name, "", unmeasurable, 0, misfit(nullptr, &field)});
      }
    }
  }

  // Adam moves a weight whose gradient is only rounding as far as any other, so the weights count all together.
  void add_update(const Record& before) {
    Gap all;
    double largest = -1;
    Difference difference{"update", "", "", 0, std::min(loosest, std::sqrt(gradient_bound()))};
    for (const StoredField& gradient : first_.gradients.fields()) {
      const std::string& name = gradient.name;
      const std::array weights{trained_weights(before, name), trained_weights(first_.snapshot, name),
                               trained_weights(second_.snapshot, name)};
      if (std::ranges::count(weights, nullptr) > 0) continue;
      const std::array values{floats_of(*weights[0]), floats_of(*weights[1]), floats_of(*weights[2])};
      const double so_far = all.difference;
      for (std::size_t i = 0; i < values[0].size(); ++i) {
        all.add(values[1][i] - values[0][i], values[2][i] - values[0][i]);
      }
      if (all.difference - so_far <= largest) continue;
      largest = all.difference - so_far;
      difference.name = gradient.name;
    }
    difference.size = all.relative();
    if (difference.name.empty()) return;
    found.push_back(difference);
    // Signs that tip leave the length as it is.
    Gap lengths;
    lengths.add(std::sqrt(all.first), std::sqrt(all.second));
    found.push_back({"length", "the update", "", lengths.relative(), gradient_bound() / 3});
  }

  std::vector<Difference> found;

 private:
  double output_bound() const { return std::min(loosest, std::max(tolerances_.output, 2 * drift_)); }

  // An error in an output tips some ReLUs and hard negatives over, each of which changes the gradient by all of its
  // part. So gradients differ by the root of what outputs do, and Adam's updates, which follow signs, by the root of
  // that.
  double gradient_bound() const { return std::min(loosest, 2 * std::sqrt(std::max(tolerances_.output, drift_))); }

  void note(Difference& difference, double size, std::size_t place) const {
    if (size <= difference.size) return;
    difference.size = size;
    difference.sample = keys_.at(place);
  }

  void add_field(const std::string& name, const std::optional<contract::Normalization>& normalization) {
    const StoredField* first = find(first_.batch, name);
    const StoredField* second = find(second_.batch, name);
    Difference& difference = found.emplace_back(Difference{"data", name, "", unmeasurable, 0, misfit(first, second)});
    if (first == nullptr || second == nullptr || !difference.remark.empty()) return;
    difference.size = 0;
    const bool is_image = first->meaning == Meaning::image;
    const bool is_one_format = first->dtype == second->dtype && first->channels_last == second->channels_last;
    if (is_image) difference.tolerance = tolerances_.levels;
    for (std::int64_t row = 0; row < first->shape[0]; ++row) {
      const Tensor a = first->tensor().row(row);
      const Tensor b = second->tensor().row(row);
      if (is_one_format && std::ranges::equal(a.bytes(), b.bytes())) continue;
      note(difference, is_image ? mean_levels(*first, *second, row, normalization) : unmeasurable, std::size_t(row));
      if (!is_image) difference.remark = "its values differ, and they should be identical";
    }
  }

  const StepTrace& first_;
  const StepTrace& second_;
  Tolerances tolerances_;
  std::vector<std::string> keys_;
  double drift_ = 0;  // the largest difference of a layer so far
};

}  // namespace

Tolerances Tolerances::between(const Side& first, const Side& second, double factor) {
  const std::array routes{first.plan().data().route, second.plan().data().route};
  double rounding = std::max(first.rounding(), second.rounding());
  Tolerances tolerances;
  if (std::ranges::count(routes, ImageRoute::floats) < 2) tolerances.levels = 0.05;
  if (std::ranges::count(routes, ImageRoute::jpeg) > 0) {
    tolerances.levels = 2;
    rounding = std::max(rounding, 0x1p-8);
  }
  // Even in one type, pixels that differ at all are rounded apart now and then.
  const std::array types{image_rounding(first), image_rounding(second)};
  if (types[0] != types[1] || tolerances.levels > 0) rounding = std::max({rounding, types[0], types[1]});
  if (types[0] != types[1]) tolerances.levels += 256 * (types[0] + types[1]);
  return {factor * tolerances.levels, factor * std::max(2e-4, 16 * rounding)};
}

std::vector<Difference> compare(const StepTrace& first, const StepTrace& second, const Record& before,
                                const Value& stream, const Tolerances& tolerances) {
  Comparison comparison(first, second, tolerances);
  if (comparison.add_keys()) {
    comparison.add_data(stream);
    comparison.add_layers();
    comparison.add_loss();
    comparison.add_gradients();
    comparison.add_update(before);
  }
  return std::move(comparison.found);
}

}  // namespace flowrun::runtime
