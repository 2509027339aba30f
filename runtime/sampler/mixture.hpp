// Which reader's sample stands at each place of an epoch, before the shuffle.
#pragma once

#include <cstddef>
#include <cstdint>
#include <flowrun/random.hpp>
#include <memory>
#include <vector>

namespace flowrun::runtime {

struct Draw {
  std::size_t reader = 0;
  std::int64_t index = 0;     // in that reader
  std::int64_t position = 0;  // in the epoch
  std::int64_t block = -1;    // both of a BlockOrder, if one has drawn it
  std::int64_t window = -1;
};

// Of a reader with the ability "blocks".
struct BlockLayout {
  std::vector<std::int64_t> ends;
  std::int64_t at_once = 0;  // 0 if a shuffle pays no heed to them

  std::int64_t begin_of(std::int64_t block) const { return block > 0 ? ends[std::size_t(block - 1)] : 0; }
};

// One reader, or several mixtures one after the other. An epoch is as long as all the readers together. With shares,
// each part fills its share of that: a small one repeats, and a large one goes on in the next epoch.
struct Mixture {
  std::size_t reader = 0;
  std::int64_t count = 0;
  std::vector<Mixture> parts;
  std::vector<std::int64_t> quotas;           // per part, if there are shares
  std::vector<std::int64_t> ends;             // of each part within a pass
  std::vector<std::int64_t> members;          // of a reader, if not all its samples
  std::shared_ptr<const BlockLayout> blocks;  // of a reader, if it has them

  static Mixture of(std::vector<Mixture> parts, const std::vector<double>& shares = {});
  static Mixture with_quotas(std::vector<Mixture> parts, std::vector<std::int64_t> quotas);

  // Sample `index` of the pass number `pass`.
  Draw locate(std::int64_t pass, std::int64_t index, const Random& key) const;

  // If the parts take turns evenly, each in an order of its own: whose turn it is, and which of that one's.
  struct Turn {
    const Mixture* part;  // which has none itself
    std::int64_t pass;
    std::int64_t place;
    Random key;
  };
  Turn turn(std::int64_t pass, std::int64_t place, const Random& key) const;

  bool operator==(const Mixture&) const = default;
};

// Whole numbers in proportion to the shares, with a sum of `count`.
std::vector<std::int64_t> apportion(std::int64_t count, const std::vector<double>& shares);

}  // namespace flowrun::runtime
