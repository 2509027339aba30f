#include "runtime/sample/renumbering.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::runtime {
namespace {

std::int64_t renumbered(std::int64_t label, std::span<const std::int64_t> numbers) {
  if (label >= 0 && label < std::ssize(numbers)) return numbers[std::size_t(label)];
  throw Error(formatted("the label {} is not among the {} that the reader's `setup` named", label,
                        counted(std::ssize(numbers), "class")));
}

// Nearly always the numbers stay, and one pass at vector speed checks them.
void renumber_class_map(const Tensor& class_map, std::span<const std::int64_t> numbers) {
  const std::span<std::int16_t> pixels = class_map.values<std::int16_t>();
  std::uint16_t highest = 0;  // plus 1, which makes -1 the lowest, and other negative numbers the highest
  for (const std::int16_t pixel : pixels) highest = std::max(highest, std::uint16_t(pixel + 1));
  if (highest > 0) renumbered(std::int16_t(highest - 1), numbers);
  if (std::ranges::equal(numbers, std::views::iota(std::int64_t{0}, std::ssize(numbers)))) return;
  if (std::ranges::max(numbers) > std::numeric_limits<std::int16_t>::max()) {
    throw Refusal("the run has more classes than a class map can number\n  keep to 32,768");
  }
  for (std::int16_t& pixel : pixels) pixel = pixel < 0 ? pixel : std::int16_t(numbers[std::size_t(pixel)]);
}

}  // namespace

void renumber_classes(Record& sample, std::span<const std::int64_t> numbers) {
  for (StoredField& field : sample.fields()) {
    if (field.meaning == Meaning::class_map) renumber_class_map(sample.open(field.name, true).tensor(), numbers);
    if (field.meaning != Meaning::labels) continue;
    for (std::int64_t& label : sample.open(field.name, true).tensor().values<std::int64_t>()) {
      label = renumbered(label, numbers);
    }
  }
}

}  // namespace flowrun::runtime
