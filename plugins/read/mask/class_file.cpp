#include "plugins/read/mask/class_file.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/storage.hpp>

#include "formats/encoding.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/folder.hpp"

namespace flowrun::read {
namespace {

struct ClassLine {
  std::int64_t number = 0;
  std::string text;
  std::string name;
  std::vector<unsigned> values;
};

std::optional<unsigned> whole_number(std::string_view text) {
  const std::optional<double> number = parse_number(text);
  if (!number || *number < 0 || *number > 65535 || *number != std::floor(*number)) return std::nullopt;
  return unsigned(*number);
}

// A spreadsheet that has taken each line for one cell saves it in quotes, with its own quotes doubled.
std::string without_outer_quotes(const std::string& line) {
  if (line.size() < 2 || line.front() != '"' || line.back() != '"') return line;
  std::string inner;
  for (std::size_t at = 1; at + 1 < line.size(); ++at) {
    if (line[at] == '"') {
      ++at;
      if (at + 1 == line.size() || line[at] != '"') return line;
    }
    inner += line[at];
  }
  return std::string(trim(inner));
}

// Spaces end only the numbers at the start, since "class 1" is a name.
ClassLine take_apart(const std::string& text, std::int64_t number) {
  ClassLine line{number, text};
  std::string_view rest = text;
  for (std::size_t space = 0; (space = rest.find(' ')) != std::string_view::npos; rest = trim(rest.substr(space + 1))) {
    const std::optional<unsigned> value = whole_number(rest.substr(0, space));
    if (!value) break;
    line.values.push_back(*value);
  }
  char joint = 0;  // what follows the name so far, if more of it may come, as in "vehicle:car"
  while (!rest.empty()) {
    const std::size_t quote = trim(rest).starts_with('"') ? rest.find('"', rest.find('"') + 1) : 0;
    const std::size_t end = std::min(rest.find_first_of(",;:\t", quote), rest.size());
    const std::string_view cell = unquoted(rest.substr(0, end));
    if (const std::optional<unsigned> value = whole_number(cell)) {
      line.values.push_back(*value);
      joint = 0;
    } else if (!cell.empty() && (line.name.empty() || joint != 0)) {
      if (joint != 0) line.name += joint;
      line.name += cell;
      joint = end < rest.size() && rest[end] != '\t' ? rest[end] : '\0';
    }
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  if (line.name.empty() && !line.values.empty()) line.name = std::to_string(line.values[0]);
  return line;
}

Level level_on(const ClassLine& line, bool is_colored, const std::string& path) {
  const bool is_whole = std::ranges::count(line.text, '"') % 2 == 0;
  if (is_whole && !is_colored && line.values.size() == 1) return line.values[0];
  if (is_whole && is_colored && line.values.size() >= 3) {
    const auto rgb = std::span(line.values).last(3);
    if (std::ranges::max(rgb) <= 255) return level_of(rgb[0], rgb[1], rgb[2]);
  }
  throw Refusal(formatted("{}:{}: \"{}\" is not a class's name with its {}\n  correct the line, or set `classes`", path,
                          line.number, line.text, is_colored ? "red, green and blue" : "level"));
}

}  // namespace

ClassFile ClassFile::parse(std::string_view text, const std::string& path) {
  if (!is_utf8(text)) {
    throw Refusal(
        formatted("{} is not in UTF-8\n  convert it, as with `iconv -f GBK -t UTF-8`, or set `classes`", path));
  }
  std::vector<ClassLine> lines;
  for (std::int64_t number = 0; const std::string& written : lines_of(text)) {
    ClassLine line = take_apart(without_outer_quotes(written), ++number);
    // labelme lists its level -1 first.
    if (line.name.empty() || line.text.starts_with('#') || line.name == "__ignore__") continue;
    lines.push_back(std::move(line));
  }
  ClassFile file{path};
  const auto has_values = [](const ClassLine& line) { return !line.values.empty(); };
  const auto numbered = std::ranges::count_if(lines, has_values);
  if (path.ends_with(".txt") && 2 * numbered <= std::ssize(lines)) {
    for (const ClassLine& line : lines) file.names.emplace_back(unquoted(line.text));
    return file;
  }
  // What comes before the first number is a title, or the columns' names.
  for (const ClassLine& line : std::span(std::ranges::find_if(lines, has_values), lines.end())) {
    if (file.names.empty()) file.has_colors = line.values.size() >= 3;
    file.levels.push_back(level_on(line, file.has_colors, path));
    file.names.push_back(line.name);
  }
  return file;
}

std::optional<ClassFile> ClassFile::find(std::span<const std::filesystem::path> folders) {
  for (const std::filesystem::path& folder : folders) {
    for (const char* name : {"labelmap.txt", "class_dict.csv", "label_colors.txt", "_classes.csv", "class_names.txt",
                             "classes.txt", "labels.txt"}) {
      if (storage::is_file(folder / name)) return parse(read_text(folder / name), (folder / name).string());
    }
  }
  return std::nullopt;
}

}  // namespace flowrun::read
