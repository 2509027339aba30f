// A run's classes, as metrics, predictions and pictures name them.
#pragma once

#include <cmath>

#include "formats/distinct_names.hpp"
#include "plugins/tasks/outputs.hpp"

namespace flowrun::tasks {

// The font has ASCII alone. Classes that it cannot tell apart get their numbers.
inline std::vector<std::string> drawable_names(std::vector<std::string> names) {
  for (std::string& name : names) {
    std::erase_if(name, [](unsigned char byte) { return (byte & 0xC0U) == 0x80U; });  // the rest of a UTF-8 sequence
    std::ranges::replace_if(name, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  }
  return distinct_names(std::move(names));
}

// For a sample that may have any number of labels. Those of -1 are padding.
inline std::string listed_labels(std::span<const std::int64_t> labels, const std::vector<std::string>& names) {
  std::string text;
  for (const std::int64_t label : labels) {
    if (std::size_t(label) < names.size()) text += (text.empty() ? "" : ", ") + names[std::size_t(label)];
  }
  return text.empty() ? "(none)" : text;
}

struct ClassNames {
  std::vector<std::string> given;
  std::vector<std::string> distinct = distinct_names(given);
  std::vector<std::string> drawable = drawable_names(given);

  std::size_t size() const { return given.size(); }

  // Empty for a label that is no class.
  std::string name(std::int64_t label) const { return std::size_t(label) < size() ? distinct[std::size_t(label)] : ""; }

  std::string caption(std::int64_t label, float score) const {
    return formatted("{} {:.2f}", drawable.at(std::size_t(label)), score);
  }

  // For `flowrun predict`. The label tells classes of one name apart.
  Value scored(std::int64_t label, float score) const {
    return Value::table({{"class", given.at(std::size_t(label))}, {"label", label}, {"score", number(score)}});
  }

  // For report.html.
  Value boxed(std::int64_t label, const Box& box) const {
    const Value corners = Value::list({std::lrint(box.x0), std::lrint(box.y0), std::lrint(box.x1), std::lrint(box.y1)});
    return Value::table({{"class", name(label)}, {"label", label}, {"box", corners}});
  }
};

}  // namespace flowrun::tasks
