#include "plugins/models/translation/negatives.hpp"

#include <algorithm>

namespace flowrun::models {

Negatives draw_negatives(std::int64_t count, std::int64_t vocabulary, Random random) {
  Negatives negatives;
  std::vector<bool> taken(static_cast<std::size_t>(vocabulary));
  const auto range = double(vocabulary + 1);
  double tries = 0;
  while (std::ssize(negatives.words) < count) {
    const std::int64_t word = std::min(std::int64_t(random.log_uniform({1, range})), vocabulary) - 1;
    ++tries;
    if (!taken[std::size_t(word)]) negatives.words.push_back(word);
    taken[std::size_t(word)] = true;
  }
  std::ranges::sort(negatives.words);
  for (const std::int64_t word : negatives.words) {
    const double each_try = std::log1p(1 / double(word + 1)) / std::log(range);
    negatives.corrections.push_back(float(-std::log(-std::expm1(tries * std::log1p(-each_try)))));
  }
  return negatives;
}

}  // namespace flowrun::models
