// Whether a stage does what its schema and its `setup` promise.
#include <algorithm>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/commands/verify/checks.hpp"
#include "runtime/graph/own_keys.hpp"
#include "runtime/plugin/parameters/binder.hpp"

namespace flowrun::runtime {
namespace {

void check_defaults(const Value& declarations, const std::string& owner, Binder& binder) {
  std::set<std::string> names;
  for (const Value& declaration : declarations.items()) {
    const std::string path = owner + "." + declaration["name"].text();
    if (!names.insert(path).second) throw Error(path + " is declared twice\n  rename one");
    check_defaults(declaration["parameters"], path, binder);
    const std::string& type = declaration["type"].text();
    if (declaration["default"].is_null() || type == "plugin" || type == "table") continue;
    Setting fallback = Setting::of(declaration["default"], {"its default", 0, {}});
    binder.bind(declaration, fallback, path, "");
  }
}

void check_fields(const StageUnderTest& tested, Record& sample) {
  const Value& promised = tested.stream()[&contract::Stream::fields];
  for (const StoredField& field : sample.fields()) {
    if (promised[field.name]["meaning"] == Value(name_of(field.meaning))) continue;
    throw Error(formatted("it gives a field \"{0}\" that it has not declared\n  add makes(\"{0}\", Meaning::{1})",
                          field.name, name_of(field.meaning)));
  }
  for (const std::string& name : promised.keys()) {
    if (sample.find(name) != nullptr) continue;
    throw Error(
        formatted("its samples lack the field \"{0}\"\n  make it every time, or declare removes(\"{0}\")", name));
  }
}

// Returns whether anything has changed.
bool check_changes(const StageUnderTest& tested, Record& before, Record& after) {
  const Value old_summary = summary_of(before);
  const Value new_summary = summary_of(after);
  const bool keeps_geometry = tested.plugin().schema()["keeps_geometry"].flag();
  for (const StoredField& field : after.fields()) {
    const StoredField* old = before.find(field.name);
    if (old == nullptr) continue;
    const std::string key = "the field \"" + field.name + "\"";
    const bool is_declared =
        tested.stream()[&contract::Stream::fields][field.name][&contract::FieldDescription::changed_by] ==
        Value(tested.id());
    if (keeps_geometry && field.has_pixels() && old->shape != field.shape) {
      throw Error(formatted("it declares keeps_geometry(), and changes the size of \"{}\"\n  remove that", field.name));
    }
    if (is_declared || old_summary[key] == new_summary[key]) continue;
    throw Error(formatted("it changes {}, which its schema does not say\n  {}declare needs(Meaning::{})", key,
                          keeps_geometry ? "if it moves the image, remove keeps_geometry(); or else " : "",
                          name_of(field.meaning)));
  }
  return old_summary != new_summary;
}

void check_labels(const StageUnderTest& reader, std::int64_t index, Record& sample) {
  const std::vector<std::int64_t> labels = sample.labels();
  for (const std::int64_t label : labels) {
    if (label >= 0 && label < std::ssize(reader.stream()[&contract::Stream::classes].items())) continue;
    throw Error(formatted("sample {} has the label {}, which is no class\n  name them with set_classes", index, label));
  }
  if (reader.plugin().has(FLOWRUN_LABELLED) && reader.stage().labels_of(index) != labels) {
    throw Error(formatted("`labels` and `read` disagree about sample {}\n  make them agree", index));
  }
}

std::string check_reader(const StageUnderTest& reader) {
  std::set<std::string> keys;
  for (std::size_t number = 0; number < reader.size(); ++number) {
    StageUnderTest::Item item = reader.input(number);
    reader.process(number, item);
    if (item.empty()) continue;
    check_fields(reader, item[0]);
    check_labels(reader, reader.index_of(number), item[0]);
    if (!item[0].key.empty() && !keys.insert(item[0].key).second) {
      throw Error(formatted("two samples have the key \"{}\"\n  give each its own with `identify`", item[0].key));
    }
  }
  return "its samples have the fields and classes that it names, and keys of their own";
}

std::string check_transform(const StageUnderTest& tested) {
  std::int64_t changed = 0;
  for (std::size_t number = 0; number < tested.size(); ++number) {
    StageUnderTest::Item before = tested.input(number);
    const Value original = StageUnderTest::summary(before);
    StageUnderTest::Item after = before;
    tested.process(number, after);
    if (const std::string what = first_difference(original, StageUnderTest::summary(before)); !what.empty()) {
      throw Error(formatted("it writes to {} where other branches see it\n  open it with `edit`, not `read`", what));
    }
    for (std::size_t i = 0; i < after.size(); ++i) {
      check_fields(tested, after[i]);
      changed += check_changes(tested, before[i], after[i]) ? 1 : 0;
    }
  }
  const bool has_batches = works_on_batches(tested.plugin());
  const char* noun = has_batches ? "batch" : "sample";
  if (changed == 0) return formatted("it changes no {}; if it should, choose other parameters with --set", noun);
  return formatted("it changes {} of {}, in declared fields alone", changed,
                   counted(std::int64_t(has_batches ? tested.size() : TestData::count), noun));
}

// A refusal in `setup` comes before any work, as that of a schema does.
void check_needs_no_more(const Trial& trial) {
  std::optional<StageUnderTest> tested;
  try {
    tested.emplace(trial.candidate, *trial.kind, true);
  } catch (const Refusal&) {
    return;
  }
  try {
    for (std::size_t number = 0; number < tested->size(); ++number) tested->outcome(number);
  } catch (const Error& error) {
    throw Error(
        formatted("it fails if it gets only the fields that it declares: {}\n  add the others with needs() or reads()",
                  error.what()));
  }
}

}  // namespace

void check_declared_schema(const Plugin& plugin, Catalog& catalog) {
  const Value& schema = plugin.schema();
  for (const char* key : {"needs", "reads", "makes"}) {
    for (const std::string& meaning : schema[key].texts()) {
      if (std::ranges::count(meaning_names, meaning) > 0) continue;
      throw Error(formatted("it {} \"{}\", which is no meaning\n  flowrun/meaning.hpp lists them", key, meaning));
    }
  }
  Setting no_variables;
  Variables variables(no_variables);
  Binder binder(variables, catalog);
  check_defaults(schema["parameters"], plugin.name(), binder);
}

std::string stage_checks::schema(const Trial& trial) {
  const StageUnderTest tested(trial.candidate, *trial.kind);
  if (tested.plugin().has(FLOWRUN_READER)) return check_reader(tested);
  if (tested.plugin().has(FLOWRUN_BATCHER) || tested.plugin().has(FLOWRUN_OBSERVER)) {
    return "its defaults lie within their bounds";
  }
  const std::string seen = check_transform(tested);
  check_needs_no_more(trial);
  return seen;
}

}  // namespace flowrun::runtime
