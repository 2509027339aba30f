#include "plugins/train/depths.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "formats/text.hpp"

namespace flowrun::train {
namespace {

// A name between its dots. The last part is the tensor's, and the others are modules.
using NameParts = std::vector<std::string>;

// "layer" for layer2, and nothing for 2.
std::string without_number(const std::string& part) { return part.substr(0, part.find_last_not_of("0123456789") + 1); }
bool is_numbered(const std::string& part) { return without_number(part) != part; }
bool is_index(const std::string& part) { return !part.empty() && without_number(part).empty(); }

std::string module_at(const NameParts& name, std::size_t place) { return join(std::span(name).first(place + 1), "."); }

// Within a block, such words mean something else, as in layer.5.output.
bool is_in_head(const NameParts& name) {
  constexpr std::array<std::string_view, 6> modules{"extra", "fc", "fpn", "neck", "output", "rpn"};
  constexpr std::array<std::string_view, 4> endings{"classifier", "head", "heads", "predictor"};
  return std::any_of(name.begin(), std::ranges::find_if(name, is_numbered), [&](const std::string& part) {
    return std::ranges::count(modules, part) > 0 || std::ranges::count(endings, part.substr(part.rfind('_') + 1)) > 0;
  });
}

bool is_in_backbone(const NameParts& name) { return std::ranges::count(name, "backbone") > 0; }

// The numbered modules that hold other modules, and have a sibling that does. So neither conv1 is one, nor dinov2.
class BlockSeries {
 public:
  void add(const NameParts& name) {
    for (std::size_t place = 0; place + 2 < name.size(); ++place) {
      const std::string module = module_at(name, place);
      if (is_numbered(name[place])) members_[without_number(module)].insert(module);
    }
  }

  // The first such module in a name. If that is a stage, as layer2 or stages.1, then the block in it, and
  // nothing for what lies beside those blocks.
  std::optional<std::string> block_of(const NameParts& name) const {
    std::size_t outer = 0;
    while (outer < name.size() && !has(name, outer)) ++outer;
    if (outer == name.size()) return std::nullopt;
    const std::size_t inner = outer + (name[outer + 1] == "blocks" || name[outer + 1] == "layers" ? 2 : 1);
    // In blocks.3.conv1.bn, conv1 is no block. In s3.b1.bn, b1 is.
    if (has(name, inner) && (is_index(name[inner]) || !is_index(name[outer]))) return module_at(name, inner);
    const std::string module = module_at(name, outer);
    const bool is_stage = members_.contains(module + ".blocks.") || members_.contains(module + ".layers.");
    return is_stage && inner == outer + 1 ? std::nullopt : std::optional(module);
  }

 private:
  bool has(const NameParts& name, std::size_t place) const {
    if (place + 1 >= name.size()) return false;
    const std::string module = module_at(name, place);
    const auto series = members_.find(without_number(module));
    return series != members_.end() && series->second.size() > 1 && series->second.contains(module);
  }

  std::unordered_map<std::string, std::unordered_set<std::string>> members_;
};

// For a model without such a series: VGG's features.5, or l1 in an LSTM's weight_ih_l1_reverse.
std::optional<std::string> plain_block_of(const NameParts& name) {
  if (const auto index = std::ranges::find_if(name, is_index); index != name.end()) {
    return module_at(name, std::size_t(index - name.begin()));
  }
  const NameParts words = split(name.back(), '_');
  if (name.size() < 2 || words.size() < 3 || !is_numbered(words[2]) || without_number(words[2]) != "l") {
    return std::nullopt;
  }
  return module_at(name, name.size() - 2) + "." + words[2];
}

}  // namespace

Depths depths_of(const std::vector<std::string>& names) {
  std::vector<NameParts> parts(names.size());
  std::ranges::transform(names, parts.begin(), [](const std::string& name) { return split(name, '.'); });
  const bool has_backbone = std::ranges::any_of(parts, is_in_backbone);
  std::vector<std::size_t> body;
  BlockSeries series;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (is_in_head(parts[i]) || (has_backbone && !is_in_backbone(parts[i]))) continue;
    body.push_back(i);
    series.add(parts[i]);
  }
  const bool has_series =
      std::ranges::any_of(body, [&](std::size_t i) { return series.block_of(parts[i]).has_value(); });

  // Up from the stem, at 0. What lies between two blocks goes with the next, and after the last with the head.
  Depths depths;
  std::unordered_map<std::string, int> block_heights;
  std::vector<int> heights(names.size(), -1);
  for (const std::size_t i : body) {
    const std::optional<std::string> block = has_series ? series.block_of(parts[i]) : plain_block_of(parts[i]);
    const int next = int(depths.blocks.size()) + 1;
    if (!block) {
      heights[i] = depths.blocks.empty() ? 0 : next;
      continue;
    }
    const auto [known, is_new] = block_heights.emplace(*block, next);
    if (is_new) depths.blocks.push_back(*block);
    heights[i] = known->second;
  }
  depths.of_names.resize(names.size());
  if (depths.blocks.empty()) return depths;
  std::ranges::replace(heights, -1, int(depths.blocks.size()) + 1);
  const auto [lowest, highest] = std::ranges::minmax(heights);
  for (std::size_t i = 0; i < names.size(); ++i) depths.of_names[i] = highest - heights[i];
  depths.layers = highest - lowest + 1;
  return depths;
}

}  // namespace flowrun::train
