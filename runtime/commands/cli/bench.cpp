// `bench`: the data path alone, up to finished batches that no one uses, or with the trainer behind it.
#include <algorithm>
#include <ctime>
#include <limits>
#include <numeric>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/memory.hpp"
#include "runtime/base/progress.hpp"
#include "runtime/base/worker_time.hpp"
#include "runtime/commands/cli/commands.hpp"
#include "runtime/commands/cli/signals.hpp"
#include "runtime/pipeline/pipeline.hpp"
#include "runtime/setup/batching.hpp"
#include "runtime/setup/node_table.hpp"
#include "runtime/setup/training_plan.hpp"
#include "runtime/train/diagnosis/verdict.hpp"
#include "runtime/train/replica_pool.hpp"

namespace flowrun::runtime {
namespace {

constexpr std::int64_t endless = std::numeric_limits<std::int64_t>::max();

struct Span {
  std::int64_t warm_up_batches = 0;
  std::int64_t batches = endless;
  double seconds = std::numeric_limits<double>::infinity();
  bool prints_progress = false;
};

double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return double(time.tv_sec) + 1e-9 * double(time.tv_nsec);
}

void announce(Assembly& assembly, const DataPath& path) {
  const Graph& graph = assembly.graph();
  note(formatted("{}: {} {}, for {}, with {}", path.batcher().chain,
                 counted(path.sampler.samples_per_epoch(), "sample"), batching_text(path), graph.devices().text(),
                 graph.budget().text()));
  graph.devices().tell();
  assembly.findings().tell();
  catch_stop_signals();
}

// `take_batch` returns the number of its samples.
Value measure(Assembly& assembly, const DataPath& path, const Span& span,
              const std::function<std::int64_t()>& take_batch) {
  const Graph& graph = assembly.graph();
  for (std::int64_t batch = 0; batch < span.warm_up_batches && stop_signal() == 0; ++batch) take_batch();

  const Clock::time_point start = Clock::now();
  const double cpu_start = cpu_seconds_with_workers();
  // This thread admits, takes and frees the batches, which is the work that no other can share.
  const double serial_start = thread_seconds();
  std::int64_t samples = 0;
  std::int64_t batches = 0;
  double printed_at = 0;
  do {
    samples += take_batch();
    if (span.prints_progress && seconds_since(start) >= printed_at + 0.1) {
      printed_at = seconds_since(start);
      print_line(to_json(Value::table({{"samples", samples}, {"seconds", printed_at}})));
    }
  } while (++batches < span.batches && seconds_since(start) < span.seconds && stop_signal() == 0);
  const double seconds = seconds_since(start);
  const auto count = double(std::max<std::int64_t>(samples, 1));
  return Value::table({{"samples_per_second", double(samples) / seconds},
                       {"cpu_seconds_per_sample", (cpu_seconds_with_workers() - cpu_start) / count},
                       {"serial_seconds_per_sample", (thread_seconds() - serial_start) / count},
                       {"peak_memory_bytes", peak_memory_bytes()},
                       {"private_memory_bytes", private_memory_bytes()},
                       {"samples", samples},
                       {"step", batches},
                       {"seconds", seconds},
                       {"threads", graph.budget().threads},
                       {"devices", graph.devices().list()},
                       {"nodes", node_table(path)},
                       {"findings", assembly.findings().list()}});
}

Value measure_data(Assembly& assembly, const Span& span) {
  const Budget& budget = assembly.graph().budget();
  const DataPath& path = assembly.paths().back();
  announce(assembly, path);
  Engine engine(budget.threads);
  Pipeline pipeline(engine, path, budget);
  pipeline.start({}, span.batches);
  return measure(assembly, path, span, [&] {
    std::int64_t samples = 0;
    for (int replica = 0; replica < budget.replicas; ++replica) {
      samples += contract::sample_count(pipeline.take(replica).batch.attributes);
    }
    return samples;
  });
}

// A device is at most a step behind, at the start as at the end, so the rate is its own.
Value measure_training(TrainingPlan& plan, const Span& span, bool same_batch) {
  const Budget& budget = plan.graph().budget();
  announce(plan.assembly(), plan.data());
  Engine engine(budget.threads);
  Pipeline pipeline(engine, plan.data(), budget, plan.cuts());
  pipeline.start({}, same_batch ? 1 : span.batches);
  std::vector<std::shared_ptr<Record>> slices(std::size_t(budget.replicas));
  ReplicaPool replica_pool(engine, plan);
  std::int64_t step = 0;
  std::vector<std::int64_t> tokens;  // by step
  const auto count_tokens = [&](const OpenReplica& replica, const std::optional<contract::StepResult>& result) {
    if (replica.leads() && result && result->tokens) tokens.push_back(*result->tokens);
  };
  Value result = measure(plan.assembly(), plan.data(), span, [&] {
    std::atomic<std::int64_t> samples = 0;
    ++step;
    replica_pool.each([&](OpenReplica& replica) {
      std::shared_ptr<Record>& slice = slices[std::size_t(replica.number())];
      if (!slice || !same_batch) slice = std::make_shared<Record>(pipeline.take(replica.number()).batch);
      samples += contract::sample_count(slice->attributes);
      const bool owes_result = replica.has_pending();
      count_tokens(replica, replica.train(slice, std::min(step, plan.steps())));
      if (owes_result) count_tokens(replica, replica.collect());
    });
    return samples.load();
  });
  replica_pool.each([&](OpenReplica& replica) {
    if (replica.has_pending()) count_tokens(replica, replica.collect());
    replica.settle();
  });
  if (std::ssize(tokens) == step) {
    result.entry("tokens_per_second") =
        double(std::reduce(tokens.end() - result["step"].integer(), tokens.end())) / result["seconds"].real();
  }
  result.entry("nodes").append(node_row(plan.trainer(), plan.assembly().stage(plan.trainer()).load));
  return result;
}

std::vector<std::string> result_lines(const Value& result, Assembly& assembly) {
  const double rate = result["samples_per_second"].real();
  std::vector<std::string> lines{
      formatted("{} samples/s on {}: {} in {}, {:.4g} ms of CPU each, {} MiB at most", rate_text(rate),
                counted(result["threads"].integer(), "thread"), counted(result["samples"].integer(), "sample"),
                duration_text(result["seconds"].real()), 1e3 * result["cpu_seconds_per_sample"].real(),
                result["peak_memory_bytes"].integer() / (1 << 20)),
      formatted("  {:<28}{:>12}{:>20}", "node", "us/sample", "queue (mean, peak)")};
  for (const Value& node : result["nodes"].items()) {
    lines.push_back(formatted("  {:<28}{:>12.1f}{:>15.1f}{:>5}", node["node"].text(),
                              1e6 * node["busy_seconds"].real() / std::max(1.0, node["samples"].real()),
                              node["queue_mean"].real(), node["queue_peak"].integer()));
  }
  for (const Value& node : result["nodes"].items()) {
    if (node["storage_seconds"].real() == 0) continue;
    lines.push_back(formatted("{} also waits {:.3g} ms per sample for storage, and reads ahead to hide it",
                              node["node"].text(), 1e3 * node["storage_seconds"].real() / node["samples"].real()));
  }
  if (const Value& tokens = result["tokens_per_second"]; !tokens.is_null()) {
    lines.push_back(with_commas(std::llround(tokens.real())) + " tokens/s");
  }
  const auto busiest = std::ranges::max_element(result["nodes"].items(), {},
                                                [](const Value& node) { return node["busy_seconds"].real(); });
  lines.push_back(result.contains("bottleneck") ? verdict_text(result["bottleneck"])
                                                : "busiest: " + (*busiest)["node"].text());
  std::ranges::copy(loss_lines(assembly), std::back_inserter(lines));
  return lines;
}

}  // namespace

int bench_command(const Options& options) {
  const Graph graph(options.document(), !options.trainer);
  // The first batches pay for their buffers' page faults and, on a GPU, for pinning them and for cuDNN's trials.
  Span span{.warm_up_batches = 4, .seconds = options.seconds.value_or(5), .prints_progress = options.progress};
  const std::unique_ptr<Tracer> tracer = options.open_tracer(0);
  if (options.trainer) {
    graph.devices().require_the_named_gpus();
    TrainingPlan plan(graph);
    plan.assembly().trace_into(tracer.get());
    // The short batch at an epoch's end is a new shape.
    if (!graph.devices().on_cpu()) {
      span.warm_up_batches += std::clamp<std::int64_t>(plan.data().sampler.batches_per_epoch(), 8, 32);
    }
    const Value result = measure_training(plan, span, options.same_batch);
    print_result(options, result, result_lines(result, plan.assembly()));
    return stop_status();
  }
  Assembly assembly(graph, graph.batchers_up_to(options.chain));
  assembly.trace_into(tracer.get());
  if (!graph.devices().on_cpu()) span.warm_up_batches *= 4;
  const Value result = measure_data(assembly, span);
  print_result(options, result, result_lines(result, assembly));
  return stop_status();
}

int run_data_only(const Options& options, const Graph& graph) {
  Assembly assembly(graph, {&graph.batcher()});
  const std::unique_ptr<Tracer> tracer = options.open_tracer(0);
  assembly.trace_into(tracer.get());
  const Sampler& sampler = assembly.paths().front().sampler;
  const std::int64_t steps = planned_steps(graph.run(), sampler).value_or(sampler.batches_per_epoch());
  warn("the graph has no trainer, so only its data path runs, and no run folder is made");
  const DataPath& path = assembly.paths().front();
  const Measures before = Measures::of(path, 0);
  Value result = measure_data(assembly, {.batches = std::min(steps, options.stop_after.value_or(steps))});
  result.entry("bottleneck") =
      judge_data(assembly, path, Measures::of(path, result["samples"].integer()).since(before)).table();
  result.entry("status") = result["step"].integer() == steps ? "done" : "stopped";
  print_result(options, result, result_lines(result, assembly));
  return stop_status();
}

}  // namespace flowrun::runtime
