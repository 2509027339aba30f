#include "runtime/sample/original_masks.hpp"

#include <algorithm>
#include <flowrun/original_masks.hpp>

namespace flowrun::runtime {
namespace {

template <class T>
void append_runs(std::span<const std::byte> plane, bool are_classes, std::vector<OriginalMasks::Run>& runs) {
  const std::span pixels(reinterpret_cast<const T*>(plane.data()), plane.size() / sizeof(T));
  for (auto begin = pixels.begin(); begin != pixels.end();) {
    const auto end = std::find_if(begin, pixels.end(), [first = *begin](T pixel) { return pixel != first; });
    runs.push_back({are_classes ? std::int32_t(*begin) : std::int32_t(*begin != 0), std::int32_t(end - begin)});
    begin = end;
  }
}

}  // namespace

void add_original_masks(Record& sample) {
  auto field = std::ranges::find_if(sample.fields(), &StoredField::is_class_map);
  const bool are_classes = field != sample.fields().end();
  if (!are_classes) field = std::ranges::find_if(sample.fields(), &StoredField::is_mask_stack);
  if (field == sample.fields().end()) return;

  const PlanePlan plan = field->unwarped ? *field->unwarped : field->defer_planes();
  const OriginalMasks::Header header{field->unwarped ? field->to_original : Affine{}, plan.size(),
                                     std::int64_t(plan.planes())};
  const std::size_t element = field->dtype.bytes();
  std::vector<std::byte> plane(std::size_t(plan.size().width) * std::size_t(plan.size().height) * element);
  std::vector<OriginalMasks::Run> runs;
  for (std::size_t number = 0; number < plan.planes(); ++number) {
    std::vector<std::uint8_t> flags(plan.planes());
    flags[number] = 1;
    PlanePlan one = plan;
    one.keep(flags);
    one.render(plane);
    if (element == 1) append_runs<std::uint8_t>(plane, false, runs);
    if (element == 2) append_runs<std::int16_t>(plane, are_classes, runs);
    if (element == 4) append_runs<std::int32_t>(plane, false, runs);
    if (element == 8) append_runs<std::int64_t>(plane, false, runs);
  }
  const auto head = std::as_bytes(std::span(&header, 1));
  const auto body = std::as_bytes(std::span(runs));
  const StoredField& added =
      sample.add(OriginalMasks::field, Meaning::encoded, {}, {std::ssize(head) + std::ssize(body)});
  std::ranges::copy(body, std::ranges::copy(head, added.buffer.get()).out);
}

}  // namespace flowrun::runtime
