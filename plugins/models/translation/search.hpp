// Beam search, which with a beam of 1 is greedy. What it finds for a sentence does not depend on the others.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace flowrun::models {

struct SearchSettings {
  std::int64_t beam = 1;
  double length_penalty = 1;
  std::int64_t end = 0;
};

struct Translation {
  std::vector<std::int64_t> tokens;  // without the end
  double score = 0;                  // the logarithm of its probability, over its length to the power of the penalty
};

// For each hypothesis, its `width` likeliest tokens and the logarithms of their probabilities.
struct Continuations {
  std::int64_t width = 0;
  std::vector<std::int64_t> tokens;
  std::vector<float> scores;
};

// Hypothesis i continues number `parents[i]` of the call before, or at first that sentence, with `tokens[i]`.
using Advance = std::function<Continuations(const std::vector<std::int64_t>& parents,
                                            const std::vector<std::int64_t>& tokens, std::int64_t width)>;

// A sentence's translation is cut off after its limit of tokens.
std::vector<Translation> search(std::span<const std::int64_t> limits, const SearchSettings& settings,
                                const Advance& advance);

}  // namespace flowrun::models
