// A snapshot
#pragma once

#include <flowrun/contracts/report.hpp>
#include <flowrun/contracts/stream.hpp>

namespace flowrun::contract {

// This is one stage between a reader and a batcher.
struct PreprocessingStep {
  std::string node;   // Its node.
  std::string stage;  // Its plugin.
  Value parameters;   // Its parameters, with their defaults.

  FLOWRUN_MEMBERS(node, stage, parameters)
};

// `eval` and `predict` need this to run a part of the graph without loading the rest.
struct GraphLayout {
  ByName<std::string> roles;                     // The role of each node, as in `reader`.
  ByName<std::vector<std::string>> validations;  // The nodes of each validation chain, up to its evaluator.
  ByName<bool> decoders;                         // The nodes among those that decode images.
  std::string trainer;                           // The trainer's node.
  Value model;                                   // The trainer's parameter `model`.
  std::vector<std::string> read_classes;         // The classes as the readers give them.

  FLOWRUN_MEMBERS(roles, validations, decoders, trainer, model, read_classes)
};

// A report's `stop_reason` holds after a restart only if these hashes are still the same.
struct StopSettings {
  std::string run;        // The run's own.
  std::string observers;  // That of the observers' parameters.

  FLOWRUN_MEMBERS(run, observers)
};

// These are the attributes of a snapshot, to which a trainer may add its own. Its fields are named `GROUP/NAME`. The
// checkpointer stores the attributes in `state.json`.
struct Snapshot {
  Report report;                                         // The report of its step.
  Stream stream;                                         // The stream that left the trainer.
  ByName<std::vector<PreprocessingStep>> preprocessing;  // What each chain does to its samples.
  GraphLayout layout;                                    // The nodes of the graph.
  Value stages;                                          // What each node's `save_state` has returned.
  std::optional<std::string> unlogged;                   // The lines of `metrics.jsonl` that may not be on the disk.
  // True during the trainer's `save` if it may lend its tensors in place of copies, and wait until they are written.
  std::optional<bool> may_lend;
  std::optional<StopSettings> stop_settings;  // What the report's `stop_reason` was given under.

  FLOWRUN_MEMBERS(report, stream, preprocessing, layout, stages, unlogged, may_lend, stop_settings)
};

}  // namespace flowrun::contract
