#include "runtime/commands/profile/profile.hpp"

#include <flowrun/contracts/stream.hpp>
#include <numeric>
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/commands/check/augmenters.hpp"
#include "runtime/graph/override.hpp"
#include "runtime/setup/batching.hpp"
#include "runtime/setup/node_table.hpp"
#include "runtime/train/diagnosis/verdict.hpp"

namespace flowrun::runtime {
namespace {

struct Stopped : std::exception {};

Value rate_of(const Measures& measures) { return measures.samples / measures.seconds; }

DataPath readers_alone(DataPath path) {
  for (PathNode& at : path.nodes) {
    if (at.node->role == Role::transform || at.node->role == Role::batch_transform) at.stage = nullptr;
  }
  path.discards = true;
  return path;
}

DataPath unaugmented(DataPath path) {
  for (PathNode& at : path.nodes) {
    if (is_augmenter(at)) at.stage = nullptr;
  }
  return path;
}

class Profiler {
 public:
  Profiler(Assembly& assembly, const ProfileRequest& request)
      : assembly_(assembly),
        path_(assembly.paths().front()),
        budget_(assembly.graph().budget()),
        request_(request),
        trials_(request.is_stopped),
        machine_{request.cores.value_or(usable_cores(budget_)), request.device_rate, request.link} {
    note(formatted("{}: {} {}, on {}, with {}", path_.batcher().chain,
                   counted(path_.sampler.samples_per_epoch(), path_.is_generated() ? "generated sample" : "sample"),
                   batching_text(path_), assembly.graph().devices().text(), budget_.text()));
    for (const PathNode& at : path_.nodes) {
      if (!takes_partners(at)) continue;
      note(formatted("{} takes partners, which count in each node's time for a sample, and not in reading alone",
                     at.node->id));
    }
    assembly.findings().tell();
    costs_.batch = double(path_.sampler.batch_size());
  }
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler() { show_status(""); }

  // The whole path goes first, while a cache is as cold as in a run's first epoch.
  void time_data() {
    data_ = trials_.data_path(path_, budget_, begin("the data path", 0.16));
    costs_.data = DataCosts::of(path_, data_, true);
    verdict_ = judge_data(assembly_, path_, data_);
    nodes_ = node_rows();
    rates_.entry("reading") = rate_of(trials_.data_path(readers_alone(path_), budget_, begin("reading alone", 0.04)));
    rates_.entry("without_augmenters") = Value();
    if (std::ranges::any_of(path_.nodes, is_augmenter)) {
      try {
        rates_.entry("without_augmenters") =
            rate_of(trials_.data_path(unaugmented(path_), budget_, begin("the data path without augmenters", 0.06)));
      } catch (const Error& error) {
        note(formatted("the path does not work without its augmenters: {}", error.what()));
      }
    }
    rates_.entry("data_path") = rate_of(data_);
  }

  void time_training(TrainingPlan& plan) {
    const Trials::Steps own = trials_.repeated(plan, std::nullopt, begin("the trainer on a repeated batch", 0.18));
    rates_.entry("trainer") = costs_.batch / own.costs.seconds;
    costs_.trainer = plan.trainer().id;
    costs_.takes_cores = replicas_take_cores(plan);
    if (const auto collectives = plan.graph().active(Role::collective); !collectives.empty()) {
      costs_.collective = collectives[0]->id;
    }
    costs_.exchange.overlaps = get_key(assembly_.stream(plan.trainer()), &contract::Stream::sparse_parameters).empty();
    time_slices(plan, own);
    time_exchange(plan, own);

    for (const PathNode& at : path_.nodes) {
      if (at.stage != nullptr) at.stage->load.arrivals = at.stage->load.depth_total = at.stage->load.depth_peak = 0;
    }
    const Measures fed = trials_.fed(plan, begin("all together", 0.14));
    rates_.entry("together") = rate_of(fed);
    verdict_ = judge_training(plan, fed);
    time_ = time_table(fed.replicas);
    nodes_ = node_rows(&fed);
  }

  Value result() const {
    Value exchange;
    if (!costs_.trainer.empty()) {
      const ExchangeCosts& own = costs_.exchange;
      exchange = Value::table({{"gradient_bytes", std::llround(own.bytes)},
                               {"replicas", own.replicas > 1 ? Value(own.replicas) : Value()},
                               {"seconds", own.replicas > 1 ? Value(own.seconds) : Value()}});
    }
    return Value::table({{"threads", budget_.threads},
                         {"replicas", budget_.replicas},
                         {"devices", assembly_.graph().devices().list()},
                         {"batch_size", path_.sampler.batch_size()},
                         {"rates", rates_},
                         {"nodes", nodes_},
                         {"time", time_},
                         {"exchange", exchange},
                         {"bottleneck", verdict_.table()},
                         {"machine", Value::table({{"cores", machine_.cores},
                                                   {"device_rate", to_value(machine_.device_rate)},
                                                   {"link", to_value(machine_.link)}})},
                         {"prediction", forecast(costs_, machine_)},
                         {"findings", assembly_.findings().list()}});
  }

 private:
  // Returns its seconds.
  double begin(const std::string& trial, double share) const {
    if (request_.is_stopped()) throw Stopped();
    if (console_is_terminal()) show_status("timing " + trial);
    return share * request_.seconds;
  }

  int threads_each(int devices) const { return std::clamp(int(machine_.cores) / devices, 1, budget_.threads); }

  // A slice that is much larger than the run's own may take minutes or not fit, so it is only scaled up.
  void time_slices(const TrainingPlan& plan, const Trials::Steps& own) {
    for (const int devices : forecast_devices) {
      const int threads = threads_each(devices);
      const double scale = double(budget_.replicas) / devices;
      const double on_cores =
          own.costs.core_seconds > 0.5 * own.costs.seconds * own.costs.threads && plan.graph().devices().on_cpu()
              ? double(own.costs.threads) / threads
              : 1;
      StepCosts& costs =
          costs_.steps[devices] = {own.costs.seconds * scale * on_cores, own.costs.core_seconds * scale, threads};
      const bool is_own = devices == 1 && budget_.replicas == 1 && threads == own.costs.threads;
      const bool is_needed = devices == 2 || (!machine_.device_rate && costs.seconds < 0.1 * request_.seconds);
      if (is_own || !is_needed) continue;
      try {
        const Trials::Steps alone = trials_.repeated(plan, ReplicaTrial{devices, threads},
                                                     begin(formatted("one replica of {}", devices), 0.06));
        costs = alone.costs;
        if (devices == 2) costs_.exchange.bytes = alone.gradient_bytes;
      } catch (const Error& error) {
        note(formatted("one replica of {} is estimated, since it fails here: {}", devices, error.what()));
      }
    }
  }

  void time_exchange(const TrainingPlan& plan, const Trials::Steps& own) {
    const Graph& graph = plan.graph();
    const bool on_cpu = graph.devices().on_cpu();
    const bool is_light = own.costs.core_seconds < 0.5 * own.costs.seconds;
    const int replicas = std::max(2, budget_.replicas);
    if (costs_.collective.empty() || (on_cpu && !is_light && budget_.threads < replicas) ||
        (!on_cpu && budget_.replicas == 1)) {
      return;
    }
    Trials::Steps together = own;
    if (budget_.replicas == 1) {
      const double seconds = begin("two replicas", 0.24);
      Document document = graph.document();
      apply_assignment(document, "run.replicas=2", "profile");
      set_console_silent(true);  // it has all been said
      const Graph second(std::move(document));
      const TrainingPlan pair(second, /*bare=*/true);
      set_console_silent(false);
      together = trials_.repeated(pair, std::nullopt, seconds);
    }
    const auto known = costs_.steps.find(replicas);
    const bool is_known =
        known != costs_.steps.end() && known->second.is_measured && known->second.threads == together.costs.threads;
    const StepCosts alone =
        is_known
            ? known->second
            : trials_.repeated(plan, ReplicaTrial{replicas, together.costs.threads}, begin("one replica alone", 0.09))
                  .costs;
    costs_.exchange = {together.gradient_bytes, costs_.exchange.overlaps, replicas, together.exchange_seconds};
    // Side by side they share caches and memory, and are slower than one alone.
    const double crowding = (together.costs.seconds - together.exchange_seconds) / alone.seconds;
    for (auto& [devices, step] : costs_.steps) {
      step.seconds *= devices > 1 ? crowding : 1;
      step.core_seconds *= devices > 1 ? crowding : 1;
    }
  }

  // Times are those of the path alone, since a trainer on the same cores would stretch them. Queues and stalls are as
  // the trainer meets them, if there is one.
  Value node_rows(const Measures* fed = nullptr) const {
    const Measures& waits = fed != nullptr ? *fed : data_;
    Value rows = Value::list();
    for (std::size_t i = 0; i < path_.nodes.size(); ++i) {
      const PathNode& at = path_.nodes[i];
      if (at.stage == nullptr) continue;
      const NodeMeasures& own = data_.nodes[i];
      const double samples = std::max(1.0, own.samples);
      const Value counters = node_row(*at.node, at.stage->load);
      const std::array stalls = waits.nodes[i].stalls;
      const int threads = std::min(budget_.threads, at.node->concurrency().value_or(budget_.threads));
      rows.append(Value::table(
          {{"node", at.node->id},
           {"seconds_per_sample", own.busy / samples},
           {"share", own.busy / data_.busy()},
           {"storage_seconds_per_sample", own.storage / samples},
           {"stall_share", std::reduce(stalls.begin() + 1, stalls.end()) / waits.seconds},
           {"queue_mean", counters["queue_mean"]},
           {"queue_peak", counters["queue_peak"]},
           {"highest_rate", costs_.data.limiting == at.node->id ? costs_.data.limit : threads * samples / own.busy}}));
    }
    return rows;
  }

  Assembly& assembly_;
  const DataPath& path_;
  const Budget& budget_;
  const ProfileRequest& request_;
  Trials trials_;
  Machine machine_;
  Measures data_;
  Costs costs_;
  Verdict verdict_;
  Value rates_;
  Value nodes_;
  Value time_ = Value::list();
};

}  // namespace

Value profile(Document document, const ProfileRequest& request) {
  apply_assignment(document, "run.steps=1000000000", "profile");
  const Graph graph(std::move(document));
  graph.devices().require_the_named_gpus();
  graph.devices().tell();
  std::optional<TrainingPlan> plan;
  std::optional<Assembly> data_alone;
  Assembly& assembly = graph.active(Role::trainer).empty() ? data_alone.emplace(graph, std::vector{&graph.batcher()})
                                                           : plan.emplace(graph, /*bare=*/true).assembly();
  assembly.trace_into(request.tracer);
  Profiler profiler(assembly, request);
  try {
    profiler.time_data();
    if (plan) profiler.time_training(*plan);
  } catch (const Stopped&) {
    return {};
  }
  return request.is_stopped() ? Value() : profiler.result();
}

}  // namespace flowrun::runtime
