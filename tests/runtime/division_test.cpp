#include "runtime/device/division.hpp"

#include "tests/support/files.hpp"

namespace flowrun::runtime {
namespace {

using test::mentions;
using ::testing::ElementsAre;

std::vector<std::string> shares(const std::vector<Offer>& offers, std::optional<int> replicas = std::nullopt) {
  std::vector<std::string> all(offers.size());
  for (std::size_t rank = 0; rank < offers.size(); ++rank) {
    for (const std::size_t index : divide_devices(offers, rank, replicas)) all[rank] += offers[rank].at(index);
  }
  return all;
}

TEST(DeviceDivision, RanksThatSeeTheSameGpusDivideThem) {
  const Offer one_host{"a", "b", "c", "d", "e"};
  const Offer another{"w", "x", "y", "z"};
  EXPECT_THAT(shares({one_host}), ElementsAre("abcde"));
  EXPECT_THAT(shares({one_host, another, one_host, another}), ElementsAre("ab", "wx", "cd", "yz"));
  EXPECT_THAT(shares({one_host, one_host}, 2), ElementsAre("a", "b"));
}

TEST(DeviceDivision, RanksThatALauncherHasBoundKeepTheirOwn) {
  EXPECT_THAT(shares({{"a"}, {"b"}, {"c"}}), ElementsAre("a", "b", "c"));
  EXPECT_THAT(shares({{}, {}}, 8), ElementsAre("", ""));
}

TEST(DeviceDivision, NoGpuIsTakenTwiceAndNoRankFallsBackToTheCpu) {
  const auto refusal = [](const std::vector<Offer>& offers, std::optional<int> replicas = std::nullopt) {
    return test::message_of([&] { shares(offers, replicas); });
  };
  EXPECT_THAT(refusal({{"a"}, {}}), mentions("rank 1 has no GPU"));
  EXPECT_THAT(refusal({{"a"}, {"a"}}), mentions("2 processes for 1 GPU"));
  EXPECT_THAT(refusal({{"a", "b"}}, 3), mentions("3 replicas", "can have 2"));
  EXPECT_THAT(refusal({{"a", "b"}, {"a"}}), mentions("ranks 0 and 1", "the same GPU"));
}

TEST(DeviceSpread, EachGpuGetsSixteenSamplesOrMore) {
  EXPECT_EQ(widest_spread({.samples = 1}).gpus, 1);
  EXPECT_EQ(widest_spread({.samples = 16}).gpus, 1);
  EXPECT_EQ(widest_spread({.samples = 47}).gpus, 2);
  EXPECT_EQ(widest_spread({.samples = 256}).gpus, 16);
  EXPECT_THAT(widest_spread({.samples = 47}).reason, mentions("47 samples", "fewer than 16"));
}

TEST(DeviceSpread, TextGoesByTokensOrSentencesWhicheverAllowsFewer) {
  EXPECT_EQ(widest_spread({.tokens = 2048, .has_sentences = true}).gpus, 1);
  EXPECT_EQ(widest_spread({.tokens = 25000, .has_sentences = true}).gpus, 12);
  EXPECT_EQ(widest_spread({.samples = 128, .has_sentences = true}).gpus, 2);
  EXPECT_THAT(widest_spread({.samples = 128, .tokens = 8192, .has_sentences = true}).reason, mentions("128 sentences"));
  EXPECT_THAT(widest_spread({.samples = 999, .tokens = 4096, .has_sentences = true}).reason, mentions("4,096 tokens"));
}

TEST(DeviceSpread, ThereAreNeverMoreGpusThanGroups) {
  EXPECT_EQ(widest_spread({.samples = 256, .group = 32}).gpus, 8);
  EXPECT_EQ(widest_spread({.samples = 80, .group = 32}).gpus, 3);
  EXPECT_EQ(widest_spread({.samples = 32, .group = 4}).gpus, 2);
  EXPECT_THAT(widest_spread({.samples = 256, .group = 32}).reason, mentions("8 groups", "group of 32"));
}

TEST(DeviceSpread, ABatchOfUnknownSizeSetsNoLimit) { EXPECT_GT(widest_spread({.group = 32}).gpus, 1024); }

}  // namespace
}  // namespace flowrun::runtime
