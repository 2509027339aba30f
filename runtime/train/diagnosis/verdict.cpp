#include "runtime/train/diagnosis/verdict.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/contracts/stream.hpp>
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/storage/traffic.hpp"
#include "runtime/setup/streams.hpp"

namespace flowrun::runtime {
namespace {

std::string percent(double share) { return formatted("{:.0f}%", 100 * share); }

std::vector<std::string> flags_for(const Remedy& remedy) {
  constexpr std::string_view threads = "run.threads=";
  std::vector<std::string> words;
  for (const std::string& assignment : remedy.sets) {
    words.emplace_back(assignment.starts_with(threads) ? "--threads" : "--set");
    words.push_back(assignment.substr(assignment.starts_with(threads) ? threads.size() : 0));
  }
  return words;
}

template <class T>
Remedy by_setting(std::string advice, const std::string& owner, const char* key, const T& value) {
  return {{}, std::move(advice), {formatted("{}.{}={}", owner, key, value)}};
}

class Judge {
 public:
  Judge(const Assembly& assembly, const DataPath& path, const Measures& measures)
      : assembly_(assembly), path_(path), measures_(measures), budget_(assembly.graph().budget()) {}

  Verdict of_data() const {
    if (const auto obstacle = main_obstacle(measures_)) {
      const auto [node, cause] = *obstacle;
      const double share = measures_.nodes[node].stalls.at(std::size_t(cause)) / measures_.stalled();
      return cause == Stall::storage ? of_storage(node)
             : cause == Stall::queue ? of_queue(node, share)
                                     : of_concurrency(node, share);
    }
    const auto busiest = std::ranges::max_element(measures_.nodes, {}, &NodeMeasures::busy);
    const PathNode& at = path_.nodes[std::size_t(busiest - measures_.nodes.begin())];
    const bool decodes = at.stage != nullptr && is_decoder(*at.node, assembly_.stream(*at.node));
    Verdict verdict{at.node,
                    decodes       ? "decoding"
                    : at.augments ? "augmenter"
                                  : "data",
                    formatted("takes {:.3g} ms a sample, {} of the data path's time",
                              1e3 * busiest->busy / std::max(1.0, busiest->samples),
                              percent(busiest->busy / std::max(1e-9, measures_.busy())))};
    if (blame_other_processes(verdict)) return verdict;
    advise_on_threads(verdict);
    if (!path_.fuse) {
      verdict.remedies.push_back(by_setting("make pixels once, not after every stage", "run", "fuse", true));
    }
    add_suggestions(verdict, at.node);
    if (at.augments) {
      verdict.remedies.push_back(by_setting("lower its `probability` or move it behind the resize; or train without it",
                                            at.node->id, "enabled", false));
    }
    if (budget_.threads >= budget_.cores) {
      verdict.remedies.push_back({{}, "take a machine with more cores; `flowrun profile` says how many"});
    }
    return verdict;
  }

  Verdict of_model(const GraphNode& trainer) const {
    const double computing = measures_.mean_share(Activity::computing);
    const double made = measures_.nodes[path_.last_place()].samples;
    const double supply = budget_.threads * budget_.processes * made / measures_.busy();
    const double demand = measures_.samples / (computing * measures_.seconds) / budget_.replicas;
    Verdict verdict{&trainer, "model", formatted("busy {} of the time", percent(computing))};
    // A run of a few steps may have made all its batches before the second.
    if (made > 0) {
      verdict.evidence +=
          "; the data path could feed " +
          counted(std::max<std::int64_t>(budget_.replicas, std::int64_t(supply / demand)), "such replica");
    }
    if (blame_other_processes(verdict)) return verdict;
    const bool on_cpu = assembly_.graph().devices().on_cpu();
    if (on_cpu && measures_.cores.own > 0.5 * budget_.threads * measures_.seconds) advise_on_threads(verdict);
    add_suggestions(verdict, &trainer);
    const auto spare = std::int64_t(assembly_.graph().devices().spare());
    verdict.remedies.push_back({{},
                                spare > 0 ? formatted("give the {} work, with a larger batch at {} and a rate to match",
                                                      counted(spare, "idle GPU"), path_.batcher().id)
                                          : "add devices; `flowrun profile` predicts the speed on more"});
    return verdict;
  }

  // A replica that is late itself waits for the exchange alone, and the others for that one too.
  Verdict of_exchange(const GraphNode& trainer) const {
    const std::vector<double> shares = measures_.shares(Activity::exchange);
    const auto latest = std::ranges::min_element(shares, {}, [](double share) { return share < 0 ? 2 : share; });
    const double mean = measures_.mean_share(Activity::exchange);
    Verdict verdict{assembly_.graph().active(Role::collective).at(0), "exchange",
                    formatted("takes {} of the replicas' time, beyond what the backward pass hides", percent(mean))};
    if (*latest < 0.4 * mean) {
      const int group = get_key(assembly_.stream(trainer), &contract::Stream::group);
      verdict = {&trainer,
                 "straggler",
                 formatted("is slower in replica {}, for which the others wait {} of their time",
                           latest - shares.begin(), percent(std::ranges::max(shares))),
                 {{{}, straggler_advice(budget_.replicas, group)}}};
    }
    if (!blame_other_processes(verdict)) add_suggestions(verdict, nullptr);
    return verdict;
  }

  Verdict of_pauses(Role role, Activity activity, const GraphNode& trainer) const {
    const GraphNode* busiest = &trainer;
    double longest = -1;
    for (const GraphNode* node : assembly_.graph().active(role)) {
      if (!assembly_.has(*node) || (role == Role::observer && !has_held_up(*node))) continue;
      const NodeLoad& load = assembly_.stage(*node).load;
      const double work = role == Role::evaluator ? double(load.samples) : load.busy_seconds();
      if (work > longest) std::tie(busiest, longest) = std::pair(node, work);
    }
    Verdict verdict{busiest, activity_names.at(std::size_t(activity)),
                    formatted("holds the training up for {} of the time", percent(measures_.mean_share(activity)))};
    if (role == Role::observer && busiest == &trainer && measures_.snapshots == 0) {
      verdict.kind = "logging";
      verdict.evidence = formatted("has such short steps that logging them takes {} of the time",
                                   percent(measures_.mean_share(activity)));
    }
    add_suggestions(verdict, busiest);
    if (verdict.remedies.empty()) {
      verdict.remedies.push_back({{}, "make the steps larger, or put the run on a faster disk with --out"});
    }
    return verdict;
  }

  Verdict of_copying() const {
    const bool sends_windows = assembly_.graph().images() == "windows";
    Verdict verdict{
        &path_.batcher(),
        "copying",
        formatted("has its batches ready, and the trainer waits {} of its time while they get to the device",
                  percent(measures_.mean_share(Activity::copying))),
        {sends_windows ? by_setting("if the photos are much larger than the model's input, resample them on the CPU",
                                    "run", "images", "floats")
                       : by_setting("decode on the CPU, and send 8-bit windows", "run", "images", "windows")}};
    if (!path_.batch_stages().empty()) {
      verdict.remedies = {by_setting("send half the bytes, if the stages on whole batches can take them",
                                     path_.batcher().id, "dtype", "float16")};
    }
    return verdict;
  }

 private:
  // An observer's own time also has the run's last checkpoint in it, which is no choice and lies outside the stretch.
  bool has_held_up(const GraphNode& observer) const {
    if (measures_.snapshots > 0) return true;
    const double paused = measures_.replicas.front().at(std::size_t(Activity::checkpoints));
    return !observer.plugin->has(FLOWRUN_STORE) && assembly_.stage(observer).load.busy_seconds() > paused / 2;
  }

  Verdict of_storage(std::size_t node) const {
    const NodeMeasures& reader = measures_.nodes[node];
    Verdict verdict{path_.nodes[node].node, "storage",
                    formatted("waits {:.3g} ms a sample for storage, more than reading ahead hides",
                              1e3 * reader.storage / std::max(1.0, reader.samples))};
    if (const Traffic remote = traffic(); remote.reads > 0) return of_remote_storage(std::move(verdict), remote);
    add_suggestions(verdict, nullptr);
    verdict.remedies.push_back({{}, "copy the data to a local disk; `flowrun pack` makes a few large files of it"});
    return verdict;
  }

  Verdict of_remote_storage(Verdict verdict, const Traffic& remote) const {
    const bool is_latency = remote.is_held_up_by_latency();
    verdict.kind = is_latency ? "latency" : "bandwidth";
    verdict.evidence = formatted(
        "is held up by the storage's {}: {:.3g} MB/s arrive; a read of {} kB takes {:.0f} ms, and a round trip {:.0f} "
        "ms",
        verdict.kind, 1e-6 * double(remote.bytes) / remote.busy_seconds,
        with_commas(remote.bytes / remote.reads / 1000), 1e3 * remote.seconds / double(remote.reads),
        1e3 * remote.quickest);
    add_suggestions(verdict, nullptr);
    verdict.remedies.push_back(
        {{},
         is_latency ? "make fewer and larger reads: `flowrun pack` the data, and read it with a `shuffle_window`"
                    : "raise run.storage_cache to the data's size, so that only the first epoch fetches it"});
    verdict.remedies.push_back({{}, "train in the region where the data lies"});
    return verdict;
  }

  Verdict of_queue(std::size_t node, double share) const {
    const GraphNode& owner = *path_.nodes[node].node;
    const int now = owner.keys.queue.value_or(owner.role == Role::batcher ? 3 : 2 * budget_.threads);
    Verdict verdict{&owner,
                    "queue",
                    formatted("has too short a queue, which leaves {} of the threads idle", percent(share)),
                    {by_setting("lengthen it", owner.id, "queue", std::max({8, 4 * now, 2 * budget_.threads}))}};
    if (owner.role == Role::batcher && assembly_.graph().run().memory) {
      verdict.remedies.push_back({{}, "raise run.memory, which the queue shrinks to fit"});
    }
    return verdict;
  }

  Verdict of_concurrency(std::size_t node, double share) const {
    const GraphNode& owner = *path_.nodes[node].node;
    const bool serial = owner.plugin->schema()["serial"].flag();
    const NodeMeasures& own = measures_.nodes[node];
    const std::string cost =
        owner.role == Role::batch_transform
            ? formatted("takes {:.3g} ms a sample and ", 1e3 * own.busy / std::max(1.0, own.samples))
            : "";
    return {
        &owner,
        "concurrency",
        formatted("{}runs on {} at most, which leaves {} of them idle", cost,
                  counted(owner.concurrency().value_or(1), "thread"), percent(share)),
        {serial
             ? Remedy{{},
                      "make the stage thread-safe and remove its `serial()`, or start several processes with torchrun"}
             : by_setting("let it use all", owner.id, "concurrency", budget_.threads)}};
  }

  // Those of a node, or with null those of any.
  void add_suggestions(Verdict& verdict, const GraphNode* owner) const {
    const bool keeps_samples =
        std::ranges::any_of(path_.readers, [](const PathReader& reader) { return reader.keeper.has_value(); });
    for (const auto& [node, remedy] : assembly_.remedies()) {
      const bool concerns_training =
          node->role >= Role::trainer || std::ranges::count(path_.nodes, node, &PathNode::node) > 0;
      if (std::ranges::count(remedy.cures, verdict.kind) == 0 || !concerns_training ||
          (owner != nullptr && node != owner)) {
        continue;
      }
      // What spares the storage is a cache, and one is there.
      if (!keeps_samples || std::ranges::count(remedy.cures, "storage") == 0) verdict.remedies.push_back(remedy);
    }
  }

  void advise_on_threads(Verdict& verdict) const {
    if (budget_.threads == budget_.cores) return;
    verdict.remedies.push_back(
        by_setting(budget_.threads < budget_.cores ? "use all cores" : "use no more threads than there are cores",
                   "run", "threads", budget_.cores));
  }

  // Threads of this run wait for a core, and others have taken some that it counts on.
  bool blame_other_processes(Verdict& verdict) const {
    const CoreUse& use = measures_.cores;
    const double others = (use.by_all - use.own * budget_.on_same_cores) / measures_.seconds;
    const double left = (use.cores - others) / budget_.on_same_cores;
    const bool is_delayed = use.delayed > 0.2 * std::max(use.own, measures_.seconds);
    if (measures_.seconds < 0.5 || !is_delayed || left > 0.8 * std::min(budget_.threads, budget_.cores)) return false;
    verdict.kind = "other_processes";
    verdict.evidence =
        formatted("waits for the CPU: other processes take {:.1f} of its {}", others, counted(use.cores, "core"));
    verdict.remedies = {{{}, "stop them, which `top` shows, or give each job cores of its own with `taskset`"}};
    if (const int fitting = std::max(1, int(std::lround(left))); fitting < budget_.threads) {
      verdict.remedies.push_back(by_setting("use only what is left", "run", "threads", fitting));
    }
    return true;
  }

  const Assembly& assembly_;
  const DataPath& path_;
  const Measures& measures_;
  const Budget& budget_;
};

}  // namespace

std::optional<std::pair<std::size_t, Stall>> main_obstacle(const Measures& measures) {
  // With two threads, a node that keeps one of them idle a third of the time comes to a sixth.
  double longest = 0.15 * measures.stalled();
  std::optional<std::pair<std::size_t, Stall>> found;
  for (std::size_t node = 0; node < measures.nodes.size(); ++node) {
    for (const Stall cause : {Stall::concurrency, Stall::queue, Stall::storage}) {
      const double seconds = measures.nodes[node].stalls.at(std::size_t(cause));
      if (seconds > longest) found = {node, cause};
      longest = std::max(longest, seconds);
    }
  }
  return found;
}

std::string straggler_advice(int replicas, int group) {
  const std::string multiple = group > 1 ? formatted("{} ({} times a group of {})", std::int64_t{replicas} * group,
                                                     counted(replicas, "replica"), group)
                                         : "the replicas";
  return formatted("make the batch a multiple of {}, and see whether that device is weaker, hot or shared", multiple);
}

Verdict judge_data(const Assembly& assembly, const DataPath& path, const Measures& measures) {
  return Judge(assembly, path, measures).of_data();
}

Setback main_setback(const Measures& measures, const Budget& budget) {
  constexpr std::array<std::pair<Activity, double>, 5> thresholds{{{Activity::waiting, 0.1},
                                                                   {Activity::copying, 0.1},
                                                                   {Activity::exchange, 0.25},
                                                                   {Activity::evaluation, 0.25},
                                                                   {Activity::checkpoints, 0.1}}};
  Setback worst;
  for (const auto& [activity, threshold] : thresholds) {
    const double share = measures.mean_share(activity);
    if (share > std::max(worst.share, threshold)) worst = {activity, share};
  }
  // Where the data path takes nearly all cores, the replicas come late to the exchange for want of one.
  const bool is_crowded = measures.busy() / budget.processes > 0.7 * budget.cores * measures.seconds;
  worst.lies_with_data = worst.activity == Activity::waiting || (worst.activity == Activity::exchange && is_crowded);
  return worst;
}

Verdict judge_training(const ReplicaPlan& plan, const Measures& measures) {
  const auto [worst, share, lies_with_data] = main_setback(measures, plan.graph().budget());
  const Judge judge(plan.assembly(), plan.data(), measures);
  if (lies_with_data) {
    Verdict verdict = judge.of_data();
    verdict.evidence +=
        formatted("; the trainer waits {} of its time for {}", percent(share),
                  worst == Activity::waiting ? "data" : "replicas that the data path keeps from the cores");
    return verdict;
  }
  if (worst == Activity::exchange) return judge.of_exchange(plan.trainer());
  if (worst == Activity::evaluation) return judge.of_pauses(Role::evaluator, worst, plan.trainer());
  if (worst == Activity::checkpoints) return judge.of_pauses(Role::observer, worst, plan.trainer());
  if (worst == Activity::copying) return judge.of_copying();
  return judge.of_model(plan.trainer());
}

Value Verdict::table() const {
  constexpr std::size_t most_remedies = 3;
  std::string advice = evidence;
  Value flags = Value::list();
  for (const Remedy& remedy : std::span(remedies).first(std::min(most_remedies, remedies.size()))) {
    std::vector<std::string> words = flags_for(remedy);
    if (flags.size() == 0) flags = Value::list(words);
    for (std::string& word : words) word = shell_word(word);
    advice += formatted("\n  {}{}{}", remedy.advice, words.empty() ? "" : ": ", join(words, " "));
  }
  return Value::table({{"node", node->id}, {"kind", kind}, {"advice", advice}, {"flags", flags}});
}

std::string verdict_text(const Value& verdict) {
  return formatted("bottleneck: {}, {}", verdict["node"].text(), verdict["advice"].text());
}

}  // namespace flowrun::runtime
