// The expected values are sacreBLEU's.
#include "plugins/tasks/translation/bleu.hpp"

#include "tests/support/files.hpp"

namespace flowrun::text {
namespace {

using Hypotheses = std::vector<std::pair<std::string, std::string>>;

double bleu_of(const Hypotheses& pairs, bool tokenizes) {
  Bleu bleu;
  for (const auto& [found, wanted] : pairs) {
    tokenizes ? bleu.add(tokenize_13a(found), tokenize_13a(wanted)) : bleu.add(found, wanted);
  }
  return bleu.score();
}

TEST(Bleu, IsSacreBleusOnRawAndOnTokenizedText) {
  const Hypotheses pairs{
      {"The boat, built in 1990-91, costs $3,500.50 (or so).", "The boat (built in 1990-1991) costs $3,500.50, or so."},
      {"He said &quot;no&quot; to the the the goat.", "He said \"no\" to the old goat."},
      {"It's a well-known\u00A0fact...", "it's a well-known fact ..."},
      {"", "Nothing was found."}};
  EXPECT_NEAR(bleu_of(pairs, true), 47.6510366, 1e-6);
  EXPECT_NEAR(bleu_of(pairs, false), 7.4692100, 1e-6);
}

TEST(Bleu, SmoothsOrdersWithoutAMatchAndIsZeroWithoutAny) {
  EXPECT_NEAR(bleu_of({{"a b x c y", "a b c d"}}, false), 23.6435402, 1e-6);
  EXPECT_EQ(bleu_of({{"v w x y z", "a b c d"}}, false), 0);
  EXPECT_EQ(bleu_of({{"a b c", "a b c"}}, false), 0);
  EXPECT_DOUBLE_EQ(bleu_of({{"a b c d", "a b c d"}}, false), 100);
}

TEST(WordErrorRate, CountsTheFewestEditsOverTheReferencesWords) {
  EXPECT_EQ(word_error_rate("k i t t e n", "s i t t i n g"), 3.0 / 7);
  EXPECT_EQ(word_error_rate("a a a a a", "a"), 4);
  EXPECT_EQ(word_error_rate("", "a b"), 1);
  EXPECT_EQ(word_error_rate("", ""), 0);
}

}  // namespace
}  // namespace flowrun::text
