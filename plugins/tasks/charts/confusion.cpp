#include "plugins/tasks/charts/confusion.hpp"

#include <algorithm>
#include <numeric>

#include "formats/formatted.hpp"

namespace flowrun::tasks {

std::vector<std::int64_t> Confusion::most_confused() const {
  std::vector<std::pair<std::pair<std::int64_t, std::int64_t>, std::int64_t>> cells(counts_.begin(), counts_.end());
  std::ranges::stable_sort(
      cells, {}, [](const auto& cell) { return std::pair(cell.first.first == cell.first.second, -cell.second); });
  std::vector<std::int64_t> labels;
  for (const auto& [pair, count] : cells) {
    const std::size_t before = labels.size();
    if (before == most_classes) break;
    for (const std::int64_t label : {pair.first, pair.second}) {
      if (label != background && std::ranges::count(labels, label) == 0) labels.push_back(label);
    }
    if (labels.size() > most_classes) labels.resize(before);  // half of a pair would not show its mistake
  }
  return labels;
}

contract::Matrix Confusion::matrix(const std::vector<std::string>& names, bool with_background) const {
  contract::Matrix result{.title = "confusion matrix", .row_title = "label", .column_title = "predicted"};
  std::vector<std::int64_t> labels;
  if (names.size() <= most_classes) {
    labels.resize(names.size());
    std::iota(labels.begin(), labels.end(), 0);
  } else {
    labels = most_confused();
    std::ranges::sort(labels);
    result.note = formatted("The {} most confused of {} classes.", labels.size(), names.size());
  }
  for (const std::int64_t label : labels) result.rows.push_back(names.at(std::size_t(label)));
  if (labels.size() < names.size()) result.rows.emplace_back("(other classes)");
  if (with_background) result.rows.emplace_back("(background)");
  result.columns = result.rows;

  const std::size_t side = result.rows.size();
  const auto place_of = [&](std::int64_t label) {
    return label == background ? side - 1 : std::size_t(std::ranges::find(labels, label) - labels.begin());
  };
  result.counts.assign(side, std::vector<std::int64_t>(side));
  for (const auto& [pair, count] : counts_) result.counts.at(place_of(pair.first)).at(place_of(pair.second)) += count;
  return result;
}

}  // namespace flowrun::tasks
