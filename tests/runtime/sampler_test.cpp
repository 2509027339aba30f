#include "runtime/sampler/sampler.hpp"

#include <map>
#include <set>

#include "runtime/sampler/permutation.hpp"
#include "runtime/setup/balance.hpp"
#include "tests/support/files.hpp"

namespace flowrun::runtime {
namespace {

struct PartDraw : Draw {
  int part = 0;
};

std::vector<PartDraw> slice_of(const Sampler& sampler, Position position, int replica, int replicas, int parts = 1) {
  std::vector<PartDraw> draws;
  for (int part = 0; const auto [begin, end] : sampler.places(position, replica, replicas, {parts})) {
    for (std::int64_t place = begin; place < end; ++place) draws.push_back({sampler.draw(position.epoch, place), part});
    ++part;
  }
  return draws;
}

using ::testing::ElementsAre;

using Pick = std::pair<std::size_t, std::int64_t>;

std::vector<Pick> epoch_of(const Sampler& sampler, std::int64_t epoch, int replicas = 1) {
  std::vector<Pick> picks;
  for (Position position{epoch, 0}; position.epoch == epoch; position = sampler.after(position)) {
    for (int replica = 0; replica < replicas; ++replica) {
      for (const Draw& draw : slice_of(sampler, position, replica, replicas)) {
        EXPECT_EQ(draw.position, std::ssize(picks));
        picks.emplace_back(draw.reader, draw.index);
      }
    }
  }
  return picks;
}

Mixture in_blocks(std::size_t reader, std::int64_t blocks, std::int64_t at_once, Random& random) {
  BlockLayout layout{{}, at_once};
  for (std::int64_t end = 0; std::ssize(layout.ends) < blocks;) layout.ends.push_back(end += random.integer(1, 12));
  return {.reader = reader, .count = layout.ends.back(), .blocks = std::make_shared<const BlockLayout>(layout)};
}

TEST(Sampler, AShuffleByBlocksMissesNothingAndNeedsEachBlockInOneWindow) {
  Random random(2);
  for (int trial = 0; trial < 100; ++trial) {
    const std::int64_t at_once = random.integer(1, 9);
    const Mixture blocked = in_blocks(1, random.integer(1, 40), at_once, random);
    const Sampler sampler(Mixture::of({{0, random.integer(1, 50)}, blocked}), true, Random(random.bits()), 7);
    const std::vector<Pick> picks = epoch_of(sampler, trial);
    EXPECT_EQ(std::ssize(std::set(picks.begin(), picks.end())), sampler.samples_per_epoch());
    EXPECT_EQ(epoch_of(sampler, trial, 3), picks);

    std::map<std::int64_t, std::set<std::int64_t>> blocks;  // by window
    for (std::int64_t place = 0; place < sampler.samples_per_epoch(); ++place) {
      const Draw draw = sampler.draw(trial, place);
      if (draw.reader == 0) continue;
      EXPECT_EQ(std::ranges::upper_bound(blocked.blocks->ends, draw.index) - blocked.blocks->ends.begin(), draw.block);
      blocks[draw.window].insert(draw.block);
      EXPECT_EQ(blocks.rbegin()->first, draw.window);
    }
    std::size_t needed = 0;
    for (const auto& [window, own] : blocks) {
      EXPECT_THAT(sampler.block_orders().at(1)->blocks_of(window), ::testing::UnorderedElementsAreArray(own));
      EXPECT_LE(std::ssize(own), at_once);
      needed += own.size();
    }
    EXPECT_EQ(needed, blocked.blocks->ends.size());
  }
}

TEST(Sampler, ARunStartsOnAFewBlocksOfItsFirstWindow) {
  Random random(4);
  const auto blocks_in_first_draws = [&](std::int64_t blocks, std::int64_t epoch) {
    const Sampler sampler(in_blocks(0, blocks, 256, random), true, Random(random.bits()), 8);
    const std::vector<Pick> picks = epoch_of(sampler, epoch);
    EXPECT_EQ(std::ssize(std::set(picks.begin(), picks.end())), sampler.samples_per_epoch());
    std::set<std::int64_t> needed;
    for (std::int64_t place = 0; place < 64; ++place) needed.insert(sampler.draw(epoch, place).block);
    return needed.size();
  };
  EXPECT_THAT(blocks_in_first_draws(512, 0), ::testing::AllOf(::testing::Gt(10), ::testing::Le(16)));
  EXPECT_GT(blocks_in_first_draws(512, 1), 40);
  EXPECT_GT(blocks_in_first_draws(256, 0), 40);  // a window that holds all the data is a full shuffle
}

TEST(Sampler, UnderBlocksReadersKeepTheirSharesAndPartnersStayInTheWindow) {
  Random random(3);
  const Mixture blocked = in_blocks(0, 30, 5, random);
  const Sampler mixed(Mixture::of({blocked, {1, 400 - blocked.count}}, {1, 3}), true, Random(1), 8);
  for (std::int64_t batch = 0; batch < 50; ++batch) {
    EXPECT_EQ(std::ranges::count(slice_of(mixed, {2, batch}, 0, 1), 0U, &Draw::reader), 2);
  }
  const Sampler alone(blocked, true, Random(1), 4);
  std::set<std::int64_t> partners;
  for (int i = 0; i < 200; ++i) {
    const Draw partner = alone.draw_partner({0, 0}, random);
    EXPECT_EQ(partner.window, 0);
    partners.insert(partner.index);
  }
  EXPECT_GT(partners.size(), 10);
}

TEST(Sampler, BlocksChangeNoOrderUnlessTheyHaveAWindow) {
  Random random(4);
  const Mixture blocked = in_blocks(0, 50, 0, random);
  for (const bool shuffle : {false, true}) {
    EXPECT_EQ(epoch_of(Sampler(blocked, shuffle, Random(1), 8), 1),
              epoch_of(Sampler({0, blocked.count}, shuffle, Random(1), 8), 1));
  }
}

TEST(Sampler, EachEpochHoldsEverySampleOnceWhateverTheReplicas) {
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const std::int64_t first = random.integer(1, 300);
    const std::int64_t second = random.integer(1, 30);
    const Sampler sampler(Mixture::of({{0, first}, {1, second}}), true, Random(random.bits()), random.integer(1, 40));
    std::vector<Pick> picks = epoch_of(sampler, trial);
    ASSERT_EQ(epoch_of(sampler, trial, random.integer(2, 9)), picks);
    std::vector<Pick> all;
    for (std::int64_t i = 0; i < first + second; ++i) all.emplace_back(i < first ? 0 : 1, i < first ? i : i - first);
    std::ranges::sort(picks);
    ASSERT_EQ(picks, all);
  }
}

TEST(Sampler, CutsFallBetweenGroupsAndLeaveNoReplicaIdleThatCouldHaveOne) {
  Random random(2);
  for (int trial = 0; trial < 300; ++trial) {
    const std::int64_t size = random.integer(1, 99);
    const int replicas = random.integer(1, 9);
    const Cuts cuts{random.integer(1, 4), random.integer(2, 9)};
    const bool in_pairs = random.chance(0.5);
    const Sampler sampler(Mixture::of({{0, 1000}}), true, Random(1), size, in_pairs);
    const std::int64_t unit = in_pairs && cuts.group % 2 == 1 ? 2 * cuts.group : cuts.group;
    std::int64_t next = 0;
    for (int replica = 0; replica < replicas; ++replica) {
      const std::int64_t first = next;
      for (const Stretch& part : sampler.places({0, 1}, replica, replicas, cuts)) {
        ASSERT_EQ(part.begin, size + next);
        next = part.end - size;
        ASSERT_TRUE(next % unit == 0 || next == size);
      }
      ASSERT_EQ(next > first, replica * unit < size);
    }
    ASSERT_EQ(next, size);
  }
}

using Lengths = std::vector<std::vector<std::int32_t>>;  // by reader

Sampler bucketed(const Lengths& lengths, const BatchLimits& limits, std::uint64_t seed) {
  std::vector<Mixture> readers;
  std::vector<LengthIndex> indexes;
  for (const std::vector<std::int32_t>& own : lengths) {
    readers.push_back({readers.size(), std::ssize(own)});
    indexes.emplace_back(std::ssize(own), [own](std::int64_t first, std::span<std::int32_t> target) {
      std::copy_n(own.begin() + first, target.size(), target.begin());
    });
  }
  return {LengthOrder(Mixture::of(readers), indexes, limits), true, Random(seed)};
}

TEST(Sampler, BucketedBatchesHoldEverySampleOnceKeepTheirLimitsAndAreSplitByWork) {
  Random random(2);
  for (int trial = 0; trial < 60; ++trial) {
    Lengths lengths{std::vector<std::int32_t>(random.integer<std::size_t>(1, 700)), {7, 1, 90}};
    for (std::int32_t& length : lengths[0]) length = std::int32_t(random.log_uniform({1, 60}));
    const BatchLimits limits{random.integer(1, 50), random.integer(40, 400)};
    const Sampler sampler = bucketed(lengths, limits, random.bits());
    std::set<Pick> seen;
    for (Position position{trial, 0}; position.epoch == trial; position = sampler.after(position)) {
      ASSERT_EQ(sampler.after_consuming(trial, sampler.consumed_by(position)), sampler.after(position));
      const std::vector<PartDraw> whole = slice_of(sampler, position, 0, 1);
      std::int64_t longest = 0;
      std::int64_t work = 0;
      for (const Draw& draw : whole) {
        ASSERT_TRUE(seen.emplace(draw.reader, draw.index).second);
        const std::int64_t length = lengths.at(draw.reader).at(std::size_t(draw.index));
        longest = std::max(longest, length);
        work += length;
      }
      ASSERT_LE(std::ssize(whole), limits.samples);
      ASSERT_TRUE(whole.size() == 1 || longest * std::ssize(whole) <= limits.tokens);
      const int replicas = random.integer(2, 5);
      auto next = whole.begin();
      for (int replica = 0; replica < replicas; ++replica) {
        std::int64_t share = 0;
        for (const Draw& draw : slice_of(sampler, position, replica, replicas)) {
          ASSERT_EQ(Pick(draw.reader, draw.index), Pick(next->reader, next->index));
          share += lengths[draw.reader][std::size_t(next++->index)];
        }
        ASSERT_LE(std::abs(share * replicas - work), longest * replicas);
      }
      ASSERT_EQ(next, whole.end());
    }
    ASSERT_EQ(seen.size(), lengths[0].size() + 3);
  }
}

TEST(Sampler, BucketedBatchesNeedLittlePaddingAndChangeTheirMembersEveryEpoch) {
  Random random(3);
  Lengths lengths{std::vector<std::int32_t>(5000)};
  for (std::int32_t& length : lengths[0]) length = random.integer(5, 30);
  const Sampler sampler = bucketed(lengths, {32}, 1);
  std::set<std::set<std::int64_t>> batches;
  for (Position position; position.epoch < 2; position = sampler.after(position)) {
    std::set<std::int64_t> members;
    std::set<std::int32_t> found;
    for (const Draw& draw : slice_of(sampler, position, 0, 1)) {
      members.insert(draw.index);
      found.insert(lengths[0][std::size_t(draw.index)]);
    }
    EXPECT_LE(*found.rbegin() - *found.begin(), 1);
    EXPECT_TRUE(batches.insert(members).second);
  }
}

TEST(Sampler, OrderDependsOnSeedAndEpochOnlyWhenShuffled) {
  const auto order = [](bool shuffle, std::uint64_t seed, std::int64_t epoch) {
    return epoch_of(Sampler({0, 50}, shuffle, Random(seed), 8), epoch);
  };
  EXPECT_NE(order(true, 1, 0), order(true, 1, 1));
  EXPECT_NE(order(true, 1, 0), order(true, 2, 0));
  EXPECT_EQ(order(false, 1, 0), order(false, 2, 1));
  EXPECT_TRUE(std::ranges::is_sorted(order(false, 1, 0)));
}

TEST(Sampler, AnEpochEndsWithAShortBatchThatMayLeaveAReplicaEmpty) {
  const Sampler sampler({0, 10}, false, Random(0), 8);
  const auto sizes = [&](std::int64_t batch) {
    return std::array{slice_of(sampler, {0, batch}, 0, 3).size(), slice_of(sampler, {0, batch}, 1, 3).size(),
                      slice_of(sampler, {0, batch}, 2, 3).size()};
  };
  EXPECT_THAT(sizes(0), ElementsAre(3, 3, 2));
  EXPECT_THAT(sizes(1), ElementsAre(1, 1, 0));
  EXPECT_EQ(sampler.after({0, 1}), (Position{1, 0}));
}

TEST(Sampler, SharesRepeatASmallReaderAndCarryALargeOneOn) {
  const Sampler sampler(Mixture::of({{0, 75}, {1, 25}}, {1, 3}), true, Random(5), 16);
  std::map<Pick, int> counts;
  for (std::int64_t epoch = 0; epoch < 3; ++epoch) {
    const std::vector<Pick> picks = epoch_of(sampler, epoch);
    EXPECT_EQ(std::ranges::count(picks, 0, &Pick::first), 25);
    for (const Pick& pick : picks) ++counts[pick];
  }
  EXPECT_EQ(counts.size(), 100);
  for (const auto& [pick, count] : counts) EXPECT_EQ(count, pick.first == 0 ? 1 : 9);
}

TEST(Sampler, ThePartsOfABatchDoNotDependOnTheReplicas) {
  const Sampler sampler({.count = 11}, false, Random(1), 11);
  for (const int replicas : {1, 2, 5}) {
    std::vector<int> parts(11, -1);
    for (int replica = 0; replica < replicas; ++replica) {
      for (const PartDraw& draw : slice_of(sampler, {}, replica, replicas, 3)) {
        parts[std::size_t(draw.index)] = draw.part;
      }
    }
    EXPECT_THAT(parts, ElementsAre(0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2));
  }
}

TEST(Sampler, WithMoreClassesThanSamplesBalanceStillDrawsEveryClass) {
  ClassGroups groups{.by_label = {{0, {0}}, {1, {0}}, {2, {0}}, {3, {0}}, {4, {0, 1}}, {5, {2}}}, .unlabelled = {3}};
  const Sampler sampler(balanced(0, std::move(groups), 4, 1), true, Random(1), 2);
  const std::vector<Pick> picks = epoch_of(sampler, 0);
  EXPECT_EQ(picks.size(), 7);
  EXPECT_EQ(std::ranges::count(picks, Pick{0, 2}), 1);
  EXPECT_EQ(std::ranges::count(picks, Pick{0, 3}), 1);
}

TEST(Permutation, EveryOrderOfAFewSamplesIsEquallyLikely) {
  std::map<std::array<std::int64_t, 4>, int> orders;
  for (std::uint64_t seed = 0; seed < 24000; ++seed) {
    const Random key = Random(0).keyed(seed);
    ++orders[{permute(0, 4, key), permute(1, 4, key), permute(2, 4, key), permute(3, 4, key)}];
  }
  ASSERT_EQ(orders.size(), 24);
  for (const auto& [order, count] : orders) EXPECT_NEAR(count, 1000, 130);  // four deviations
}

}  // namespace
}  // namespace flowrun::runtime
