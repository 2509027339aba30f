#include "plugins/read/yolo/description.hpp"

#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <flowrun/error.hpp>
#include <set>
#include <sstream>

#include "formats/encoding.hpp"
#include "formats/formatted.hpp"
#include "formats/limits.hpp"
#include "formats/text.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

struct FirstScalar : YAML::EventHandler {
  using Mark = const YAML::Mark&;
  using Text = const std::string&;

  void OnScalar(Mark mark, Text, YAML::anchor_t, Text) override { line = line > 0 ? line : mark.line + 1; }
  void OnDocumentStart(Mark mark) override { start = mark; }
  void OnDocumentEnd() override {}
  void OnNull(Mark, YAML::anchor_t) override {}
  void OnAlias(Mark, YAML::anchor_t) override {}
  void OnSequenceStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

  YAML::Mark start;
  int line = 0;
};

// 0 if there is none. YAML::Load would drop it, and YAML::LoadAll never returns from a stray comma.
int line_of_second_document(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  FirstScalar first;
  FirstScalar later;
  parser.HandleNextDocument(first);
  for (auto left = std::ranges::count(text, '\n'); left >= 0 && parser.HandleNextDocument(later);) --left;
  if (later.line == 0 && parser) throw YAML::ParserException(later.start, "it has a stray comma");
  return later.line;
}

YAML::Node load_yaml(std::string_view text, const fs::path& file) {
  // Its tree takes some hundred times the memory of the text.
  if (text.size() > file_limit() / 64) {
    throw Refusal(formatted("{} has {} bytes, over the limit of {} KiB for YAML\n  {}", file.string(), text.size(),
                            file_limit() / 64 >> 10U, file_limit_remedy));
  }
  std::string lines(text.substr(0, text.find_last_not_of("\r\n") + 1));
  if (lines.find('\n') == std::string::npos) std::ranges::replace(lines, '\r', '\n');
  try {
    if (const int line = line_of_second_document(lines); line > 0) {
      throw Refusal(
          formatted("{}:{}: a second YAML document starts here\n  indent all keys alike, and put no --- between them",
                    file.string(), line));
    }
    return YAML::Load(lines);
  } catch (const YAML::DeepRecursion& error) {
    throw Refusal(
        formatted("{}:{}: it is nested too deep\n  is it the right file?", file.string(), error.mark.line + 1));
  } catch (const YAML::Exception& error) {
    const bool is_open = error.msg == YAML::ErrorMsg::END_OF_SEQ_FLOW || error.msg == YAML::ErrorMsg::END_OF_MAP_FLOW;
    throw Refusal(
        formatted("{}:{}: this is not valid YAML: {}\n  write key: value with plain spaces, not tabs or no-break "
                  "ones, and put '...' around text with backslashes, colons or other signs",
                  file.string(), error.mark.line + 1, is_open ? "a bracket is never closed" : printable(error.msg)));
  }
}

// Empty for null.
std::string text_of(const YAML::Node& node) {
  if (node.IsMap() || node.IsSequence()) throw Error("it is nested");
  if (node.Tag().size() > 1 && node.Tag().starts_with('!')) throw Error("text that starts with ! needs quotes");
  return std::string(trim(node.Scalar()));
}

void take_names(const YAML::Node& names, YoloDescription& description) {
  description.names.clear();  // of a repeated key, the last counts
  description.names_file = trim(names.Scalar());
  if (description.names_file.starts_with("0:")) throw Error("a colon needs a space after it");
  for (const auto& item : names) {
    const std::string key = names.IsMap() ? text_of(item.first) : std::to_string(description.names.size());
    const double number = parse_number(key).value_or(-1);
    if (number < 0 || number > 1e9 || number != std::floor(number)) {
      throw Error(formatted("`{}` is not a class's number", key));
    }
    const std::string name = names.IsMap() ? text_of(item.second) : text_of(item);
    if (name.empty()) throw Error(formatted("the class {} has no name, or is called null without quotes", key));
    if (!description.names.emplace(number, name).second) throw Error(formatted("it has the number {} twice", key));
  }
}

std::vector<std::string> items_of(const YAML::Node& list) {
  std::vector<std::string> items;
  for (std::size_t i = 0; list.IsSequence() && i < list.size(); ++i) items.emplace_back(trim(list[i].Scalar()));
  return items;
}

std::vector<int> whole_numbers_of(const YAML::Node& list) {
  if (!list.IsSequence() && !list.IsNull()) return {-1};
  std::vector<int> numbers;
  for (const std::string& item : items_of(list)) {
    const double number = parse_number(item).value_or(-1);
    numbers.push_back(number >= 0 && number <= 1e4 && number == std::floor(number) ? int(number) : -1);
  }
  return numbers;
}

// One list, or one for each class.
std::vector<std::string> keypoint_names_of(const YAML::Node& names) {
  if (!names.IsMap()) return items_of(names);
  std::set<std::vector<std::string>> lists;
  for (const auto& entry : names) lists.insert(items_of(entry.second));
  return lists.size() == 1 ? *lists.begin() : std::vector<std::string>();
}

void take_entry(const std::string& key, const YAML::Node& value, YoloDescription& description) {
  if (parse_number(key)) throw Error("a class must be indented with spaces under `names`");
  if (value.IsNull() && key.find(':') != std::string::npos) throw Error("a colon needs a space after it");
  if (key == "names") take_names(value, description);
  if (key == "path") description.base = text_of(value);
  if (key == "kpt_shape") description.has_keypoints = true;
  if (key == "kpt_shape") description.keypoint_shape = whole_numbers_of(value);
  if (key == "flip_idx") description.keypoint_mirror = whole_numbers_of(value);
  if (key == "kpt_names") description.keypoint_names = keypoint_names_of(value);
  if (key != "train" && key != "val" && key != "valid" && key != "validation" && key != "test") return;
  std::vector<std::string> paths;
  for (std::size_t i = 0; i < (value.IsSequence() ? value.size() : 1); ++i) {
    if (std::string path = text_of(value.IsSequence() ? value[i] : value); !path.empty()) paths.push_back(path);
  }
  if (!paths.empty()) description.splits[key] = paths;
}

void parse_yaml(std::string_view text, YoloDescription& description) {
  const std::string file = description.file.string();
  const YAML::Node root = load_yaml(text, file);
  if (!root.IsMap() && !root.IsNull()) {
    throw Refusal(formatted("{}:{}: it has no keys\n  write names: [cat, dog], with a space after the colon", file,
                            root.Mark().line + 1));
  }
  for (const auto& entry : root) {
    const std::string key(trim(entry.first.Scalar()));
    try {
      take_entry(key, entry.second, description);
    } catch (const Error& error) {
      const bool is_of_names = key.starts_with("names") || parse_number(key);
      throw Refusal(formatted("{}:{}: cannot read `{}`: {}\n  write it as in {}", file, entry.first.Mark().line + 1,
                              key, error.what(),
                              is_of_names ? "names: [cat, dog]" : key.substr(0, key.find(':')) + ": images/train"));
    }
  }
}

void parse_darknet(std::string_view text, YoloDescription& description) {
  for (const std::string& line : lines_of(text)) {
    const std::size_t equals = line.find('=');
    const std::string key(trim(line.substr(0, equals)));
    const std::string value(equals == std::string::npos ? "" : trim(std::string_view(line).substr(equals + 1)));
    if (key == "names") description.names_file = value;
    if ((key == "train" || key == "valid") && !value.empty()) description.splits[key] = {value};
  }
}

}  // namespace

YoloDescription YoloDescription::read(const fs::path& file) { return parse(read_text(file), file); }

YoloDescription YoloDescription::parse(std::string_view text, const fs::path& file) {
  YoloDescription description{file};
  const std::string extension = lower(file.extension().string());
  if (extension == ".yaml" || extension == ".yml") {
    parse_yaml(text, description);
  } else if (extension == ".data") {
    parse_darknet(text, description);
  } else {
    std::int64_t number = 0;
    for (const std::string& name : lines_of(text)) {
      if (!name.empty()) description.names[number] = name;
      ++number;
    }
  }
  return description;
}

}  // namespace flowrun::read
