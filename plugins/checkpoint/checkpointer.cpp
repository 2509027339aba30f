#include <algorithm>
#include <atomic>
#include <cmath>
#include <flowrun/contracts/run.hpp>
#include <flowrun/contracts/snapshot.hpp>
#include <flowrun/stage.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/checkpoint/checkpoint_store.hpp"

namespace flowrun::output {
namespace {

// The checkpointer's own keys of a report.
struct Staleness {
  std::int64_t evaluations_since_best = 0;
  std::int64_t evaluated_step = 0;  // the last that was counted, since a restart may evaluate it again

  FLOWRUN_MEMBERS(evaluations_since_best, evaluated_step)
};

class Checkpointer {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Save the run, so that it can resume. It saves at intervals, at each new best, and when the run ends or is "
        "stopped, and links checkpoints/last and checkpoints/best. Until there is an evaluation, the last is the "
        "best.");
    schema.param("every", every_, "How often.").above(0).operational();
    schema
        .param("keep", keep_,
               "How many of the newest to keep, beside the best. With 1, none is left if that one is damaged.")
        .between(1, 1e9)
        .operational();
    schema.param("keep_every", keep_every_, "Also save this often, and never remove those.")
        .above(0)
        .in_steps()
        .operational();
    schema
        .param("best", metric_,
               "The metric that decides the best, as CHAIN.NAME; the lower loss wins a tie. Or `last`. If not set, the "
               "main one of the first chain that reads no test split, or else `last`.")
        .operational();
    schema.param("patience", patience_, "End the run once this many evaluations in a row have brought no new best.")
        .between(1, 1e9)
        .operational();
  }

  void setup(Setup& setup) {
    const contract::Run run = contract::run_of(setup);
    metronome_ = Metronome(every_);
    node_ = setup.node;
    if (keep_every_) setup.suggest({{"checkpoints"}, "raise `keep_every`, which saves too"});
    const bool is_rare = every_.unit == Interval::Unit::seconds && every_.count >= 600;
    const std::string rarer = is_rare ? Interval{4 * every_.count, every_.unit}.text() : "10 min";
    setup.suggest({{"checkpoints"}, "save less often; each new best is saved too", {run.node + ".every=" + rarer}});
    setup.suggest({{"checkpoints"}, "put the run on a faster disk, with --out"});
    const ByName<std::string>& metrics = run.metrics;
    if (metrics.empty()) {  // the evaluators are switched off, or there are none
      if (patience_ && !run.applies_checkpoint) setup.warn("`patience` has no effect, since nothing is evaluated");
      return;
    }
    const std::string metric = metric_ ? *metric_ : default_metric(run, setup);
    takes_last_ = metric == "last";
    if (takes_last_ && patience_) {
      throw Refusal(formatted(
          "`patience` needs a metric to watch, and the last checkpoint counts as the best\n  set {}.best to one of: {}",
          run.node, join(metrics.keys())));
    }
    if (takes_last_) return;
    if (!metrics.contains(metric)) {
      throw Refusal(formatted("`best` is \"{}\", which no evaluator gives\n  {}there are: {}", metric,
                              did_you_mean(metric, metrics.keys()), join(metrics.keys())));
    }
    chain_ = metric.substr(0, metric.find('.'));
    name_ = metric.substr(chain_.size() + 1);
    sign_ = metrics[metric] == "min" ? -1 : 1;
  }

  void open(const std::filesystem::path& run_folder) {
    store_ = CheckpointStore(run_folder / "checkpoints", keep_, node_);
  }

  bool restore(Sample& snapshot) {
    const bool found = store_.load_last(snapshot);
    restored_best_ = get_key(snapshot, &contract::Snapshot::report).best.has_value();
    return found;
  }

  static void fetch(const std::filesystem::path& run_folder, const std::string& which, Sample& snapshot) {
    CheckpointStore(run_folder / "checkpoints").fetch(which, snapshot);
  }

  // The best so far travels in the report, so it is in every checkpoint and comes back with it.
  bool review(Sample& report) {
    if (takes_last_ && restored_best_) set_key(report, &contract::Report::best, std::nullopt);
    const auto now = from_value<contract::Report>(report.attributes());
    // It is withdrawn if the last counts now, or by the host: scores from before --resume changed the validation do not
    // compare. That is saved at once, or a crash would bring them back.
    const bool withdrawn = std::exchange(restored_best_, false) && !now.best;
    if (withdrawn) keep_former_best_ = true;
    const bool improves = is_better(now.evaluation[chain_], now.best ? now.best->metrics[chain_] : Value());
    if (improves) set_key(report, &contract::Report::best, contract::Best{now.step, now.metrics});
    if (now.evaluation.contains(chain_)) count_evaluation(report, now, improves);
    const bool is_due = metronome_.due(now.source) || is_milestone(now) || now.final;
    // A step is reported again when the run stops after it. By then it may be saved, or on its way to the disk.
    if (!improves && !withdrawn && (!is_due || now.step == saved_step_)) return false;
    saved_step_ = now.step;
    if (now.interrupted) superseded_.request_stop();
    return true;
  }

  void observe(const Sample& report, const std::optional<Sample>& snapshot) {
    if (!snapshot) return;
    const auto now = from_value<contract::Report>(report.attributes());
    const bool has_improved = now.best && now.best->step == now.step;
    CheckpointStore::Occasion occasion{.step = now.step,
                                       .is_best = !now.best || has_improved,
                                       .is_milestone = is_milestone(now),
                                       .keep_former_best = keep_former_best_.exchange(false)};
    // A scheduler may leave time for only one.
    const bool is_routine = !now.final && !has_improved && !occasion.is_milestone && !occasion.keep_former_best;
    if (is_routine) occasion.superseded = superseded_.get_token();
    store_.save(*snapshot, occasion);
  }

 private:
  // The best of many looks at a test set scores higher on it than on new data.
  static std::string default_metric(const contract::Run& run, Setup& setup) {
    const auto is_test = [](const std::string& name) {
      std::string letters = lower(name);
      std::ranges::replace_if(letters, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');
      return (" " + letters).find(" test") != std::string::npos;
    };
    for (const std::string& metric : run.metrics.keys()) {
      if (std::ranges::none_of(run.splits[metric.substr(0, metric.find('.'))], is_test)) return metric;
    }
    setup.note("scores on a test split choose no checkpoint, so the last counts as the best");
    return "last";
  }

  // Both are the metrics of the chain.
  bool is_better(const Value& now, const Value& best) const {
    const Value& score = now[name_];
    if (!score.is_number() || !std::isfinite(score.real())) return false;
    if (!best[name_].is_number() || sign_ * score.real() > sign_ * best[name_].real()) return true;
    const bool has_losses = now["loss"].is_number() && best["loss"].is_number();
    return score == best[name_] && has_losses && now["loss"].real() < best["loss"].real();
  }

  // It counts without `patience` too, which a later start may set.
  void count_evaluation(Sample& report, const contract::Report& now, bool improves) const {
    const auto before = from_value<Staleness>(now.source);
    // Once there is a reason to stop, an evaluation may be an extra one, which a run with more patience would not make.
    const bool counts = before.evaluated_step != now.step && !now.stop_reason;
    const std::int64_t stale = improves ? 0 : before.evaluations_since_best + (counts ? 1 : 0);
    set_key(report, &Staleness::evaluations_since_best, stale);
    set_key(report, &Staleness::evaluated_step, now.step);
    const std::string reason = formatted("{}.{} has not improved in", chain_, name_);
    if (improves && now.stop_reason.value_or("").starts_with(reason)) {
      set_key(report, &contract::Report::stop_reason, std::nullopt);
    }
    if (!patience_ || stale < *patience_ || now.stop_reason) return;
    set_key(report, &contract::Report::stop_reason,
            formatted("{} {}, and `patience` is {}", reason, counted(stale, "evaluation"), *patience_));
  }

  bool is_milestone(const contract::Report& report) const {
    return keep_every_ && Metronome(*keep_every_).due(report.source);
  }

  Interval every_{600, Interval::Unit::seconds};
  std::int64_t keep_ = 2;
  std::optional<Interval> keep_every_;
  std::optional<std::string> metric_;
  std::optional<std::int64_t> patience_;

  Node node_;
  Metronome metronome_;
  std::string chain_;
  std::string name_;
  double sign_ = 1;
  bool takes_last_ = false;
  bool restored_best_ = false;
  std::atomic<bool> keep_former_best_ = false;
  std::optional<std::int64_t> saved_step_;
  std::stop_source superseded_;
  CheckpointStore store_;
};

}  // namespace
}  // namespace flowrun::output

FLOWRUN_STAGE("checkpointer", flowrun::output::Checkpointer)
