#include "runtime/train/training.hpp"

#include <algorithm>
#include <thread>

#include "runtime/base/worker_time.hpp"
#include "runtime/train/rank_stats.hpp"
#include "runtime/train/replica_pool.hpp"
#include "runtime/train/snapshot.hpp"

namespace flowrun::runtime {
namespace {

using contract::Batch;
using contract::Report;
using contract::Snapshot;
using contract::StepResult;

// What the replicas add up after a step, so that all act alike. Only the first one looks at clocks, and the first of
// each process at signals.
constexpr std::size_t samples_vote = 0;
constexpr std::size_t stop_vote = 1;
constexpr std::size_t findings_vote = 2;
constexpr std::size_t early_end_vote = 3;
constexpr std::size_t first_due_vote = 4;

std::vector<ObserverNode> open_observers(TrainingPlan& plan, const std::filesystem::path& folder) {
  std::vector<ObserverNode> nodes;
  for (const GraphNode* node : plan.graph().active(Role::observer)) {
    if (!plan.assembly().has(*node)) continue;
    Stage& stage = plan.assembly().stage(*node);
    stage.check(stage.ability<flowrun_observer>(FLOWRUN_OBSERVER).open(stage.instance(), folder.c_str()));
    nodes.push_back({node, &stage, get_key(plan.assembly().stream(*node), &contract::Stream::logged_by) == node->id});
  }
  return nodes;
}

}  // namespace

Training::Training(TrainingPlan& plan, const Cluster& cluster, const std::filesystem::path& folder)
    : plan_(plan),
      cluster_(cluster),
      exchange_(from_value<contract::Exchange>(plan.exchange())),
      engine_(plan.graph().budget().threads),
      pipeline_(engine_, plan.data(), plan.graph().budget(), plan.cuts()),
      observers_(engine_, cluster.leads() ? open_observers(plan, folder) : std::vector<ObserverNode>()),
      stop_settings_(stop_settings(plan)) {
  for (const auto& [evaluator, path] : plan.validations()) {
    evaluations_.emplace_back(engine_, *path, plan.graph().budget(), plan.assembly().stage(*evaluator), cluster);
    evaluations_.back().analyse(plan, *path);
  }
  works_.push_back(&pipeline_.work());
  for (Evaluation& evaluation : evaluations_) works_.push_back(&evaluation.pipeline().work());
  plan.assembly().findings().take_new();  // those of the set-up, which every process has
  restore();
  state_.progress.steps = plan.steps();
  state_.progress.steps_per_epoch = plan.data().sampler.batches_per_epoch();
}

void Training::restore() {
  Record snapshot;
  if (const Stage* store = plan_.store(); store != nullptr && cluster_.leads()) {
    std::int32_t found = 0;
    store->check(store->ability<flowrun_store>(FLOWRUN_STORE).restore(store->instance(), &snapshot, &found));
    if (found == 0) snapshot = Record();
    drop_outdated_stop(snapshot.attributes, stop_settings_);
  }
  snapshot = cluster_.broadcast(std::move(snapshot));
  if (snapshot.attributes.size() == 0) return;
  restore_stages(plan_, snapshot);
  const Report report = get_key(snapshot.attributes, &Snapshot::report);
  state_ = {static_cast<const contract::Progress&>(report), report.owed.value_or(ByName<bool>())};
  take_over(report, /*with_tables=*/true);
  had_ended_ = report.step >= report.steps && get_key(snapshot.attributes, &Snapshot::stop_settings);
  resumed_position_ = plan_.data().sampler.after_consuming(report.epoch, report.position);
  unlogged_ = get_key(snapshot.attributes, &Snapshot::unlogged).value_or("");
  restored_ = std::move(snapshot);
}

Measures Training::measures() const {
  Measures now = Measures::of(plan_, times_.samples);
  now.snapshots = snapshots_;
  return now;
}

Measures Training::steady_measures() const {
  if (times_.samples == 0) return {};
  const Measures now = last_.value_or(measures());
  return now.since(warm_ && warm_->samples < now.samples ? *warm_ : beginning_);
}

void Training::run(const Hooks& hooks) {
  const std::int64_t done = state_.progress.step;
  const std::int64_t last = std::min(plan_.steps(), hooks.stop_after.value_or(plan_.steps()));
  if (done >= last && done < plan_.steps()) return;
  plan_.assembly().findings().tell();
  replicas_loading_ = plan_.graph().budget().local_replicas();
  first_step_ = done + 1;
  published_step_ = done;
  for (const TrainingPlan::Validation& validation : plan_.validations()) {
    owed_.push_back(done >= plan_.steps() || had_ended_ || state_.owed.contains(validation.evaluator->chain) ? 1 : 0);
  }
  owes_evaluation_ = owes_evaluation();
  state_.owed.clear();
  observers_.set_stop_signal(hooks.stop_signal);
  observers_.set_on_saved(hooks.on_saved);
  thread_role = "main";
  started_ = Clock::now();
  beginning_ = Measures::of(plan_, 0);
  pipeline_.start(resumed_position_, std::max<std::int64_t>(0, last - done));

  // Only a replica's own failure breaks off a step. After any other, the step ends, and its weights can be saved.
  engine_.attempt([&] {
    ReplicaPool(engine_, plan_, std::nullopt, &cluster_).each([&](OpenReplica& replica) {
      run_replica(replica, hooks);
    });
  });
  {
    const TimeSplit::Spell spell = plan_.time_splits().front().spend(Activity::checkpoints);
    observers_.drain();
  }
  engine_.rethrow();
}

bool Training::close() {
  std::vector<Pipeline*> pipelines{&pipeline_};
  for (Evaluation& evaluation : evaluations_) pipelines.push_back(&evaluation.pipeline());
  std::ranges::for_each(pipelines, &Pipeline::close);
  const auto may_hang = [&] { return std::ranges::any_of(pipelines, &Pipeline::is_reading) || WorkerTime::calls > 0; };
  for (const Clock::time_point began = Clock::now(); may_hang();) {
    if (seconds_since(began) > 0.2) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

// For work between steps. If it fails, the weights are still sound, so they are saved before the run ends.
template <class Work>
auto Training::or_save(OpenReplica& replica, const Hooks& hooks, const Work& work) {
  std::optional<decltype(work())> result;
  engine_.attempt([&] { result = work(); });
  if (!result) {
    if (replica.has_pending()) collect(replica, hooks);
    publish_last(replica, hooks);
    engine_.rethrow();
  }
  return std::move(result).value();
}

void Training::run_replica(OpenReplica& replica, const Hooks& hooks) {
  if (restored_) replica.load(*restored_);
  if (--replicas_loading_ == 0) restored_.reset();
  const std::vector<double> all_due(evaluations_.size(), 1);
  if (owes_evaluation_) {
    const bool at_the_end = first_step_ > plan_.steps();
    const std::optional<Value> evaluation = evaluate(replica, owed_, hooks);
    if (!evaluation) return stop_before(first_step_, replica, hooks);
    const bool may_end = std::ranges::count(owed_, 0) == 0;
    if (replica.leads() && may_end) possible_end_ = state_.progress.step;
    if (replica.leads()) publish(replica, *evaluation, at_the_end, hooks);
    if (at_the_end || (may_end && ends_early(replica, hooks))) return;
  }

  // Replicas that train asynchronously add up their votes only this often.
  const std::int64_t steps_per_vote = exchange_.local_steps.value_or(1);
  const std::vector<double> no_votes(first_due_vote + evaluations_.size());
  std::vector<double> own_votes = no_votes;
  bool is_starved = false;  // and so without slices until it can stop
  Position position = resumed_position_;
  for (std::int64_t step = first_step_;; ++step, position = plan_.data().sampler.after(position)) {
    const Clock::time_point began = Clock::now();
    SliceStatus status;
    if (!is_starved) status = or_save(replica, hooks, [&] { return await_slice(replica, hooks); });
    if (status.stops && !exchange_.local_steps) return stop_before(step, replica, hooks);
    is_starved = is_starved || status.stops;
    Record slice = is_starved ? Record() : pipeline_.take(replica.number()).batch;
    const double waited = seconds_since(began);
    own_votes[samples_vote] += double(contract::sample_count(slice.attributes));
    if (replica.leads() && step == first_step_ && hooks.on_slice) hooks.on_slice(plan_.data(), slice, 0);
    if (replica.leads() && std::exchange(wants_norms_, false)) set_key(slice.attributes, &Batch::norms, true);
    const bool owes_result = replica.has_pending();
    if (!status.has_samples) set_key(slice.attributes, &Batch::no_update, true);
    const std::optional<StepResult> result = replica.train(std::make_shared<Record>(std::move(slice)), step);
    if (owes_result) collect(replica, hooks);
    if (replica.leads()) note_step(step, position, result);
    cast_votes(replica, step, hooks, own_votes);

    const bool done = step == plan_.steps();
    const bool agrees = step % steps_per_vote == 0 || done || step == hooks.stop_after;
    std::vector<double> votes = no_votes;
    if (agrees && plan_.graph().budget().replicas > 1) {
      const TimeSplit::Spell spell = replica.time().spend(Activity::exchange);
      votes = replica.agree(std::exchange(own_votes, no_votes));
    } else if (agrees) {
      votes.swap(own_votes);
    }
    const bool final = done || votes[stop_vote] > 0;
    // A run ends with every evaluation, so a reason to stop that came without them has waited for this step.
    const bool wraps_up = done || votes[early_end_vote] > 0;
    const std::span<const double> due = wraps_up ? std::span(all_due) : std::span(votes).subspan(first_due_vote);
    const bool may_end = wraps_up || (!due.empty() && std::ranges::count(due, 0) == 0);
    const bool pauses = final || wraps_up || std::ranges::count(due, 0) < std::ssize(due);
    if (pauses && replica.has_pending()) collect(replica, hooks);
    if (replica.leads()) {
      if (may_end) possible_end_ = step;
      times_.waiting += waited;
      times_.training += seconds_since(began) - waited;
      count_samples(position, agrees ? std::optional(std::int64_t(votes[samples_vote])) : std::nullopt);
    }
    const std::optional<Value> evaluation = or_save(replica, hooks, [&] {
      if (pauses) replica.settle();
      if (replica.number() == 0 && final) gather_rank_stats(cluster_, plan_, works_, 0);
      if (replica.leads() && final) last_ = measures();
      std::optional<Value> metrics = evaluate(replica, due, hooks);
      if (replica.number() == 0 && (pauses || votes[findings_vote] > 0)) {
        signal_ = gather_rank_stats(cluster_, plan_, works_, hooks.stop_signal());
        if (replica.leads() && cluster_.count() > 1) std::ranges::for_each(works_, &Work::judge_skipped);
      }
      return metrics;
    });
    if (replica.leads()) publish(replica, evaluation.value_or(Value::table()), final || !evaluation, hooks);
    if (final || !evaluation || (may_end && ends_early(replica, hooks))) return;
    if (replica.leads()) times_.training += publishing_seconds_;
    if (replica.leads() && step == first_step_) warm_ = measures();
  }
}

// Either all begin the step, or the first replica fails here, where it can still save.
SliceStatus Training::await_slice(const OpenReplica& replica, const Hooks& hooks) {
  const Clock::time_point began = Clock::now();
  SliceStatus status;
  {
    const TimeSplit::Spell spell = replica.time().spend(Activity::waiting);
    status = exchange_.local_steps ? wait_for_own_slice(replica, pipeline_, hooks.stop_signal)
                                   : wait_for_all_slices(replica, pipeline_, hooks.stop_signal,
                                                         replica.leads() ? publishing_seconds_ : 0);
  }
  replica.time().rebook(Activity::waiting, Activity::copying, status.copying);
  if (!replica.leads()) {
    replica.time().rebook(Activity::waiting, Activity::checkpoints, std::min(status.publishing, seconds_since(began)));
  }
  return status;
}

// For a signal that has come between two steps.
void Training::stop_before(std::int64_t step, OpenReplica& replica, const Hooks& hooks) {
  if (replica.has_pending()) collect(replica, hooks);
  or_save(replica, hooks, [&] {
    if (step > first_step_) replica.settle();
    if (replica.number() == 0) signal_ = gather_rank_stats(cluster_, plan_, works_, hooks.stop_signal());
    return true;
  });
  publish_last(replica, hooks);
}

// All replicas call it, after the report of a step at which the run may end.
bool Training::ends_early(OpenReplica& replica, const Hooks& hooks) {
  const bool ends = or_save(replica, hooks, [&] {
    const TimeSplit::Spell spell = replica.time().spend(Activity::checkpoints);
    return replica.agree({replica.leads() && state_.stop_reason ? 1.0 : 0.0})[0] > 0;
  });
  if (ends && replica.leads()) {
    last_ = measures();
    publish(replica, Value::table(), true, hooks);
  }
  return ends;
}

// Has the last step saved, if this start has made one.
void Training::publish_last(const OpenReplica& replica, const Hooks& hooks) {
  if (!replica.leads()) return;
  if (!last_) last_ = measures();
  if (state_.progress.step >= first_step_) publish(replica, Value::table(), true, hooks);
}

void Training::note_step(std::int64_t step, Position position, const std::optional<StepResult>& result) {
  state_.progress.step = step;
  state_.progress.seconds = seconds_since(started_);
  state_.progress.epoch = position.epoch;
  state_.progress.position = plan_.data().sampler.consumed_by(position);
  if (result) note_result(*result);
}

void Training::note_result(const StepResult& result) {
  metrics_.train = result;
  times_.tokens += result.tokens.value_or(0);
  // A step that is skipped for any other reason has no loss.
  if (result.skipped.value_or(false) && result.loss_scale && result.loss) ++times_.overflowed_steps;
}

// Until the replicas have voted, a batch is taken to have lost no sample.
void Training::count_samples(Position position, std::optional<std::int64_t> voted) {
  const std::int64_t planned = plan_.data().sampler.size_of(position);
  const std::int64_t added = voted ? *voted - assumed_samples_ : planned;
  assumed_samples_ = voted ? 0 : assumed_samples_ + planned;
  times_.samples += added;
  state_.progress.samples += added;
}

void Training::cast_votes(const OpenReplica& replica, std::int64_t step, const Hooks& hooks,
                          std::vector<double>& votes) {
  if (replica.number() != 0) return;
  if (hooks.stop_signal() != 0 || step == hooks.stop_after) votes[stop_vote] = 1;
  if (replica.leads() && state_.stop_reason) votes[early_end_vote] = 1;
  if (!cluster_.leads() && plan_.assembly().findings().has_new()) votes[findings_vote] = 1;
  for (std::size_t i = 0; i < evaluations_.size() && replica.leads(); ++i) {
    if (evaluations_[i].due(state_.progress)) votes[first_due_vote + i] = 1;
  }
}

// Nothing if a signal has broken it off.
std::optional<Value> Training::evaluate(const OpenReplica& replica, std::span<const double> due, const Hooks& hooks) {
  if (std::ranges::count(due, 0) == std::ssize(due)) return Value::table();
  const TimeSplit::Spell spell = replica.time().spend(Activity::evaluation);
  const Clock::time_point began = Clock::now();
  // If one fails or is broken off, the checkpoint that is saved then says so.
  for (std::size_t i = 0; i < evaluations_.size() && replica.leads(); ++i) {
    if (due[i] > 0) state_.owed.entry(plan_.validations()[i].evaluator->chain) = true;
  }
  Value metrics = Value::table();
  for (std::size_t i = 0; i < evaluations_.size(); ++i) {
    if (due[i] == 0) continue;
    const auto& [evaluator, path] = plan_.validations()[i];
    // Four, spread over the pass, since its samples may be sorted by class or by length.
    const std::int64_t stride = (path->sampler.batches_per_epoch() + 3) / 4;
    std::int64_t slices = 0;
    const auto predict = [&](Record& slice) {
      replica.evaluate(slice);
      if (replica.leads() && hooks.on_slice && slices++ % stride == 0) {
        hooks.on_slice(*path, slice, int((slices - 1) / stride));
      }
    };
    std::optional<Value> own = evaluations_[i].run(replica.number(), predict, [&](Pipeline& pipeline) {
      return !wait_for_all_slices(replica, pipeline, hooks.stop_signal).stops;
    });
    if (!own) return std::nullopt;
    if (replica.leads() && hooks.on_analysis) {
      hooks.on_analysis(*path, state_.progress.step, evaluations_[i].take_analysis());
    }
    metrics.entry(evaluator->chain) = std::move(*own);
  }
  if (replica.leads()) {
    times_.evaluating += seconds_since(began);
    state_.owed.clear();
  }
  return metrics;
}

void Training::publish(const OpenReplica& replica, const Value& evaluation, bool final, const Hooks& hooks) {
  const TimeSplit::Spell spell = replica.time().spend(Activity::checkpoints);
  const Clock::time_point began = Clock::now();
  state_.progress.seconds = seconds_since(started_);
  for (const std::string& chain : evaluation.keys()) metrics_.latest.entry(chain) = evaluation[chain];

  const bool with_tables = final || evaluation.size() > 0;
  Record draft;
  draft.attributes = compose_report(evaluation, final, with_tables);
  published_step_ = state_.progress.step;
  const bool wants_snapshot = observers_.review(draft);
  auto report = from_value<Report>(draft.attributes);
  take_over(report, with_tables);
  state_.progress.steps = state_.stop_reason && possible_end_ == published_step_ ? published_step_ : plan_.steps();
  report.steps = state_.progress.steps;
  if (wants_snapshot) {
    ++snapshots_;
    observers_.make_room_for_snapshot();
    Report stored = report;
    metrics_.write_to(stored, /*with_tables=*/true);
    Record& snapshot = snapshot_.emplace(begin_snapshot(plan_, stored));
    if (report.stop_reason) set_key(snapshot.attributes, &Snapshot::stop_settings, stop_settings_);
    set_key(snapshot.attributes, &Snapshot::may_lend, !replica.has_pending());
    replica.save(snapshot);
    snapshot.attributes.erase(key_name(&Snapshot::may_lend));
  }
  if (replica.has_pending()) {
    unsent_report_ = std::move(report);
  } else {
    send_report(report, hooks);
  }
  publishing_seconds_ = seconds_since(began);
}

Value Training::compose_report(const Value& evaluation, bool final, bool with_tables) const {
  Report report{state_.progress};
  if (!state_.owed.empty()) report.owed = state_.owed;
  report.evaluation = evaluation;
  metrics_.write_to(report, with_tables);
  report.final = final;
  report.interrupted = final && signal_ != 0;
  report.repeated = published_step_ == state_.progress.step;
  if (wants_norms_) report.wants_norms = true;
  report.stop_reason = state_.stop_reason;
  Value table = to_value(report);
  for (const std::string& key : state_.notes.keys()) table.entry(key) = state_.notes[key];
  return table;
}

// What observers have put into a report, just now or before a restart.
void Training::take_over(const Report& report, bool with_tables) {
  state_.notes = unknown_keys(report);
  state_.stop_reason = report.stop_reason;
  metrics_.read_from(report, with_tables);
  wants_norms_ = report.wants_norms.value_or(false);
}

// A step that has gone wrong on the device fails here, before anyone has seen its report or its snapshot.
void Training::collect(OpenReplica& replica, const Hooks& hooks) {
  const StepResult result = replica.collect();
  if (!replica.leads()) return;
  note_result(result);
  std::optional<Report> report = std::exchange(unsent_report_, std::nullopt);
  if (!report) return;
  report->train = result;
  if (snapshot_) set_key(snapshot_->attributes.entry(key_name(&Snapshot::report)), &Report::train, result);
  const TimeSplit::Spell spell = replica.time().spend(Activity::checkpoints);
  send_report(*report, hooks);
}

void Training::send_report(const Report& report, const Hooks& hooks) {
  if (hooks.on_report) hooks.on_report(report, snapshot_ ? &*snapshot_ : nullptr);
  Record message;
  message.attributes = to_value(report);
  const bool borrows = snapshot_ && snapshot_->borrows;
  observers_.publish(std::move(message), std::exchange(snapshot_, std::nullopt));
  if (borrows) observers_.drain();
}

}  // namespace flowrun::runtime
