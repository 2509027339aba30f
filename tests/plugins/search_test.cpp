// The search against trying everything, and the negatives against what they estimate.
#include "plugins/models/translation/search.hpp"

#include <numeric>

#include "plugins/models/translation/negatives.hpp"
#include "tests/support/files.hpp"

namespace flowrun::models {
namespace {

constexpr std::int64_t alphabet = 4;  // of which 0 is the end

// A made-up model, whose state is a key.
std::vector<float> next_scores(const Random& state) {
  Random random = state.keyed("scores");
  std::vector<float> scores(alphabet);
  for (float& score : scores) score = float(random.uniform(0.05, 1));
  const float sum = std::reduce(scores.begin(), scores.end());
  for (float& score : scores) score = std::log(score / sum);
  return scores;
}

std::vector<Translation> search_from(std::vector<Random> states, const std::vector<std::int64_t>& limits,
                                     const SearchSettings& settings) {
  return search(limits, settings, [&](const auto& parents, const auto& tokens, std::int64_t width) {
    Continuations found{std::min(width, alphabet)};
    const std::vector<Random> before = std::exchange(states, {});
    for (std::size_t i = 0; i < parents.size(); ++i) {
      const std::vector<float> scores =
          next_scores(states.emplace_back(before.at(std::size_t(parents[i])).keyed(std::uint64_t(tokens[i]))));
      std::array<std::size_t, alphabet> order{0, 1, 2, 3};
      std::ranges::sort(order, std::greater(), [&](std::size_t token) { return scores[token]; });
      for (const std::size_t token : std::span(order).first(std::size_t(found.width))) {
        found.tokens.push_back(std::int64_t(token));
        found.scores.push_back(scores[token]);
      }
    }
    return found;
  });
}

// Of all that end within `limit` tokens, or are cut off there.
void try_everything(const Random& state, const Translation& so_far, std::size_t limit, double penalty,
                    Translation& best) {
  const std::size_t length = so_far.tokens.size();
  const std::vector<float> scores = next_scores(state);
  const double score = length < limit ? (so_far.score + scores[0]) / std::pow(length + 1, penalty)
                                      : so_far.score / std::pow(length, penalty);
  if (score > best.score) best = {so_far.tokens, score};
  for (std::size_t token = 1; token < alphabet && length < limit; ++token) {
    Translation longer{so_far.tokens, so_far.score + scores[token]};
    longer.tokens.push_back(std::int64_t(token));
    try_everything(state.keyed(token), longer, limit, penalty, best);
  }
}

TEST(Search, ABeamOfOneTakesTheLikeliestTokenEachTime) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    std::vector<std::int64_t> expected;
    for (Random state = Random(seed).keyed(std::uint64_t{0}); expected.size() < 6;) {
      const std::vector<float> scores = next_scores(state);
      const std::int64_t token = std::ranges::max_element(scores) - scores.begin();
      if (token == 0) break;
      state = state.keyed(std::uint64_t(expected.emplace_back(token)));
    }
    ASSERT_EQ(search_from({Random(seed)}, {6}, {})[0].tokens, expected);
  }
}

TEST(Search, AWideBeamFindsTheBestOfAll) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const double penalty = double(seed % 3) / 2;
    Translation best{{}, -1e9};
    try_everything(Random(seed).keyed(std::uint64_t{0}), {}, 4, penalty, best);
    const Translation found = search_from({Random(seed)}, {4}, {.beam = 200, .length_penalty = penalty})[0];
    ASSERT_EQ(found.tokens, best.tokens);
    ASSERT_NEAR(found.score, best.score, 1e-6);
  }
}

TEST(Search, ASentenceDoesNotDependOnItsNeighbours) {
  const std::vector<std::int64_t> limits{9, 0, 3, 12, 5};
  const std::vector<Random> sentences{Random(1), Random(2), Random(3), Random(4), Random(5)};
  const std::vector<Translation> together = search_from(sentences, limits, {.beam = 3});
  for (std::size_t i = 0; i < limits.size(); ++i) {
    EXPECT_EQ(together[i].tokens, search_from({sentences[i]}, {limits[i]}, {.beam = 3})[0].tokens);
  }
}

TEST(Negatives, AreDifferentWordsWhoseCorrectionsEstimateTheWholeSum) {
  constexpr int trials = 2000;
  double words = 0;
  double rare_words = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const Negatives drawn = draw_negatives(100, 1000, Random(7).keyed(std::uint64_t(trial)));
    ASSERT_EQ(drawn.words.size(), 100);
    ASSERT_EQ(std::ranges::adjacent_find(drawn.words, std::greater_equal()), drawn.words.end());
    ASSERT_TRUE(drawn.words.front() >= 0 && drawn.words.back() < 1000);
    for (std::size_t i = 0; i < 100; ++i) {
      words += std::exp(drawn.corrections[i]) / trials;
      rare_words += drawn.words[i] >= 500 ? std::exp(drawn.corrections[i]) / trials : 0;
    }
  }
  EXPECT_NEAR(words, 1000, 20);
  EXPECT_NEAR(rare_words, 500, 15);
}

}  // namespace
}  // namespace flowrun::models
