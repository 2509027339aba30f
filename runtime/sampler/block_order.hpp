// The order for a reader whose samples lie in blocks: the blocks are shuffled and cut into windows, and then the
// samples of each window. So a pass needs each block for one short time.
#pragma once

#include <map>
#include <memory>
#include <shared_mutex>

#include "runtime/sampler/mixture.hpp"

namespace flowrun::runtime {

// Any thread may call it. Windows are numbered on through the passes.
class BlockOrder {
 public:
  // Without `shuffle` the samples keep their order, and the windows only say how far to fetch ahead.
  BlockOrder(const Mixture& reader, bool shuffle, const Random& key);

  Draw draw(std::int64_t pass, std::int64_t place) const;
  Draw draw_from(std::int64_t window, Random& random) const;
  std::vector<std::int64_t> blocks_of(std::int64_t window) const;

 private:
  struct Pass {
    std::vector<std::int64_t> blocks;
    std::vector<std::int64_t> starts;  // the place of each, and then the count
  };

  std::shared_ptr<const Pass> pass_of(std::int64_t number) const;
  std::size_t first_of(std::int64_t window) const;  // of a pass, in its blocks
  Draw at(const Pass& pass, std::int64_t place, std::int64_t window) const;

  std::size_t reader_;
  std::shared_ptr<const BlockLayout> layout_;
  bool shuffle_;
  Random key_;
  std::int64_t windows_;  // of a pass
  mutable std::shared_mutex mutex_;
  mutable std::map<std::int64_t, std::shared_ptr<const Pass>> passes_;  // a few recent ones
};

}  // namespace flowrun::runtime
