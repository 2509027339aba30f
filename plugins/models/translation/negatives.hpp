// The words that a sampled softmax sets against the targets.
#pragma once

#include <flowrun/random.hpp>
#include <vector>

namespace flowrun::models {

struct Negatives {
  std::vector<std::int64_t> words;  // ascending

  // Minus the logarithm of each one's chance to be drawn. With that added to their logits, the sum of their
  // exponentials estimates the sum over the whole vocabulary.
  std::vector<float> corrections;
};

// `count` different words, by Zipf's law over their numbers. That suits a vocabulary in the order of frequency, and
// only adds noise with any other.
Negatives draw_negatives(std::int64_t count, std::int64_t vocabulary, Random random);

}  // namespace flowrun::models
