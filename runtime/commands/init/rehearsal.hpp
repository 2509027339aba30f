// A new graph, set up as a run would, except that faults of single samples are only counted.
#pragma once

#include <optional>

#include "runtime/graph/override.hpp"
#include "runtime/plugin/stand_in.hpp"
#include "runtime/setup/training_plan.hpp"

namespace flowrun::runtime {

class Rehearsal {
 public:
  Rehearsal(const Document& document, bool on_cpu) : graph_(on_cpu ? for_the_cpu(document) : document) {
    findings_.keeps_refusals = true;
    graph_.catalog().check = &findings_;
    const bool can_train = !graph_.active(Role::trainer).front()->plugin->has(stand_in_ability);
    assembly_ =
        can_train ? &plan_.emplace(graph_).assembly() : &data_alone_.emplace(graph_, graph_.batchers_up_to("val"));
  }
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;

  const Assembly& assembly() const { return *assembly_; }
  const Findings& findings() const { return findings_; }

  // Null if the trainer's libraries are not installed.
  const TrainingPlan* plan() const { return plan_ ? &*plan_ : nullptr; }

 private:
  static Document for_the_cpu(Document document) {
    apply_assignment(document, "run.devices=cpu", "flowrun init");
    return document;
  }

  Findings findings_;
  Graph graph_;
  std::optional<TrainingPlan> plan_;
  std::optional<Assembly> data_alone_;
  const Assembly* assembly_ = nullptr;
};

}  // namespace flowrun::runtime
