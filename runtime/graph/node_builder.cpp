#include "runtime/graph/node_builder.hpp"

#include <algorithm>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/graph/own_keys.hpp"
#include "runtime/plugin/parameters/faults.hpp"

namespace flowrun::runtime {
namespace {

class NodeBuilder {
 public:
  NodeBuilder(Document& document, Binder& binder, bool data_only, std::deque<GraphNode>& storage)
      : binder_(binder), defaults_(document.defaults), data_only_(data_only) {
    for (Setting& chain : document.chains.items) {
      for (Setting& table : chain.items) {
        const std::string name = node_name(table);
        GraphNode& node = storage.emplace_back(
            GraphNode{.chain = chain.key, .name = name, .id = chain.key + "." + name, .origin = table.origin});
        if (const Entry* twin = find(node.id)) {
          refuse(table.origin, formatted("there already is a node {}, at {}", node.id, twin->node->origin.text()),
                 "give one of them a `name`");
        }
        entries_.push_back({&node, &table, &table == chain.items.data() ? nullptr : &entries_.back()});
      }
    }
  }

  std::vector<GraphNode*> build() {
    faults_.attempt([&] {
      for (Entry& entry : entries_) visit(entry);
    });
    faults_.raise();
    for (GraphNode* node : sorted_) resolve_references(*node);
    return sorted_;
  }

 private:
  enum class State : std::uint8_t { new_entry, open, done, left_out };

  struct Entry {
    GraphNode* node;
    Setting* table;
    Entry* above;
    State state = State::new_entry;
    GraphNode* batcher = nullptr;  // whose batches it gives

    const Origin& origin_of(std::string_view key) const {
      const Setting* setting = table->find(key);
      return setting != nullptr ? setting->origin : node->origin;
    }
  };

  Entry* find(const std::string& id) {
    const auto found = std::ranges::find(entries_, id, [](const Entry& entry) { return entry.node->id; });
    return found == entries_.end() ? nullptr : &*found;
  }

  Entry& named(const std::string& name, const Entry& asker, const std::string& key) {
    const std::string& chain = asker.node->chain;
    if (Entry* entry = find(name.find('.') == std::string::npos ? chain + "." + name : name)) return *entry;
    std::vector<std::string> names;
    names.reserve(entries_.size());
    for (const Entry& entry : entries_) names.push_back(entry.node->chain == chain ? entry.node->name : entry.node->id);
    refuse(asker.origin_of(key), formatted("{}.{} names \"{}\", but there is no such node", asker.node->id, key, name),
           did_you_mean(name, names) + "the nodes are: " + join(names));
  }

  // Only its plugin tells whether a stage after a batcher changes the batches, but the trainer's needs LibTorch. A
  // stage on samples stays too, to be refused.
  bool lies_beyond_the_data(Entry& entry, const Entry* input) {
    if (!data_only_ || input == nullptr) return false;
    if (input->state == State::left_out) return true;
    if (input->batcher == nullptr) return false;
    Setting& stage = *entry.table->find("stage");
    if (stage.scalar == Value("trainer")) {
      input->batcher->feeds_absent_trainer = true;
      return true;
    }
    Role role = Role::trainer;
    faults_.attempt([&] { role = role_of(binder_.load(stage, entry.node->id + ".stage"), *entry.node); });
    if (role == Role::trainer) input->batcher->feeds_absent_trainer = true;
    return role != Role::batch_transform && role != Role::transform;
  }

  void visit(Entry& entry) {
    if (entry.state == State::open) refuse_cycle(entry);
    if (entry.state != State::new_entry) return;
    entry.state = State::open;
    path_.push_back(entry.node->id);
    std::vector<Entry*> inputs = named_inputs(entry);
    for (Entry* input : inputs) visit(*input);
    if (lies_beyond_the_data(entry, inputs.empty() ? entry.above : inputs[0])) {
      entry.state = State::left_out;
    } else {
      if (!faults_.attempt([&] { bind(entry); }) && entry.node->plugin == nullptr && inputs.empty()) {
        entry.node->role = Role::reader;  // which needs no input, and so causes no second fault
      }
      if (inputs.empty() && entry.node->role != Role::reader) inputs.push_back(&input_above(entry));
      connect(entry, inputs);
      if (entry.node->role == Role::batcher) entry.batcher = entry.node;
      if (entry.node->role == Role::batch_transform) entry.batcher = inputs[0]->batcher;
      entry.state = State::done;
      sorted_.push_back(entry.node);
    }
    path_.pop_back();
  }

  [[noreturn]] void refuse_cycle(const Entry& entry) {
    std::vector<std::string> cycle(std::ranges::find(path_, entry.node->id), path_.end());
    cycle.push_back(entry.node->id);
    std::ranges::reverse(cycle);
    refuse(entry.origin_of("from"), "the graph has a cycle: " + join(cycle, " -> "),
           "change a `from`, so that all flows one way");
  }

  std::vector<Entry*> named_inputs(Entry& entry) {
    std::vector<Entry*> inputs;
    Setting* from = entry.table->find("from");
    if (from == nullptr) return inputs;
    const Value declaration = Value::table({{"type", "list"}, {"item", "text"}});
    for (const std::string& name : binder_.bind(declaration, *from, entry.node->id + ".from", "").texts()) {
      Entry* input = &named(name, entry, "from");
      if (std::ranges::count(inputs, input) > 0) {
        refuse(from->origin, formatted("{} reads from {} twice", entry.node->id, name), "name each input once");
      }
      inputs.push_back(input);
    }
    return inputs;
  }

  Entry& input_above(const Entry& entry) {
    if (entry.above == nullptr) {
      refuse(entry.node->origin, formatted("{} has no input", entry.node->id),
             "start the chain with a reader, or add `from`");
    }
    visit(*entry.above);
    return *entry.above;
  }

  void bind(Entry& entry) {
    GraphNode& node = *entry.node;
    node.plugin = &binder_.load(*entry.table->find("stage"), node.id + ".stage");
    node.role = role_of(*node.plugin, node);
    if (node.role == Role::batch_transform) refuse_sample_keys(entry);
    Value declarations = declarations_of<NodeKeys>();
    const Value more = keys_of_its_kind(*node.plugin);
    for (const Value& declaration : more.items()) declarations.append(declaration);
    declarations = with_defaults(declarations, "[node]", defaults_);
    node.order_is_chosen = entry.table->find("shuffle") != nullptr || defaults_.contains("[node].shuffle");
    std::vector<std::string> reserved;
    for (const Value& declaration : declarations.items()) reserved.push_back(declaration["name"].text());
    for (const Value& declaration : node.plugin->schema()["parameters"].items()) {
      if (const std::string& name = declaration["name"].text(); std::ranges::count(reserved, name) > 0) {
        refuse(
            node.origin,
            formatted("the plugin \"{}\" declares `{}`, which every such node has already", node.plugin->name(), name),
            "rename that parameter in the plugin");
      }
      declarations.append(declaration);
    }
    node.parameters = binder_.bind_table(declarations, *entry.table, node.id,
                                         formatted("`flowrun stages {}` lists them all", node.plugin->name()));
    node.keys = keys_from<NodeKeys>(node.parameters);
    if (node.role == Role::reader) node.reader_keys = keys_from<ReaderKeys>(node.parameters);
    for (const Value& declaration : more.items()) {
      const std::string& name = declaration["name"].text();
      if (node.role != Role::reader && node.parameters.contains(name)) node.span.entry(name) = node.parameters[name];
    }
    for (const std::string& name : reserved) node.parameters.erase(name);
  }

  static void refuse_sample_keys(const Entry& entry) {
    for (const std::string_view key : sample_keys) {
      if (entry.table->find(key) == nullptr) continue;
      refuse(
          entry.origin_of(key), formatted("{} works on whole batches, so it takes no `{}`", entry.node->id, key),
          key == "queue" ? "give that to the batcher, whose `queue` counts the batches here too" : "remove that key");
    }
  }

  static void connect(const Entry& entry, const std::vector<Entry*>& inputs) {
    GraphNode& node = *entry.node;
    if (node.role == Role::reader && !inputs.empty()) {
      refuse(entry.origin_of("from"), formatted("{} is a reader, which has no input", node.id), "remove its `from`");
    }
    const std::vector<double>& shares = node.keys.shares;
    if (!shares.empty() && (shares.size() != inputs.size() || inputs.size() < 2)) {
      refuse(entry.origin_of("shares"),
             formatted("{} has {} for {}", node.id, counted(std::ssize(shares), "share"),
                       counted(std::ssize(inputs), "input")),
             "name several readers in `from`, and give one share for each");
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      GraphNode& input = *inputs[i]->node;
      if (!input.live) continue;
      node.inputs.push_back(&input);
      if (!shares.empty()) node.shares.push_back(shares[i]);
    }
    const bool is_source = node.role == Role::reader || node.role == Role::trainer;
    node.live = (node.role == Role::reader || !node.inputs.empty()) && (node.keys.enabled || !is_source);
    if (!node.live) node.inputs.clear();
    for (GraphNode* input : node.inputs) input->outputs.push_back(&node);
  }

  // Parameters that name another node.
  void resolve_references(GraphNode& node) {
    for (const Value& declaration : node.plugin->schema()["parameters"].items()) {
      const std::string& key = declaration["name"].text();
      if (declaration["type"].text() != "node" || !node.parameters.contains(key)) continue;
      const Entry& asker = *find(node.id);
      const GraphNode& target = *named(node.parameters[key].text(), asker, key).node;
      if (const std::string& ability = declaration["ability"].text();
          target.plugin != nullptr && !target.plugin->has(ability)) {
        refuse(asker.origin_of(key), formatted("{}.{} names {}, which is not a {}", node.id, key, target.id, ability),
               "expected " + expectation(declaration));
      }
      node.parameters.entry(key) = target.id;
    }
  }

  Binder& binder_;
  const Value& defaults_;
  Faults faults_;
  bool data_only_;
  std::deque<Entry> entries_;
  std::vector<std::string> path_;  // of the nodes being visited
  std::vector<GraphNode*> sorted_;
};

}  // namespace

Role role_of(const Plugin& plugin, const GraphNode& node) {
  if (plugin.has(FLOWRUN_PAIR_TRANSFORM)) return Role::transform;
  for (const Role role : {Role::reader, Role::transform, Role::batcher, Role::batch_transform, Role::trainer,
                          Role::collective, Role::evaluator, Role::observer}) {
    if (plugin.has(name_of(role))) return role;
  }
  refuse(node.origin, formatted("the plugin \"{}\" cannot be a node", plugin.name()),
         plugin.has(FLOWRUN_MODEL)
             ? formatted("it is a model: give a trainer model = {{ type = \"{}\" }}", plugin.name())
             : "a node needs an ability, such as `apply` or `read`; docs/plugins.md lists them");
}

std::vector<GraphNode*> build_nodes(Document& document, Binder& binder, bool data_only,
                                    std::deque<GraphNode>& storage) {
  return NodeBuilder(document, binder, data_only, storage).build();
}

}  // namespace flowrun::runtime
