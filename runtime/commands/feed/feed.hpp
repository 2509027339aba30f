// One chain's batches, for a training loop that is not flowrun's. One thread uses it at a time.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/commands/feed/byte_images.hpp"
#include "runtime/pipeline/pipeline.hpp"
#include "runtime/setup/assembly.hpp"

namespace flowrun::runtime {

struct FeedOptions {
  std::string graph;
  std::string chain;
  std::vector<std::string> sets;  // PATH=VALUE
  int rank = 0;
  int ranks = 1;
  int on_host = 1;               // ranks, with this one
  int on_same_cores = 1;         // likewise
  std::optional<bool> training;  // by default, whether it is the graph's main chain
  bool levels = false;           // images as uint8, where the loop can make the floats from that
};

class Feed {
 public:
  explicit Feed(const FeedOptions& options);

  // One of the same graph with that state's defaults, or null if this one's are the same.
  std::unique_ptr<Feed> with_defaults_of(const Value& state) const;

  Value classes() const { return path_.stream[&contract::Stream::classes]; }
  Value fields() const { return Value::list(path_.stream[&contract::Stream::fields].keys()); }
  Value findings() { return assembly_.findings().list(); }

  // The fields that hold levels in place of floats, as ByteImages describes them.
  Value levels() const { return images_.descriptions(); }

  // Of the next batch that the loop gets.
  std::int64_t epoch() const { return given_.position.epoch; }
  void set_epoch(std::int64_t epoch);

  // This rank's batches in the present epoch, if no sample is skipped.
  std::int64_t length() const;

  // Gives up the rest of an epoch that has been begun, unless that has just been restored.
  void begin_epoch();

  // Whether `peek` has yet to reach the end of that epoch.
  bool has_more(std::int64_t epoch) const { return position_.epoch == epoch; }

  // The next batch. Nothing if the slice is empty, or if it needs longer: ask again while there is more.
  std::optional<Record> peek(Clock::duration patience);

  // Has `peek` go on to the batch after that one.
  void advance();

  // Counts the oldest batch that `advance` has passed as given. Until then it is still the next, also for `state`.
  // If there is none, this counts the empty slices since the last.
  void count_as_given();

  // How many samples this rank has had in place of an empty slice.
  std::int64_t repeated() const { return given_.repeated; }

  // The same in every rank. If `strict`, a state of another graph or other data is refused.
  Value state() const;
  void restore(const Value& state, bool strict);

 private:
  using Place = std::pair<Position, int>;  // with a rank

  struct Progress {
    Position position;
    std::int64_t repeated = 0;
  };

  Feed(const FeedOptions& options, Document document);

  Value identity() const;
  Place wanted() const;
  std::optional<Record> fetch(const Place& place, Clock::duration patience);
  void move_to(Position position);
  void look_at(Position position);
  void count_repetition(const Record& slice);

  FeedOptions options_;
  Graph graph_;
  Assembly assembly_;
  ByteImages images_;
  const DataPath& path_;
  Budget budget_;
  bool pads_;
  Engine engine_;
  Pipeline pipeline_;

  Progress given_;
  std::deque<Progress> passed_;  // after each batch that is on its way to the loop
  Position position_;            // of `peek`
  bool resumes_ = false;
  std::int64_t empty_slices_ = 0;  // met in the search for this batch
  std::optional<Place> upcoming_;  // what the pipeline gives next
  std::optional<Record> ready_;
  std::int64_t repeated_ = 0;
  bool has_told_losses_ = false;
};

}  // namespace flowrun::runtime
