// How many devices a run takes, and which process takes which.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace flowrun::runtime {

// The devices that one process may use, each by a name that no other device anywhere has.
using Offer = std::vector<std::string>;

// The share of `process`, as places in its offer; none if no process has a device. Processes with the same offer divide
// it, so it does not matter whether a launcher has already given each its own. All get equally many: as many as
// `replicas` in all calls for, or else as many as they can.
std::vector<std::size_t> divide_devices(std::span<const Offer> offers, std::size_t process,
                                        std::optional<int> replicas);

// A batch over all replicas, as far as the graph tells before any data is read.
struct BatchShape {
  std::optional<std::int64_t> samples;
  std::optional<std::int64_t> tokens;
  bool has_sentences = false;  // as its samples
  std::int64_t group = 1;      // samples that must stay on one device
};

struct Spread {
  std::size_t gpus = std::numeric_limits<std::size_t>::max();
  std::string reason;  // why no more
};

// The most GPUs that still get a share of the batch that is worth a step. At least 1.
Spread widest_spread(const BatchShape& batch);

}  // namespace flowrun::runtime
