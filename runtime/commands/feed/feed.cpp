#include "runtime/commands/feed/feed.hpp"

#include <flowrun/contracts/batch.hpp>
#include <limits>
#include <thread>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/worker_time.hpp"
#include "runtime/graph/defaults.hpp"
#include "runtime/graph/override.hpp"
#include "runtime/plugin/remote/remote_storage.hpp"
#include "runtime/setup/batch_stages.hpp"
#include "runtime/setup/identity.hpp"
#include "runtime/setup/node_table.hpp"

namespace flowrun::runtime {
namespace {

constexpr int feed_state_format = 2;

// Devices, replicas and the length of the run are the loop's business.
Document document_for(const FeedOptions& options) {
  Document document = Document::load(options.graph);
  for (const std::string& assignment : options.sets) apply_assignment(document, assignment, "set " + assignment);
  for (const char* key : {"replicas", "steps", "epochs"}) document.run.erase(key);
  document.run.put(Setting::of("cpu", document.origin, "devices"));
  expire_remote_listings();
  return document;
}

Budget as_one_of(Budget budget, const FeedOptions& options) {
  budget.replicas = budget.processes = options.ranks;
  budget.process = options.rank;
  return budget;
}

}  // namespace

Feed::Feed(const FeedOptions& options) : Feed(options, document_for(options)) {}

Feed::Feed(const FeedOptions& options, Document document)
    : options_(options),
      graph_(std::move(document), true,
             {.on_host = options.on_host, .on_same_cores = options.on_same_cores, .is_guest = true}),
      assembly_(graph_, graph_.batchers_up_to(options.chain)),
      images_(assembly_, assembly_.paths().back(), options.levels),
      path_(images_.path()),
      budget_(as_one_of(graph_.budget(), options)),
      pads_(options.ranks > 1 && options.training.value_or(!graph_.is_evaluated(path_.batcher()))),
      engine_(budget_.threads),
      pipeline_(engine_, path_, budget_) {
  const GraphNode& batcher = path_.batcher();
  if (path_.stream[&contract::Stream::fields].contains("keys")) {
    refuse(batcher.origin, batcher.id + " gets a field \"keys\", which is the name of the samples' keys",
           "rename it with a `select` stage");
  }
  if (pads_ && !path_.sampler.is_bucketed() && path_.sampler.batch_size() < options.ranks) {
    refuse(
        batcher.origin,
        formatted("{} has a size of {}, which {} ranks share", batcher.id, path_.sampler.batch_size(), options.ranks),
        "raise it: a batch's size is over all ranks");
  }
  if (options.rank == 0) tell_that_slices_matter(path_, options.ranks, "rank");
  options.rank == 0 ? assembly_.findings().tell() : assembly_.findings().take_as_told();
}

// The pipeline waits for all calls to its stages, and a Python stage's worker may be stuck in one.
Feed::~Feed() {
  constexpr double patience = 0.2;  // in seconds, after which a stage in Python counts as stuck
  pipeline_.close();
  for (const Clock::time_point began = Clock::now(); WorkerTime::calls > 0;) {
    if (seconds_since(began) > patience) {
      graph_.catalog().stop_workers();
      break;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::unique_ptr<Feed> Feed::with_defaults_of(const Value& state) const {
  Document document = graph_.document();
  document.defaults = state["format"] == Value(1) ? defaults_of_format_1() : state["defaults"];
  if (!disagree(document.defaults, stage_defaults(graph_))) return nullptr;
  return std::unique_ptr<Feed>(new Feed(options_, std::move(document)));
}

void Feed::look_at(Position position) {
  position_ = position;
  ready_.reset();
  empty_slices_ = 0;
}

void Feed::move_to(Position position) {
  look_at(position);
  given_.position = position;
  passed_.clear();
  repeated_ = given_.repeated;
  resumes_ = false;
}

void Feed::set_epoch(std::int64_t epoch) {
  if (epoch < 0) throw Refusal(formatted("there is no epoch {}\n  they count from 0", epoch));
  if (!resumes_ || epoch != given_.position.epoch) move_to({epoch, 0});
}

void Feed::begin_epoch() {
  const Position next = given_.position;
  if (!resumes_ && next.batch > 0) {
    move_to({next.epoch + 1, 0});
  } else if (position_ != next) {
    const bool resumes = resumes_;
    move_to(next);
    resumes_ = resumes;
  }
}

std::int64_t Feed::length() const {
  const Sampler& sampler = path_.sampler;
  if (pads_ || budget_.replicas == 1) return sampler.batches_per_epoch();
  std::int64_t count = 0;
  for (std::int64_t batch = 0; batch < sampler.batches_per_epoch(); ++batch) {
    const Stretch own = sampler.places({epoch(), batch}, budget_.process, budget_.replicas)[0];
    count += own.end > own.begin ? 1 : 0;
  }
  return count;
}

// This rank's slice. In place of an empty one, those of the ranks after it, and then of the batches after it.
Feed::Place Feed::wanted() const {
  Position position = position_;
  for (std::int64_t i = 0; i < empty_slices_ / budget_.replicas; ++i) position = path_.sampler.after(position);
  return {position, int((budget_.process + empty_slices_) % budget_.replicas)};
}

std::optional<Record> Feed::fetch(const Place& place, Clock::duration patience) {
  const auto& [position, rank] = place;
  const bool goes_on = empty_slices_ == 0;
  if (upcoming_ != place) {
    upcoming_.reset();
    while (pipeline_.wind_down()) {
      if (!pipeline_.is_ready_within(0, patience)) return std::nullopt;
      pipeline_.take(0);
    }
    pipeline_.start(position, goes_on ? std::numeric_limits<std::int64_t>::max() : 1, rank);
    upcoming_ = place;
  }
  if (!pipeline_.is_ready_within(0, patience)) return std::nullopt;
  Record slice = pipeline_.take(0).batch;
  upcoming_ = goes_on ? std::optional(Place{path_.sampler.after(position), rank}) : std::nullopt;
  return slice;
}

void Feed::count_repetition(const Record& slice) {
  if (repeated_ == 0) {
    warn(formatted("rank {} has no sample in batch {} of epoch {}, so it repeats another's; `repeated` counts those",
                   budget_.process, position_.batch, position_.epoch));
  }
  repeated_ += std::ssize(slice.attributes[&contract::Batch::keys].items());
}

std::optional<Record> Feed::peek(Clock::duration patience) {
  if (empty_slices_ > path_.sampler.batches_per_epoch() * budget_.replicas) {
    refuse(path_.batcher().origin, "no sample of a whole epoch reaches " + path_.batcher().id,
           "`flowrun check` shows where they are lost");
  }
  if (!ready_) ready_ = fetch(wanted(), patience);
  if (!ready_ || !ready_->fields().empty()) return ready_;
  ready_.reset();
  if (pads_) {
    ++empty_slices_;
  } else {
    look_at(path_.sampler.after(position_));
  }
  return std::nullopt;
}

void Feed::advance() {
  if (ready_ && empty_slices_ > 0) count_repetition(*ready_);
  look_at(path_.sampler.after(position_));
  passed_.push_back({position_, repeated_});
}

void Feed::count_as_given() {
  given_ = passed_.empty() ? Progress{position_, repeated_} : passed_.front();
  if (!passed_.empty()) passed_.pop_front();
  resumes_ = false;
  if (given_.position.batch == 0 && !std::exchange(has_told_losses_, true)) tell_losses(assembly_);
}

Value Feed::identity() const {
  Value table = identity_of(assembly_, {});
  table.entry("chain") = path_.batcher().chain;
  return table;
}

Value Feed::state() const {
  const Position next = given_.position;
  const std::int64_t consumed = next.batch > 0 ? path_.sampler.consumed_by({next.epoch, next.batch - 1}) : 0;
  return Value::table({{"format", feed_state_format},
                       {"epoch", next.epoch},
                       {"position", consumed},
                       {"stages", assembly_.save_states()},
                       {"identity", identity()},
                       {"defaults", stage_defaults(graph_)}});
}

void Feed::restore(const Value& state, bool strict) {
  for (const char* key : {"format", "epoch", "position"}) {
    if (state[key].type() == Value::Type::integer && state[key].integer() >= 0) continue;
    throw Refusal(formatted("this state has no count under \"{}\"\n  pass what state_dict() gave", key));
  }
  if (state["format"].integer() > feed_state_format) {
    throw Refusal(formatted("this state has format {}, and this flowrun knows {}\n  upgrade flowrun",
                            state["format"].integer(), feed_state_format));
  }
  if (const auto lines = differences(state["identity"], identity()); strict && !lines.empty()) {
    throw Refusal(formatted("this state is of another graph or other data\n  {}\n  strict=False accepts that",
                            join(lines, "\n  ")));
  }
  upcoming_.reset();
  while (pipeline_.wind_down()) pipeline_.take(0);
  assembly_.load_states(state["stages"]);
  move_to(path_.sampler.after_consuming(state["epoch"].integer(), state["position"].integer()));
  resumes_ = true;
}

}  // namespace flowrun::runtime
