// Which samples make each batch, and each replica's slice of it. It is a pure function of the seed and the readers'
// counts and lengths, so shuffling, merging, splitting and resuming hold no state.
#pragma once

#include <memory>

#include "runtime/sampler/block_order.hpp"
#include "runtime/sampler/length_order.hpp"
#include "runtime/sampler/mixture.hpp"

namespace flowrun::runtime {

struct Position {
  std::int64_t epoch = 0;
  std::int64_t batch = 0;

  bool operator==(const Position&) const = default;
};

// How a trainer wants its batches divided, beyond a slice for each replica.
struct Cuts {
  int parts = 1;  // that are computed one after another
  int group = 1;  // neighbours that stay together
};

class Sampler {
 public:
  Sampler() = default;
  Sampler(Mixture mixture, bool shuffle, const Random& key, std::int64_t batch_size, bool in_pairs = false,
          std::int64_t repeats = 1);

  // Batches of samples of about one length. The shuffle changes their members and their order in every epoch.
  Sampler(LengthOrder order, bool shuffle, const Random& key, bool in_pairs = false);

  bool is_bucketed() const { return by_length_ != nullptr; }
  std::int64_t samples_per_epoch() const { return by_length_ ? by_length_->samples() : mixture_.count; }
  std::int64_t batches_per_epoch() const;

  // The mean, if they are bucketed.
  std::int64_t batch_size() const { return batch_size_; }
  std::int64_t size_of(Position position) const;

  Position after(Position position) const;

  // How far into its epoch the end of that batch is, in samples, which still means something under another batch size.
  // Bucketed batches count as equal.
  std::int64_t consumed_by(Position position) const;
  Position after_consuming(std::int64_t epoch, std::int64_t samples) const;

  // The batch is cut into parts, and each of those among the replicas, so that a part does not depend on their number.
  // Nothing depends on the parts if there are groups, so then each replica's share is cut into parts, and none idles.
  // All cuts are as even as can be: by the sum of the lengths in a bucketed batch, and otherwise by count, with one
  // more sample, pair or group for the first pieces. A piece may be empty.
  std::vector<Stretch> places(Position position, int replica, int replicas, Cuts cuts = {}) const;

  // The sample at that place of an epoch.
  Draw draw(std::int64_t epoch, std::int64_t place) const;

  // Any of an epoch's samples, each as likely as its share. Its position is negative, and as good as unique.
  // Under a shuffle by blocks, it is one of the windows that the batch has.
  Draw draw_partner(Position position, Random& random) const;

  // By reader, for those whose blocks are read one window after another.
  using BlockOrders = std::map<std::size_t, std::shared_ptr<const BlockOrder>>;
  const BlockOrders& block_orders() const { return block_orders_; }

  Stretch places_of(Position position) const;

  // With repeats, a batch is made of runs of this many places that repeat one sample, or one pair. Otherwise it is 1.
  std::int64_t run_length() const { return repeats_ > 1 ? unit_ * repeats_ : 1; }

 private:
  void order_blocks(const Mixture& part);
  Draw locate(std::int64_t pass, std::int64_t place) const;
  Draw locate_by_blocks(std::int64_t pass, std::int64_t place) const;
  std::int64_t distinct_in(std::int64_t places) const;
  Stretch piece(Stretch whole, std::int64_t number, std::int64_t pieces, std::int64_t together) const;

  Mixture mixture_;
  std::shared_ptr<const LengthOrder> by_length_;  // in its place
  BlockOrders block_orders_;
  bool shuffle_ = false;
  Random key_{0};
  Random order_key_ = key_.keyed("order");
  std::int64_t batch_size_ = 1;
  std::int64_t unit_ = 1;  // neighbours that no cut parts
  std::int64_t repeats_ = 1;
};

}  // namespace flowrun::runtime
