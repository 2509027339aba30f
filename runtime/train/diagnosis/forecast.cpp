#include "runtime/train/diagnosis/forecast.hpp"

#include <cmath>
#include <flowrun/contracts/stream.hpp>
#include "runtime/train/diagnosis/verdict.hpp"

namespace flowrun::runtime {
namespace {

// What each replica sends in a ring, over the size of the gradients.
double ring_volume(int replicas) { return 2.0 * (replicas - 1) / replicas; }

// As far as the backward pass, at three fifths of a step, does not hide it. It never hides the last bucket.
double exchange_seconds(const ExchangeCosts& costs, int devices, double computing, const Machine& machine) {
  if (costs.replicas > 1 && !machine.link && !machine.device_rate) {
    return costs.seconds * ring_volume(devices) / ring_volume(costs.replicas);
  }
  const double transfer = costs.bytes * ring_volume(devices) / machine.link.value_or(assumed_link);
  return costs.overlaps ? std::max(transfer / 16, transfer - 0.6 * computing) : transfer;
}

}  // namespace

bool replicas_take_cores(const ReplicaPlan& plan) {
  return plan.graph().devices().on_cpu() &&
         !get_key(plan.assembly().stream(plan.trainer()), &contract::Stream::simulated);
}

double usable_cores(const Budget& budget) { return double(std::min(budget.threads, budget.cores) * budget.processes); }

DataCosts DataCosts::of(const DataPath& path, const Measures& measures, bool alone) {
  const double samples = std::max(1.0, measures.nodes[path.last_place()].samples);
  const auto busiest = std::ranges::max_element(measures.nodes, {}, &NodeMeasures::busy) - measures.nodes.begin();
  DataCosts costs{std::max(measures.busy(), alone ? measures.cores.own : 0) / samples,
                  path.nodes[std::size_t(busiest)].node->id};
  const auto limit_to = [&](double rate, std::size_t node) {
    if (rate < costs.limit) std::tie(costs.limit, costs.limiting) = std::pair(rate, path.nodes[node].node->id);
  };
  for (std::size_t i = 0; i < path.nodes.size(); ++i) {
    const std::optional<int> threads = path.nodes[i].node->concurrency();
    if (threads && measures.nodes[i].busy > 0) limit_to(*threads * samples / measures.nodes[i].busy, i);
  }
  const auto obstacle = main_obstacle(measures);
  if (obstacle && (alone || measures.mean_share(Activity::waiting) > 0.1)) {
    limit_to(measures.samples / measures.seconds, obstacle->first);
  }
  return costs;
}

Costs Costs::of_run(const ReplicaPlan& plan, const Measures& measures, double gradient_bytes) {
  const Budget& budget = plan.graph().budget();
  const std::vector<const GraphNode*> collectives = plan.graph().active(Role::collective);
  Costs costs{.batch = double(plan.data().sampler.batch_size()),
              .data = DataCosts::of(plan.data(), measures, false),
              .trainer = plan.trainer().id,
              .collective = collectives.empty() ? "" : collectives[0]->id,
              .takes_cores = replicas_take_cores(plan)};
  const double step = measures.seconds * costs.batch / measures.samples;
  const double computing = step * measures.mean_share(Activity::computing);
  const double own_cores = (measures.cores.own - measures.busy() / budget.processes) / measures.seconds;
  const double cores_each =
      std::clamp(own_cores * step / computing / budget.local_replicas(), 0.0, double(budget.threads_per_replica()));
  for (const int devices : forecast_devices) {
    const double seconds = computing * budget.replicas / devices;
    costs.steps[devices] = {seconds, seconds * cores_each, budget.threads_per_replica()};
  }
  if (budget.replicas > 1) {
    costs.exchange = {gradient_bytes, true, budget.replicas, step * measures.mean_share(Activity::exchange)};
  }
  return costs;
}

Value forecast(const Costs& costs, const Machine& machine) {
  Value rows = Value::list();
  std::pair<double, const std::string*> before{0, &costs.trainer};  // the last row's step, and what limits it
  for (const int devices : forecast_devices) {
    if (!machine.device_rate && !costs.steps.contains(devices)) continue;
    const StepCosts step = machine.device_rate ? StepCosts{std::ceil(costs.batch / devices) / *machine.device_rate}
                                               : costs.steps.at(devices);
    const double exchange = exchange_seconds(costs.exchange, devices, step.seconds, machine);
    const double data_work = costs.batch * costs.data.core_seconds;
    const double work = data_work + devices * step.core_seconds;
    const double fed = step.seconds + exchange;

    const std::array<std::pair<double, const std::string*>, 3> bounds{
        {{fed, exchange > step.seconds ? &costs.collective : &costs.trainer},
         {work / machine.cores, 2 * data_work > work ? &costs.data.busiest : &costs.trainer},
         {costs.batch / costs.data.limit, &costs.data.limiting}}};
    auto longest = std::ranges::max(bounds, {}, [](const auto& bound) { return bound.first; });
    // Further replicas would only take turns. Measured times can suggest otherwise: they include waiting for a core.
    const bool lacks_cores = costs.takes_cores && !machine.device_rate && devices > machine.cores;
    if (lacks_cores && before.first > longest.first) longest = before;
    const auto [seconds, node] = before = longest;
    rows.append(Value::table(
        {{"devices", devices},
         {"samples_per_second", costs.batch / seconds},
         {"limited_by", node->empty() ? Value() : Value(*node)},
         {"fed_samples_per_second", costs.batch / fed},
         {"cores_needed", std::ceil(10 * (data_work / fed + devices * step.core_seconds / step.seconds)) / 10}}));
  }
  return rows;
}

}  // namespace flowrun::runtime
