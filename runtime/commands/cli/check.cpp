// `check`: sets up as much of a graph as can be, looks at every sample of that, and tries the model on a batch.

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/commands/check/dry_run.hpp"
#include "runtime/commands/check/inspection.hpp"
#include "runtime/commands/cli/commands.hpp"
#include "runtime/commands/cli/signals.hpp"
#include "runtime/plugin/parameters/faults.hpp"
#include "runtime/plugin/stand_in.hpp"
#include "runtime/setup/node_table.hpp"
#include "runtime/setup/task.hpp"
#include "runtime/setup/training_plan.hpp"

namespace flowrun::runtime {
namespace {

class Check {
 public:
  explicit Check(const Options& options) : options_(options) {
    findings_.keeps_refusals = true;
    const auto load = [&](bool data_only) {
      return attempt("graph", [&] { graph_ = std::make_unique<Graph>(options.document(), data_only); });
    };
    if (!load(false)) {
      const Silence silence;
      if (!load(true)) return;
    }
    graph_->catalog().check = &findings_;
    set_up();
  }

  void inspect() {
    catch_stop_signals(false);
    if (plan_) attempt("set_up", [&] { open_task(); });
    for (Assembly* assembly : assemblies_) {
      for (const DataPath& path : assembly->paths()) {
        if (!is_wanted(path) || stop_signal() != 0) continue;
        Inspection& inspection = inspections_.emplace_back(*assembly, path, task_.get());
        if (attempt("chain_stopped", [&] { inspection.run([] { return stop_signal() != 0; }); })) sound_.insert(&path);
        dropped_.push_back(dropped_lines(inspection.path()));
        if (inspections_.size() > 1 && &inspections_[0].path().batcher() == &graph_->batcher()) {
          inspection.note_leaks(inspections_[0]);
        }
      }
    }
  }

  // A chain that has stopped would only stop again.
  void try_model() {
    if (!plan_ || stop_signal() != 0) return;
    attempt("model", [&] { model_ = dry_run(*plan_, sound_); });
  }

  int report() const {
    Value chains = Value::table();
    std::vector<std::string> lines;
    for (auto dropped = dropped_.begin(); const Inspection& inspection : inspections_) {
      const GraphNode& batcher = inspection.path().batcher();
      const std::string& name = chains.contains(batcher.chain) ? batcher.id : batcher.chain;
      std::ranges::transform(statistics_lines(name + (inspection.path().is_generated() ? " (generated data)" : ""),
                                              chains.entry(name) = inspection.statistics().table()),
                             std::back_inserter(lines), printable);
      std::ranges::copy(*dropped++, std::back_inserter(lines));
    }
    std::ranges::copy(dry_run_lines(model_), std::back_inserter(lines));
    std::ranges::copy(findings_.lines(examples), std::back_inserter(lines));
    const std::int64_t refused = findings_.count(Action::refused);
    const char* status = stop_signal() != 0 ? "stopped" : refused > 0 ? "refused" : "passed";
    lines.push_back(stop_signal() != 0 ? "stopped before the last sample"
                    : refused > 0      ? formatted("{} would stop a run", counted(refused, "fault"))
                                       : "nothing would stop a run");
    if (findings_.list().size() > examples) lines.back() += "; --json lists every finding";
    print_result(
        options_,
        Value::table({{"status", status}, {"chains", chains}, {"model", model_}, {"findings", findings_.list()}}),
        lines);
    return stop_signal() != 0 ? stop_status() : refused > 0 ? 2 : 0;
  }

 private:
  static constexpr std::size_t examples = 3;

  template <class Body>
  bool attempt(const char* kind, const Body& body) {
    try {
      body();
      return true;
    } catch (const Error& error) {
      for (const std::string& message : messages_of(error)) findings_.add_refusal(kind, message);
      return false;
    }
  }

  bool is_wanted(const DataPath& path) const {
    return options_.chain.empty() || &path.batcher() == &graph_->batcher(options_.chain);
  }

  // As a run would; failing that, the data alone; and failing that, each chain that can be.
  void set_up() {
    const std::vector<const GraphNode*> wanted =
        options_.chain.empty() ? graph_->active(Role::batcher) : graph_->batchers_up_to(options_.chain);
    std::optional<Silence> silence;  // each further attempt would repeat the notes of the first
    const std::vector<const GraphNode*> trainers = graph_->active(Role::trainer);
    if (!trainers.empty() && trainers[0]->plugin->has(stand_in_ability)) {
      warn("the model is not tried, since the trainer's PyTorch is not installed\n  pip install 'flowrun[train]'");
    } else if (!trainers.empty()) {
      attempt("set_up", [&] { plan_ = std::make_unique<TrainingPlan>(*graph_); });
      silence.emplace();
    }
    const auto is_planned = [&](const GraphNode* batcher) {
      return plan_ && std::ranges::any_of(plan_->assembly().paths(),
                                          [&](const DataPath& path) { return &path.batcher() == batcher; });
    };
    if (plan_) assemblies_.push_back(&plan_->assembly());
    std::vector<const GraphNode*> others;
    std::ranges::remove_copy_if(wanted, std::back_inserter(others), is_planned);
    std::ranges::stable_partition(others, [&](const GraphNode* batcher) { return batcher == &graph_->batcher(); });
    const auto open = [&](const std::vector<const GraphNode*>& batchers) {
      return attempt("set_up", [&] { assemblies_.push_back(&data_only_.emplace_back(*graph_, batchers)); });
    };
    if (open(others) || others.size() == 1) return;
    silence.emplace();
    for (const GraphNode* batcher : others) open({batcher});
  }

  void open_task() {
    const Value& trained = plan_->assembly().stream(plan_->trainer());
    if (const Plugin* task = find_task(trained, graph_->catalog())) {
      task_ = plan_->assembly().open(task->name(), Value::table({{"trained", trained}, {"checks", true}}), trained);
    }
  }

  const Options& options_;
  Findings findings_;
  std::unique_ptr<Graph> graph_;
  std::unique_ptr<TrainingPlan> plan_;
  std::unique_ptr<Stage> task_;
  std::deque<Assembly> data_only_;
  std::vector<Assembly*> assemblies_;
  std::deque<Inspection> inspections_;
  std::vector<std::vector<std::string>> dropped_;  // by inspection, before the dry run adds to the counts
  std::set<const DataPath*> sound_;                // inspected to their end
  Value model_;
};

}  // namespace

int check_command(const Options& options) {
  Check check(options);
  check.inspect();
  check.try_model();
  return check.report();
}

}  // namespace flowrun::runtime
