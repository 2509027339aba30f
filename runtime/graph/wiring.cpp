#include "runtime/graph/wiring.hpp"

#include <algorithm>
#include <map>

#include "formats/formatted.hpp"

namespace flowrun::runtime {
namespace {

using Nodes = std::set<const GraphNode*>;

Nodes readers_of(const GraphNode& node) {
  Nodes readers = ancestry(node);
  std::erase_if(readers, [](const GraphNode* other) { return other->role != Role::reader; });
  return readers;
}

bool gives_samples(const GraphNode& node) { return node.role == Role::reader || node.role == Role::transform; }

bool gives_batches(const GraphNode& node) { return node.role == Role::batcher || node.role == Role::batch_transform; }

// Null if `node` may follow `input`, and otherwise where it belongs.
const char* misplacement(const GraphNode& node, const GraphNode& input) {
  if (node.role == Role::transform || node.role == Role::batcher) {
    return gives_samples(input) ? nullptr : "it works on single samples, so it belongs before the batcher";
  }
  if (node.role == Role::batch_transform) {
    return gives_batches(input)
               ? nullptr
               : "it works on whole batches, so it belongs after the batcher, and before any trainer or evaluator";
  }
  if (node.role == Role::trainer || node.role == Role::evaluator) {
    return gives_batches(input) ? nullptr : "it belongs right after a batcher";
  }
  if (node.role == Role::collective) {
    return input.role == Role::trainer ? nullptr : "it belongs right after the trainer";
  }
  return gives_samples(input) || gives_batches(input) ? "it belongs after the trainer" : nullptr;
}

void check_inputs(const GraphNode& node) {
  for (const GraphNode* input : node.inputs) {
    if (const char* remedy = misplacement(node, *input)) {
      refuse(node.origin, formatted("{} cannot read from {}", node.id, input->id), remedy);
    }
  }
  if (node.inputs.size() < 2) return;
  if (!gives_samples(*node.inputs[0])) {
    refuse(node.origin, formatted("{} has several inputs", node.id), "branches can only meet before or at the batcher");
  }
  std::size_t total = 0;
  bool all_alike = true;
  for (const GraphNode* input : node.inputs) {
    total += readers_of(*input).size();
    all_alike = all_alike && readers_of(*input) == readers_of(node);
  }
  if (!all_alike && total != readers_of(node).size()) {
    refuse(node.origin, formatted("the inputs of {} share some of their readers but not all", node.id),
           "rejoin the branches of a fork first, and merge readers in another node");
  }
  if (all_alike && !node.shares.empty()) {
    refuse(node.origin, formatted("{} rejoins branches of the same samples, so it takes no `shares`", node.id),
           "remove them");
  }
}

// Both of a pair must come by, and they go on in one chunk, which a join could not match with another branch's.
void check_pairing(const GraphNode& node) {
  for (const GraphNode* at = &node; gives_samples(*at) && !at->outputs.empty(); at = at->outputs[0]) {
    if (at->outputs.size() == 1 && at->outputs[0]->inputs.size() == 1) continue;
    refuse(node.origin, formatted("{} pairs the samples of a batch, but branches part or meet after it", node.id),
           "move it to just before the batcher");
  }
}

void check_outputs(const GraphNode& node) {
  if (node.takes_pairs()) check_pairing(node);
  if (gives_samples(node) && node.outputs.empty()) {
    refuse(node.origin, formatted("nothing reads from {}", node.id),
           "end its chain with a batcher, name it in another node's `from`, or remove it");
  }
  if (!gives_batches(node)) return;
  if (node.role == Role::batcher && !node.keys.enabled) {
    refuse(node.origin, node.id + " cannot be switched off", "for single samples, set its size to 1");
  }
  const auto takes_batches = [](const GraphNode* next) { return next->active() || gives_batches(*next); };
  if (std::ranges::count_if(node.outputs, takes_batches) > 1) {
    refuse(node.origin, node.id + " feeds several nodes", "give each trainer and evaluator a chain of its own");
  }
}

void check_chains_are_apart(const Graph& graph) {
  std::map<const GraphNode*, const GraphNode*> batcher_of;
  for (const GraphNode* batcher : graph.active(Role::batcher)) {
    for (const GraphNode* node : ancestry(*batcher)) {
      if (const auto [first, is_new] = batcher_of.emplace(node, batcher); !is_new) {
        refuse(batcher->origin, formatted("{} and {} are both fed by {}", first->second->id, batcher->id, node->id),
               "give each batcher a reader of its own, since they take samples at different times");
      }
    }
  }
  if (batcher_of.empty()) {
    refuse(graph.document().origin, "the graph makes no batches",
           "it needs a chain from an enabled reader to a batcher");
  }
}

void refuse_second(const std::vector<const GraphNode*>& nodes, const std::string& what) {
  if (nodes.size() > 1) {
    refuse(nodes[1]->origin, formatted("{} is a second {}", nodes[1]->id, what), "keep one of them");
  }
}

void check_training(const Graph& graph) {
  const std::vector<const GraphNode*> trainers = graph.active(Role::trainer);
  refuse_second(trainers, "trainer");
  refuse_second(graph.active(Role::collective), "exchange of gradients");
  std::vector<const GraphNode*> stores = graph.active(Role::observer);
  std::erase_if(stores, [](const GraphNode* node) { return !node->plugin->has(FLOWRUN_STORE); });
  refuse_second(stores, "keeper of checkpoints");
  std::map<std::string, std::vector<const GraphNode*>> evaluators;
  for (const GraphNode* node : graph.active(Role::evaluator)) evaluators[node->chain].push_back(node);
  for (const auto& [chain, nodes] : evaluators) refuse_second(nodes, "evaluator in the chain " + chain);

  if (!trainers.empty() && graph.budget().replicas > 1 && graph.active(Role::collective).empty()) {
    const GraphNode& trainer = *trainers[0];
    for (const GraphNode* node : trainer.outputs) {
      if (node->role == Role::collective) refuse(node->origin, "several replicas need " + node->id, "switch it on");
    }
    refuse(trainer.origin,
           formatted("{} replicas of {} would never share their gradients", graph.budget().replicas, trainer.id),
           formatted("add an all_reduce node after it: --set '{}.all_reduce={{stage=\"all_reduce\", after=\"{}\"}}'",
                     trainer.chain, trainer.name));
  }
}

}  // namespace

Nodes ancestry(const GraphNode& node) {
  Nodes found{&node};
  for (std::vector<const GraphNode*> open{&node}; !open.empty();) {
    const GraphNode* next = open.back();
    open.pop_back();
    for (const GraphNode* input : next->inputs) {
      if (found.insert(input).second) open.push_back(input);
    }
  }
  return found;
}

std::vector<const GraphNode*> batch_stages_after(const GraphNode& batcher) {
  std::vector<const GraphNode*> stages;
  for (const GraphNode* at = &batcher;; stages.push_back(at)) {
    const auto next = std::ranges::find(at->outputs, Role::batch_transform, &GraphNode::role);
    if (next == at->outputs.end()) return stages;
    at = *next;
  }
}

const GraphNode& end_of_data(const GraphNode& batcher) {
  const std::vector<const GraphNode*> stages = batch_stages_after(batcher);
  return *(stages.empty() ? &batcher : stages.back());
}

const GraphNode* consumer_of(const GraphNode& batcher, Role role) {
  const std::vector<GraphNode*>& outputs = end_of_data(batcher).outputs;
  const auto found = std::ranges::find(outputs, role, &GraphNode::role);
  return found != outputs.end() ? *found : nullptr;
}

const GraphNode& batcher_before(const GraphNode& consumer) {
  const GraphNode* at = consumer.inputs.at(0);
  while (at->role == Role::batch_transform) at = at->inputs.at(0);
  return *at;
}

bool is_join(const GraphNode& node) {
  return node.inputs.size() > 1 && readers_of(*node.inputs[0]) == readers_of(node);
}

void check_wiring(const Graph& graph) {
  for (const GraphNode* node : graph.nodes()) check_inputs(*node);
  for (const GraphNode* node : graph.nodes()) {
    if (node->live) check_outputs(*node);
  }
  check_chains_are_apart(graph);
  check_training(graph);
}

}  // namespace flowrun::runtime
