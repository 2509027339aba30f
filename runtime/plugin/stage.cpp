#include "runtime/plugin/stage.hpp"

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/locations.hpp"
#include "runtime/base/status.hpp"
#include "runtime/plugin/demo.hpp"
#include "runtime/plugin/parameters/binder.hpp"

namespace flowrun::runtime {
namespace {

void check_fingerprints(const Plugin& parent, const Plugin& child, const std::string& label) {
  const auto fingerprint = [](const Plugin& plugin) -> std::string {
    return plugin.functions().fingerprint != nullptr ? plugin.functions().fingerprint : "";
  };
  if (fingerprint(parent) == fingerprint(child)) return;
  throw Refusal(
      formatted("{}: the plugin \"{}\" was built for \"{}\", but \"{}\" for \"{}\"\n  rebuild {} as flowrun was built",
                label, child.name(), fingerprint(child), parent.name(), fingerprint(parent), child.file().string()));
}

// Of a path, or a list of them.
Value with_demos_generated(const Value& value, const std::string& label, Catalog& catalog) {
  if (value.type() == Value::Type::text) {
    return value.text().starts_with(demo_prefix) ? Value(demo_path(value.text(), label, catalog).string()) : value;
  }
  if (value.type() != Value::Type::list) return value;
  Value paths = Value::list();
  for (const Value& item : value.items()) paths.append(with_demos_generated(item, label, catalog));
  return paths;
}

}  // namespace

Stage::Stage(const Plugin& plugin, Value parameters, std::string label, Catalog& catalog, Findings& findings)
    : plugin_(plugin), label_(std::move(label)), findings_(findings), processes_(catalog.processes) {
  for (const Value& declaration : plugin.schema()["parameters"].items()) {
    const std::string& name = declaration["name"].text();
    if (!parameters.contains(name)) continue;
    Value& value = parameters.entry(name);
    if (declaration["type"] == Value("path") || declaration["item"] == Value("path")) {
      value = with_demos_generated(value, label_, catalog);
      if (value.type() == Value::Type::text) paths_.emplace_back(value.text());
      for (const std::string& path : value.texts()) paths_.emplace_back(path);
    }
    if (declaration["type"].text() == "plugin") {
      const Plugin& inner = catalog.load(value["type"].text());
      check_fingerprints(plugin, inner, label_);
      Value own = value;
      own.erase("type");
      children_[name] = {declaration["ability"].text(),
                         std::make_unique<Stage>(inner, own, formatted("{}, {} \"{}\"", label_, name, inner.name()),
                                                 catalog, findings)};
    }
  }
  check(plugin.functions().create(this, ValueView(parameters).get(), &instance_));
}

Stage::~Stage() { plugin_.functions().destroy(instance_); }

Value Stage::setup(const Value& run, Value stream) {
  const SetUpScope scope;
  const Value& schema = plugin_.schema();
  Value& fields = stream.entry(&contract::Stream::fields);
  if (fields.is_null()) fields = Value::table();
  for (const std::string& name : schema["removes"].texts()) fields.erase(name);
  for (const std::string& name : schema["makes"].keys()) {
    // A field that is made anew under its name stays normalised, as in Record::add.
    if (fields[name][&contract::FieldDescription::meaning] != schema["makes"][name]) {
      fields.entry(name) = Value::table({{"meaning", schema["makes"][name]}});
    }
    fields.entry(name).erase(&contract::FieldDescription::changed_by);
  }
  for (auto& [parameter, child] : children_) stream = child.stage->setup(run, std::move(stream));
  if (plugin_.functions().setup == nullptr) return stream;
  Value changed = stream;
  check(plugin_.functions().setup(instance_, ValueView(run).get(), ValueView(stream).get(), changed.receiver()));
  return changed;
}

const void* Stage::ability(const char* id, std::size_t least_size) const {
  if (!plugin_.has(id)) throw Refusal(formatted("{}: the plugin \"{}\" is not a {}", label_, plugin_.name(), id));
  const void* table = plugin_.functions().ability(id);
  if (*static_cast<const std::size_t*>(table) < least_size) {
    throw Refusal(formatted("{}: the plugin's flowrun_{} is incomplete\n  set its `size` to its sizeof", label_, id));
  }
  return table;
}

std::int64_t Stage::sample_count() const {
  std::int64_t count = 0;
  check(ability<flowrun_reader>(FLOWRUN_READER).count(instance_, &count));
  return count;
}

std::vector<std::int64_t> Stage::labels_of(std::int64_t index) const {
  Value answer;
  check(ability<flowrun_labelled>(FLOWRUN_LABELLED).labels(instance_, index, answer.receiver()));
  std::vector<std::int64_t> labels;
  for (const Value& label : answer.items()) labels.push_back(label.integer());
  return labels;
}

Value Stage::save_state() const {
  Value state;
  check(ability<flowrun_state>(FLOWRUN_STATE).save(instance_, state.receiver()), "a snapshot");
  return state;
}

void Stage::load_state(const Value& state) const {
  check(ability<flowrun_state>(FLOWRUN_STATE).load(instance_, ValueView(state).get()), "the checkpoint");
}

void Stage::check(flowrun_status status, const std::string& subject) const {
  try {
    runtime::check(status);
  } catch (const std::runtime_error& error) {
    // Outside a sample's path there is nothing to skip: unreadable data is refused.
    const bool is_refused = status == FLOWRUN_REFUSED || status == FLOWRUN_UNREADABLE;
    detail::raise(is_refused                      ? FLOWRUN_REFUSED
                  : status == FLOWRUN_UNAVAILABLE ? status
                                                  : FLOWRUN_FAILED,
                  formatted("{}{}{}: {}", label_, subject.empty() ? "" : ", at ", printable(subject),
                            with_name_on_one_line(error.what(), subject)));
  }
}

std::unique_ptr<Stage> create_with_defaults(const std::string& name, Catalog& catalog, Findings& findings) {
  const Plugin& plugin = catalog.load(name);
  const Value parameters = bind_parameters(plugin, {.origin = {name, 0, {}}}, catalog, "");
  return std::make_unique<Stage>(plugin, parameters, name, catalog, findings);
}

}  // namespace flowrun::runtime
