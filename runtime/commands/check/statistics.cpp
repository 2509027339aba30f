#include "runtime/commands/check/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/geometry.hpp>

#include "formats/distinct_names.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::runtime {
namespace {

Value spread_of(const std::map<std::int64_t, std::int64_t>& histogram) {
  std::int64_t left = 0;
  for (const auto& [size, count] : histogram) left += count;
  auto median = histogram.begin();
  for (left = (left + 1) / 2; left > median->second; ++median) left -= median->second;
  return Value::table(
      {{"least", histogram.begin()->first}, {"median", median->first}, {"most", histogram.rbegin()->first}});
}

// Of many, the commonest and the rarest.
std::string classes_text(const Value& classes) {
  constexpr std::size_t shown = 20;
  std::vector<std::pair<std::int64_t, std::string>> sorted;
  sorted.reserve(classes.size());
  for (std::size_t i = 0; i < classes.size(); ++i) {
    sorted.emplace_back(-classes.items()[i].integer(), classes.keys()[i]);
  }
  std::ranges::sort(sorted);
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < sorted.size(); ++i) {
    const bool is_shown = i < shown || i + shown >= sorted.size();
    if (is_shown) parts.push_back(formatted("{} {}", sorted[i].second, with_commas(-sorted[i].first)));
    if (!is_shown && i == shown) {
      parts.push_back(formatted("({} more, which --json lists)", sorted.size() - 2 * shown));
    }
  }
  return join(parts);
}

std::string levels_text(const Value& levels) {
  std::vector<std::string> parts;
  for (const Value& level : levels.items()) {
    parts.push_back(std::abs(level.real()) < 1000 ? formatted("{:.4g}", level.real())
                                                  : formatted("{:.6g}", level.real()));
  }
  return "[" + join_some(parts, 16) + "]";
}

}  // namespace

// Of its first image, or else of its first raster or float32 [channels, height, width].
std::vector<Statistics::Moments> Statistics::channel_moments(Record& sample) {
  std::vector<Moments> channels;
  for (StoredField& field : sample.fields()) {
    if (!field.is_picture()) continue;
    field.render();
    if (!channels.empty()) continue;
    // A count of each level is exact, and quicker than sums.
    std::array<std::array<std::int64_t, 256>, 3> counts{};
    const std::span<const std::uint8_t> levels = field.tensor().values<const std::uint8_t>();
    for (std::size_t at = 0; at < levels.size(); at += 3) {
      for (std::size_t channel = 0; channel < 3; ++channel) ++counts[channel][levels[at + channel]];
    }
    for (const auto& of_level : counts) {
      Moments& moments = channels.emplace_back();
      for (double level = 0; const std::int64_t count : of_level) {
        moments = {moments.count + double(count), moments.sum + double(count) * level,
                   moments.squares + double(count) * level * level};
        ++level;
      }
    }
  }
  const auto add_planes = [&]<class T>(const StoredField& field, T /*type*/) {
    for (std::int64_t channel = 0; field.dtype == DType::of<T>() && channel < field.shape[0]; ++channel) {
      Moments& moments = channels.emplace_back();
      for (const double value : field.tensor().row(channel).values<const T>()) {
        moments = {moments.count + 1, moments.sum + value, moments.squares + value * value};
      }
    }
  };
  for (StoredField& field : sample.fields()) {
    const bool is_array =
        field.meaning == Meaning::data && field.shape.rank() == 3 && field.dtype == DType::of<float>();
    if (!channels.empty() || (!is_array && !field.is_raster())) continue;
    field.render();
    add_planes(field, float{});
    add_planes(field, std::uint8_t{});
    add_planes(field, std::uint16_t{});
    add_planes(field, std::int16_t{});
  }
  return channels;
}

void Statistics::add_boxes(const StoredField& field) {
  objects_ += field.shape[0];
  if (field.shape[0] == 0) ++backgrounds_;
  for (const Box& box : std::span(static_cast<const Box*>(field.tensor().data), std::size_t(field.shape[0]))) {
    ++sizes_["box_width"][std::max(1L, std::lround(box.x1 - box.x0))];
    ++sizes_["box_height"][std::max(1L, std::lround(box.y1 - box.y0))];
  }
}

void Statistics::add(Record& sample, std::uint64_t digest) {
  const std::vector<Moments> channels = channel_moments(sample);
  const std::scoped_lock lock(mutex_);
  ++samples_;
  fingerprint_ += digest;
  channels_.resize(std::max(channels_.size(), channels.size()));
  for (auto all = channels_.begin(); const Moments& own : channels) {
    *all = {all->count + own.count, all->sum + own.sum, all->squares + own.squares};
    ++all;
  }
  for (const StoredField& field : sample.fields()) {
    if (field.meaning == Meaning::boxes) add_boxes(field);
    if (field.meaning == Meaning::tokens) ++sizes_[field.name + "_tokens"][field.shape[0]];
    if (field.is_picture() || field.is_raster()) {
      ++sizes_[field.name + "_width"][field.size().width];
      ++sizes_[field.name + "_height"][field.size().height];
    }
  }
  for (const std::int64_t label : sample.labels()) {
    if (label >= 0 && label < std::ssize(by_class_)) ++by_class_[std::size_t(label)];
  }
}

Value Statistics::table() const {
  Value result = Value::table({{"samples", samples_},
                               {"objects", objects_},
                               {"backgrounds", backgrounds_},
                               {"classes", Value::table()},
                               {"sizes", Value::table()}});
  for (std::size_t i = 0; const std::string& name : distinct_names(classes_)) {
    result.entry("classes").entry(name) = by_class_[i++];
  }
  for (const auto& [name, histogram] : sizes_) result.entry("sizes").entry(name) = spread_of(histogram);
  for (const auto& [count, sum, squares] : channels_) {
    result.entry("mean").append(sum / count);
    result.entry("std").append(std::sqrt(std::max(0.0, squares / count - sum / count * sum / count)));
  }
  result.entry("fingerprint") = formatted("{:016x}", fingerprint_);
  return result;
}

std::vector<std::string> statistics_lines(const std::string& chain, const Value& table) {
  std::vector<std::string> lines{formatted("{}: {}", chain, counted(table["samples"].integer(), "sample"))};
  if (table["objects"].integer() > 0) lines[0] += " with " + counted(table["objects"].integer(), "object");
  if (table["backgrounds"].integer() > 0) {
    lines[0] += formatted(", {} without any", with_commas(table["backgrounds"].integer()));
  }
  const auto add = [&](std::string title, const std::string& text) {
    std::ranges::replace(title, '_', ' ');
    lines.push_back(formatted("  {:<14} {}", title, text));
  };
  if (table["classes"].size() > 0) {
    add(counted(std::int64_t(table["classes"].size()), "class"), classes_text(table["classes"]));
  }
  for (const std::string& name : table["sizes"].keys()) {
    const Value& spread = table["sizes"][name];
    const std::string least = with_commas(spread["least"].integer());
    add(name, spread["least"] == spread["most"]
                  ? least
                  : formatted("{} to {}, median {}", least, with_commas(spread["most"].integer()),
                              with_commas(spread["median"].integer())));
  }
  if (table.contains("mean")) {
    add("channels", formatted("mean {}, std {}", levels_text(table["mean"]), levels_text(table["std"])));
  }
  add("fingerprint", table["fingerprint"].text());
  return lines;
}

}  // namespace flowrun::runtime
