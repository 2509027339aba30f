// The part of Work that decides what becomes of a sample when a stage fails on it.
#include <algorithm>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/status.hpp"
#include "runtime/pipeline/work.hpp"
#include "runtime/setup/skipping.hpp"

namespace flowrun::runtime {
namespace {

// An image may show other samples' files, and is lost with them. Only the damaged one is named and counted.
SampleName culprit_in(const Record& sample) {
  for (const StoredField& field : sample.fields()) {
    if (const SampleName* damaged = field.plan ? damaged_sample(*field.plan) : nullptr) return *damaged;
  }
  return sample.sample_name();
}

}  // namespace

bool Work::survives(flowrun_status status, const PathNode& at, Item& item) {
  if (status == FLOWRUN_OK) return true;
  const Record& sample = item.sample.value();
  if (status == FLOWRUN_UNREADABLE) {
    skip(sample, std::exchange(last_failure, {}));
  } else if (status == FLOWRUN_DROPPED) {
    last_failure.clear();
    ++at.stage->load.dropped;
  } else if (status == FLOWRUN_REFUSED && at.stage->findings().keeps_refusals) {
    at.stage->findings().add({"sample_refused", Action::refused, sample.sample_name().file, 0,
                              formatted("at {}: {}", at.node->id, std::exchange(last_failure, {}))});
  } else {
    at.stage->check(status, formatted("the sample \"{}\"", sample.key));
  }
  item.sample.reset();
  return false;
}

void Work::skip(const Record& sample, const std::string& reason) {
  const auto [number, index, file] = culprit_in(sample);
  const PathReader& reader = path_.readers[number];
  const PathNode& at = path_.nodes[reader.node];
  const std::scoped_lock lock(mutex_);
  std::map<std::int64_t, Finding>& skipped = skipped_[number];
  const Finding fault{"unreadable_sample", Action::skipped, file, 0, reason};
  if (!skipped.emplace(index, fault).second) return;
  new_skips_.append(Value::list({std::int64_t(number), index, file, reason}));
  Findings& findings = at.stage->findings();
  const bool is_early = std::ssize(skipped) <= always_skippable;
  findings.add(fault, /*is_told=*/is_early || reader.reads_inputs);
  if (reader.reads_inputs || findings.keeps_refusals) return;
  if (is_early) warn(with_name_on_one_line(formatted("skipping {}: {}", file, reason), file));
  refuse_too_many_skipped(*at.node, std::ssize(skipped), reader.count, fault, findings);
}

Value Work::take_new_skips() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(new_skips_, Value::list());
}

void Work::merge_skips(const Value& skips) {
  const std::scoped_lock lock(mutex_);
  for (const Value& skip : skips.items()) {
    const std::vector<Value>& parts = skip.items();
    skipped_.at(std::size_t(parts.at(0).integer()))
        .try_emplace(parts.at(1).integer(), Finding{.file = parts.at(2).text(), .message = parts.at(3).text()});
  }
}

void Work::judge_skipped() const {
  const std::scoped_lock lock(mutex_);
  for (std::size_t i = 0; i < skipped_.size(); ++i) {
    if (skipped_[i].empty()) continue;
    const PathNode& at = path_.nodes[path_.readers[i].node];
    refuse_too_many_skipped(*at.node, std::ssize(skipped_[i]), path_.readers[i].count, skipped_[i].begin()->second,
                            at.stage->findings());
  }
}

}  // namespace flowrun::runtime
