#include "runtime/commands/cli/resumption.hpp"

#include <algorithm>
#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/commands/cli/earlier_runs.hpp"
#include "runtime/graph/defaults.hpp"
#include "runtime/setup/identity.hpp"
#include "runtime/train/run_folder.hpp"
#include "runtime/train/run_mirror.hpp"

namespace flowrun::runtime {
namespace {

namespace fs = std::filesystem;

// Its description as attributes, and its attachments as fields. Without a checkpoint, nothing depends on its classes or
// attachments yet. Empty if the folder holds no run.
Record read_earlier_run(const fs::path& folder, const Cluster& cluster) {
  Record run;
  if (cluster.leads() && storage::is_file(folder / "run.json")) {
    Value description = read_run_description(folder);
    Value files = Value::table();
    if (!has_saved(folder)) {
      description.erase("classes");
    } else if (storage::is_folder(folder / "attachments")) {
      for (const fs::path& file : storage::list(folder / "attachments")) {
        if (storage::is_file(file) && file.extension() != ".partial") {
          files.entry(file.filename().string()) = file.string();
        }
      }
    }
    run = read_attachments(files);
    run.attributes = std::move(description);
  }
  return cluster.broadcast(std::move(run));
}

void restore_from_mirror(const RunKeys& keys, const fs::path& folder, const Cluster& cluster) {
  if (keys.mirror && cluster.leads()) RunMirror(*keys.mirror, folder).restore();
}

void add_plan(PlannedRun& run, const Record& earlier) {
  if (run.graph->active(Role::trainer).empty()) return;
  run.plan = std::make_unique<TrainingPlan>(
      *run.graph, false, Restored{earlier.attributes["classes"].texts(), unpack_attachments(earlier)});
}

void load_graph(PlannedRun& run, const Options& options, const Cluster& cluster, const Record& earlier) {
  run.plan.reset();
  run.graph.reset();
  Document document = options.document();
  document.defaults = earlier.attributes["defaults"];
  run.graph = std::make_unique<Graph>(std::move(document), false, cluster.placement());
}

void plan_as(PlannedRun& run, const Options& options, const Cluster& cluster, const Record& earlier) {
  load_graph(run, options, cluster, earlier);
  await_data(data_known_to(earlier.attributes, *run.graph));
  add_plan(run, earlier);
  if (const Value& format = earlier.attributes["format"]; !format.is_null() && format.integer() < run_format) {
    note("the run keeps the defaults of the release that began it, which CHANGELOG.md corrects; --fresh takes today's");
  }
}

// Those with other defaults than today's, whose hashes may therefore be others too.
Value runs_with_other_defaults(const std::vector<StoredDescription>& runs, const Graph& graph) {
  const Value values = resolved_values(graph);
  const Value defaults = stage_defaults(graph);
  Value found = Value::list();
  for (const auto& [folder, description] : runs) {
    const bool is_dated = description["format"].integer() < run_format || disagree(description["defaults"], defaults);
    if (is_dated && !disagree(description["identity"], values)) found.append(folder);
  }
  return found;
}

// How the graph, set up as that run, differs from it. None if it cannot be set up so.
std::optional<std::vector<std::string>> try_as(PlannedRun& run, const Options& options, const Cluster& cluster,
                                               const Record& earlier, std::string& said) {
  const HeldNotes notes;
  std::optional<std::vector<std::string>> changes;
  try {
    plan_as(run, options, cluster, earlier);
    changes = differences(earlier.attributes["identity"], run.plan->identity());
  } catch (const Refusal&) {
    changes.reset();  // if the fault is the graph's own, its set-up meets it again
  }
  said = notes.text;
  return changes;
}

}  // namespace

PlannedRun plan_run(const Options& options, const Cluster& cluster) {
  PlannedRun run{.folder = options.out};
  if (options.fresh || options.out) {
    if (Document document = options.document(); !options.fresh && document.run.find("mirror") != nullptr) {
      const RunKeys keys = bind_run(document);
      apply_storage_keys(keys, document);
      restore_from_mirror(keys, options.out.value(), cluster);
    }
    plan_as(run, options, cluster, options.fresh ? Record() : read_earlier_run(options.out.value(), cluster));
    return run;
  }
  load_graph(run, options, cluster, {});
  if (run.graph->active(Role::trainer).empty()) return run;

  const std::vector<StoredDescription> stored =
      cluster.leads() ? runs_of(*run.graph) : std::vector<StoredDescription>();
  std::vector<std::string> known;
  for (const StoredDescription& other : stored) {
    std::ranges::copy(data_known_to(other.description, *run.graph), std::back_inserter(known));
  }
  await_data(cluster.share(Value::list(known))[0].texts());
  const std::vector<std::string> dated = cluster.share(runs_with_other_defaults(stored, *run.graph))[0].texts();
  std::string near_miss;
  for (const std::string& folder : dated) {
    std::string said;
    const auto changes = try_as(run, options, cluster, read_earlier_run(folder, cluster), said);
    if (std::ranges::all_of(cluster.share(changes && changes->empty()), &Value::flag)) {
      if (!said.empty()) note_lines(trim(said));
      run.folder = folder;
      return run;
    }
    if (!changes) continue;
    near_miss = formatted(
        "{0} is a run of an earlier release, and differs from this one:\n    {1}\n  a new run starts; --resume --out "
        "{0} continues that one with these changes",
        folder, join(*changes, "\n    "));
  }
  if (!dated.empty()) load_graph(run, options, cluster, {});
  add_plan(run, {});

  // A hash leaves defaults out, so the run in this folder may have other values under the same one.
  const fs::path folder = default_run_folder(run.graph->document().name, run.plan->identity());
  restore_from_mirror(run.graph->run(), folder, cluster);
  const Record earlier = read_earlier_run(folder, cluster);
  const Value& classes = earlier.attributes["classes"];
  const bool differs = disagree(earlier.attributes["defaults"], stage_defaults(*run.graph)) ||
                       (!classes.is_null() && classes.texts() != run.plan->assembly().classes()) ||
                       other_attachment(earlier, run.plan->attachments());
  if (cluster.share(differs)[0].flag()) {
    plan_as(run, options, cluster, earlier);
    run.folder = folder;
  }
  if (earlier.attributes.size() > 0) return run;
  if (near_miss.empty()) near_miss = unfinished_twin(stored, run.plan->identity(), options);
  if (!near_miss.empty()) note(near_miss);
  return run;
}

}  // namespace flowrun::runtime
