#include "plugins/read/voc_annotation.hpp"

#include <algorithm>
#include <format>
#include <pugixml.hpp>

#include "formats/files.hpp"
#include "formats/text.hpp"

namespace flowrun::read {
namespace {

// Counts each stretch of the text once, as long as offsets come in rising order.
class LineCounter {
 public:
  explicit LineCounter(std::string_view text) : text_(text) {}

  std::int64_t line_at(std::ptrdiff_t offset) {
    const auto end = std::size_t(std::clamp<std::ptrdiff_t>(offset, 0, std::ssize(text_)));
    if (end < counted_) *this = LineCounter(text_);
    line_ += std::ranges::count(text_.substr(counted_, end - counted_), '\n');
    counted_ = end;
    return line_;
  }

 private:
  std::string_view text_;
  std::size_t counted_ = 0;
  std::int64_t line_ = 1;
};

std::string text_of(pugi::xml_node parent, const char* tag) {
  return std::string(trim(parent.child(tag).text().get()));
}

int stated_length(pugi::xml_node size, const char* tag) {
  return int(std::clamp(parse_number(text_of(size, tag)).value_or(0), 0.0, 1e9));
}

bool is_difficult(pugi::xml_node object) {
  const std::string flag = lower(text_of(object, "difficult"));
  return flag == "true" || flag == "yes" || parse_number(flag).value_or(0) != 0;
}

void add_object(pugi::xml_node object, Place& place, LineCounter& lines, ClassTable& classes,
                VocAnnotation& annotation) {
  place.line = lines.line_at(object.offset_debug());
  const std::string name = text_of(object, "name");
  if (!is_utf8(name)) {
    throw Refusal(
        std::format("{}:{}: a class name is not in UTF-8, but in an encoding such as GBK or Windows-1252\n"
                    "  convert the file to UTF-8, as with `iconv -f GBK -t UTF-8`",
                    place.file, place.line));
  }
  if (name.empty() || !object.child("bndbox")) {
    return place.report("object_incomplete", Action::skipped,
                        name.empty() ? "the object has no <name>" : "the object has no <bndbox>");
  }

  for (const pugi::xml_node corners : object.children("bndbox")) {
    place.line = lines.line_at(corners.offset_debug());
    const std::optional<Box> box = repair_box(
        {text_of(corners, "xmin"), text_of(corners, "ymin"), text_of(corners, "xmax"), text_of(corners, "ymax")},
        place);
    const std::optional<std::int64_t> label = box ? classes.add(name, place) : std::nullopt;
    if (!box || !label) continue;
    annotation.boxes.push_back(*box);
    annotation.labels.push_back(*label);
    annotation.difficult.push_back(is_difficult(object) ? 1 : 0);
  }
}

}  // namespace

VocAnnotation read_voc_annotation(const std::filesystem::path& file, ClassTable& classes, const Node& node) {
  std::string text;
  try {
    text = to_utf8(read_file(file));
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    throw Unreadable(error.what());
  }
  LineCounter lines(text);
  // pugixml expands no entity but the five predefined ones, and converts Latin-1 where the file declares it.
  pugi::xml_document document;
  if (const pugi::xml_parse_result result = document.load_buffer(text.data(), text.size()); !result) {
    throw Unreadable(std::format("line {} is not valid XML: {}", lines.line_at(result.offset), result.description()));
  }
  const pugi::xml_node root = document.document_element();
  if (lower(root.name()) != "annotation" && !root.child("object")) {
    throw Unreadable(std::format("it holds <{}> where Pascal VOC has <annotation>", root.name()));
  }

  VocAnnotation annotation{
      .filename = text_of(root, "filename"),
      .stated_size = {stated_length(root.child("size"), "width"), stated_length(root.child("size"), "height")}};
  Place place{node, file.string()};
  for (const pugi::xml_node child : root.children()) {
    if (std::string_view(child.name()) == "object") {
      add_object(child, place, lines, classes, annotation);
    } else if (child.child("bndbox") || child.child("object")) {
      throw Unreadable(std::format("line {} has boxes under <{}>, where Pascal VOC has <object>",
                                   lines.line_at(child.offset_debug()), child.name()));
    }
  }
  return annotation;
}

}  // namespace flowrun::read
