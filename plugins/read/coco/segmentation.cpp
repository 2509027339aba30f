#include "plugins/read/coco/segmentation.hpp"

#include "plugins/read/objects.hpp"

namespace flowrun::read {
namespace {

// -1 for any other than a whole number from 0 to `most`.
std::int64_t count_from(std::string_view text, double most) {
  const double number = coordinate_from(text);
  return number >= 0 && number <= most && number == std::floor(number) ? std::int64_t(number) : -1;
}

// A count is a signed number in digits of five bits, the lowest first. Each digit is a character from '0' on, with 32
// added if another follows. From the fourth count on, it is the difference to the last but one. None for a fault.
std::vector<std::int64_t> expand_counts(std::string_view text) {
  constexpr std::int64_t base = 32;
  constexpr std::int64_t most = std::int64_t{1} << 45U;
  std::vector<std::int64_t> counts;
  std::int64_t count = 0;
  std::int64_t weight = 1;
  for (const char letter : text) {
    const std::int64_t digit = letter - '0';
    if (digit < 0 || digit >= 2 * base || weight > most) return {};
    count += digit % base * weight;
    weight *= base;
    if (digit >= base) continue;
    if (digit >= base / 2) count -= weight;
    if (counts.size() > 2) count += counts[counts.size() - 2];
    if (count < 0 || count > most) return {};
    counts.push_back(count);
    count = 0;
    weight = 1;
  }
  return weight == 1 ? counts : std::vector<std::int64_t>();
}

}  // namespace

void CocoSegmentation::clear() {
  corners.clear();
  ends.clear();
  counts.clear();
  compressed_counts = {};
  size.clear();
}

std::optional<std::array<double, 4>> CocoSegmentation::read_into(ObjectDetails& details, bool is_relative) const {
  if (!counts.empty() || !compressed_counts.empty()) {
    std::vector<std::int64_t> runs = expand_counts(compressed_counts);
    for (const std::string_view count : counts) runs.push_back(count_from(count, 1e15));
    const Size picture = size.size() == 2 ? Size{int(count_from(size[1], 1e6)), int(count_from(size[0], 1e6))} : Size{};
    if (details.outline.add_runs(runs, picture)) {
      details.picture_size = picture;
      return corners_around_runs(runs, picture);
    }
    details.fault = "the `counts` of its RLE do not fill its `size`";
    return std::nullopt;
  }
  const std::vector<double> numbers = coordinates_from(corners);
  for (std::size_t part = 0, begin = 0; begin < numbers.size(); ++part) {
    const std::size_t end = part < ends.size() ? ends[part] : numbers.size();
    const std::span polygon = std::span(numbers).subspan(begin, end - begin);
    // A point or a line beside other parts covers nothing.
    if (!details.outline.add_polygon(polygon, is_relative) && polygon.size() > 4) {
      details.fault = ObjectDetails::faulty_polygon;
    }
    begin = end;
  }
  if (!numbers.empty() && details.outline.empty()) details.fault = ObjectDetails::faulty_polygon;
  return std::nullopt;
}

}  // namespace flowrun::read
