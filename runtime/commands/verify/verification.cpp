#include "runtime/commands/verify/verification.hpp"

#include <array>

#include "formats/formatted.hpp"
#include "runtime/commands/verify/checks.hpp"
#include "runtime/commands/verify/isolation.hpp"

namespace flowrun::runtime {
namespace {

constexpr std::array<const char*, 4> check_names{"schema", "determinism", "threads", "restart"};

struct Procedure {
  const char* ability;
  std::vector<const DataKind*> kinds;  // it gets the first that it accepts
  Value (*first_pass)(const Candidate&, const DataKind&) = stage_checks::first_pass;
  std::array<std::string (*)(const Trial&), 4> checks{stage_checks::schema, stage_checks::determinism,
                                                      stage_checks::threads, stage_checks::restart};
};

std::vector<Procedure> procedures() {
  using namespace data_kinds;
  return {{FLOWRUN_READER, {&none, &sentences}},
          {FLOWRUN_TRANSFORM, {&scenes, &files, &decoded, &figures, &square_scenes, &arrays, &sentences}},
          {FLOWRUN_PAIR_TRANSFORM, {&scenes, &figures, &square_scenes, &arrays, &sentences}},
          {FLOWRUN_BATCHER, {&square_scenes, &figures, &arrays, &sentences}},
          {FLOWRUN_BATCH_TRANSFORM, {&square_scenes, &figures, &arrays, &sentences}},
          {FLOWRUN_OBSERVER, {&none}},
          {FLOWRUN_MODEL,
           {&square_scenes, &figures, &cells, &arrays, &sentences},
           model_checks::first_pass,
           {model_checks::schema, model_checks::determinism, model_checks::threads, model_checks::restart}}};
}

// The number of its procedure, if it has one, and the `fault` of its schema, if it has one.
Value examine(const Candidate& candidate) {
  Catalog catalog(candidate.folders);
  const Plugin& plugin = catalog.load(candidate.name);
  Value result = Value::table();
  const std::vector<Procedure> all = procedures();
  for (std::size_t number = all.size(); number-- > 0;) {
    if (plugin.has(all[number].ability)) result.entry("procedure") = number;
  }
  try {
    check_declared_schema(plugin, catalog);
  } catch (const Error& error) {
    result.entry("fault") = error.what();
  }
  return result;
}

// It may refuse a kind of data, but not fail on one that it has accepted.
Trial find_trial(const Candidate& candidate, const Procedure& procedure) {
  std::string refusal;
  for (const DataKind* kind : procedure.kinds) {
    try {
      return {candidate, kind, in_own_process([&] { return procedure.first_pass(candidate, *kind); })};
    } catch (const Error& error) {
      const std::string message = formatted("on {}: {}", kind->title, error.what());
      if (error.status() != FLOWRUN_REFUSED) throw Error(message);
      if (refusal.empty()) refusal = message;
    }
  }
  throw Refusal(formatted("cannot verify {} {}\n  --set KEY=VALUE gives it a parameter, and so does schema.example()",
                          candidate.name, refusal));
}

}  // namespace

Value verify(const Candidate& candidate) {
  Value result = Value::table({{"name", candidate.name}, {"passed", true}, {"data", {}}});
  const auto record = [&](const char* status, const std::string& message) {
    const char* check = check_names.at(result["checks"].size());
    result.entry("checks").append(Value::table({{"check", check}, {"status", status}, {"message", message}}));
    if (std::string_view(status) == "failed") result.entry("passed") = false;
  };
  const auto end_with = [&](const char* status, const std::string& message, const char* why) {
    record(status, message);
    while (result["checks"].size() < check_names.size()) record("skipped", why);
    return result;
  };

  const Value found = in_own_process([&] { return examine(candidate); });
  if (found.contains("fault")) return end_with("failed", found["fault"].text(), "it needs a sound schema");
  if (!found.contains("procedure")) {
    return end_with("passed", "its defaults lie within their bounds", "a plugin of this kind cannot run alone");
  }
  const Procedure procedure = procedures().at(std::size_t(found["procedure"].integer()));
  Trial trial;
  try {
    trial = find_trial(candidate, procedure);
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    return end_with("failed", error.what(), "it must first work once");
  }
  result.entry("data") = trial.kind->title;
  for (const auto check : procedure.checks) {
    // What differs by itself would fail those two as well.
    if (result["checks"].size() == 2 && result["checks"].items()[1]["status"] == Value("failed")) {
      return end_with("skipped", "it must first be deterministic", "it must first be deterministic");
    }
    try {
      const std::string seen = in_own_process([&] { return Value(check(trial)); }).text();
      record(seen.empty() ? "skipped" : "passed", seen.empty() ? "the host makes one call at a time" : seen);
    } catch (const Error& error) {
      record("failed", error.what());
    }
  }
  return result;
}

}  // namespace flowrun::runtime
