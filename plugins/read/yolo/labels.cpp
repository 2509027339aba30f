#include "plugins/read/yolo/labels.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/folder.hpp"
#include "plugins/read/objects.hpp"

namespace flowrun::read {
namespace {

// Commas are decimal ones, unless they end a number or nothing else parts the numbers.
std::vector<double> numbers_on(std::string line) {
  for (std::size_t at = 0; (at = line.find("\xC2\xA0", at)) != std::string::npos;) line.replace(at, 2, "  ");
  std::ranges::replace_if(line, [](char letter) { return letter == '\t' || letter == ';'; }, ' ');
  std::vector<double> numbers;
  for (std::string_view word : split(line, line.find(' ') == std::string::npos ? ',' : ' ')) {
    if (word.ends_with(',')) word.remove_suffix(1);
    if (!word.empty()) numbers.push_back(coordinate_from(word));
  }
  return numbers;
}

// `numbers` follow the class. Keypoints are x and y, or x, y and a visibility of 0, 1 or 2.
YoloForm form_of_long_line(std::span<const double> numbers) {
  const std::span<const double> rest = numbers.subspan(4);
  bool has_visibility = rest.size() % 3 == 0;
  for (std::size_t i = 2; i < rest.size(); i += 3) {
    has_visibility = has_visibility && (rest[i] == 0 || rest[i] == 1 || rest[i] == 2);
  }
  if (has_visibility) return YoloForm::likely_keypoints;
  constexpr double margin = 0.02;
  const auto is_in_box = [&](double x, double y) {
    return std::abs(x - numbers[0]) <= numbers[2] / 2 + margin && std::abs(y - numbers[1]) <= numbers[3] / 2 + margin;
  };
  bool fits = rest.size() % 2 == 0 && std::abs(numbers[0] - 0.5) + numbers[2] / 2 <= 0.5 + margin &&
              std::abs(numbers[1] - 0.5) + numbers[3] / 2 <= 0.5 + margin;
  for (std::size_t i = 0; fits && i < rest.size(); i += 2) {
    fits = is_in_box(rest[i], rest[i + 1]) || (rest[i] == 0 && rest[i + 1] == 0);
  }
  if (!fits) return YoloForm::polygon;
  // A polygon's second corner lies among the others, and a box's size seldom does.
  return is_in_box(numbers[2], numbers[3]) ? YoloForm::perhaps_keypoints : YoloForm::likely_keypoints;
}

}  // namespace

bool holds_yolo_labels(const std::filesystem::path& file) {
  if (!storage::is_file(file)) return false;
  const std::string start = peek_at_text(file, 256);
  const std::vector<double> numbers = numbers_on(lines_of(std::string(trim(start)) + "\n")[0]);
  return numbers.empty() || (numbers.size() >= 5 && !std::isnan(numbers[0] + numbers[1]));
}

std::vector<YoloObject> parse_yolo_labels(std::string_view text, bool has_keypoints) {
  std::vector<YoloObject> objects;
  std::int64_t line = 0;
  for (const std::string& written : lines_of(text)) {
    ++line;
    if (written.empty() || written.starts_with('#')) continue;
    const std::vector<double> numbers = numbers_on(written);
    if (numbers.empty() || numbers[0] != std::floor(numbers[0]) || std::abs(numbers[0]) > 1e9) {
      throw Unreadable(formatted("line {} does not start with a class's number", line));
    }
    if (numbers.size() == 6 && numbers[1] > 1 && numbers[1] == std::floor(numbers[1]) &&
        std::ranges::all_of(std::span(numbers).subspan(2), [](double number) { return number <= 1; })) {
      throw Unreadable(formatted("line {} has a track's number after its class; remove that column", line));
    }
    YoloObject& object = objects.emplace_back(YoloObject{line, std::int64_t(numbers[0])});
    object.numbers.assign(numbers.begin() + 1, numbers.end());
    if (numbers.size() == 5 || numbers.size() == 6 || (has_keypoints && numbers.size() > 6)) {
      const auto [x, y, width, height] = std::array{numbers[1], numbers[2], numbers[3], numbers[4]};
      object.corners = {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
      if (numbers.size() == 6) {
        object.form = numbers[5] < 0 || numbers[5] > 1 ? YoloForm::sixth_number : YoloForm::scored;
      }
    } else {
      object.corners = corners_around(std::span(numbers).subspan(numbers.size() > 6 ? 1 : numbers.size()));
      if (numbers.size() > 6) object.form = form_of_long_line(std::span(numbers).subspan(1));
    }
  }
  return objects;
}

}  // namespace flowrun::read
