// Corpus BLEU against one reference, as sacreBLEU 2 computes it by default: cased, up to 4-grams, smoothed by halving.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace flowrun::text {

// sacreBLEU's default tokenizer, after the mteval-v13a script. It only adds spaces, and undoes four XML entities.
std::string tokenize_13a(std::string_view line);

// The fewest words to insert, delete or replace, over the reference's words. Both are split as for Bleu::add.
double word_error_rate(std::string_view hypothesis, std::string_view reference);

class Bleu {
 public:
  // Both are split at white space as they are.
  void add(std::string_view hypothesis, std::string_view reference);

  // From 0 to 100.
  double score() const;

 private:
  static constexpr std::size_t orders = 4;

  std::array<std::int64_t, orders> matched_{};
  std::array<std::int64_t, orders> total_{};
  std::int64_t reference_length_ = 0;
};

}  // namespace flowrun::text
