#include "runtime/train/analysis.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/contracts/batch.hpp>
#include <flowrun/contracts/charts.hpp>

#include "formats/formatted.hpp"
#include "runtime/base/console.hpp"
#include "runtime/setup/task.hpp"

namespace flowrun::runtime {
namespace {

constexpr std::size_t worst_count = 12;

// Equally bad samples keep the order of the data, if those of one batch come in that order.
void keep_worst(std::vector<Value>& samples) {
  std::ranges::stable_sort(
      samples, {}, [](const Value& sample) { return std::pair(-sample["badness"].real(), sample["batch"].integer()); });
  if (samples.size() > worst_count) samples.resize(worst_count);
}

}  // namespace

Analysis::Analysis(ReplicaPlan& plan, const DataPath& path, const Stage& evaluator, const Cluster& cluster)
    : cluster_(cluster) {
  const auto child = evaluator.children().find(FLOWRUN_TASK);
  if (child == evaluator.children().end()) return;
  task_ = child->second.stage.get();
  functions_ = functions_of(&task_->plugin());
  if (functions_.badness == nullptr) return;
  try {
    const Value run = Value::table({{"trained", plan.assembly().stream(plan.trainer())}, {"count", worst_count}});
    exhibits_ = plan.assembly().open("exhibits", run, path.stream);
  } catch (const std::exception& error) {
    failure_ = error.what();
  }
}

void Analysis::add(const Record& slice, std::int64_t batch) try {
  if (exhibits_ && !failure_ && contract::sample_count(slice.attributes) > 0) rank(slice, batch);
} catch (const std::exception& error) {
  failure_ = error.what();
}

// Only a sample that is among the worst so far gets a picture.
void Analysis::rank(const Record& slice, std::int64_t batch) {
  Record copy = slice;  // since looking at a device's images fetches them
  Value answer;
  task_->check(functions_.badness(task_->instance(), &copy, answer.receiver()));
  auto badness = from_value<std::vector<double>>(answer);
  if (const std::int64_t samples = contract::sample_count(slice.attributes);
      !badness.empty() && std::ssize(badness) != samples) {
    throw Error(formatted("the task's `badness` gave {} numbers for {} samples", badness.size(), samples));
  }
  std::vector<std::int64_t> rows;
  for (std::size_t row = 0; row < badness.size(); ++row) {
    if (std::isnan(badness[row])) badness[row] = INFINITY;
    if (worst_.size() < worst_count || badness[row] > worst_.back()["badness"].real()) {
      rows.push_back(std::int64_t(row));
    }
  }
  if (rows.empty()) return;
  std::ranges::stable_sort(rows, std::greater{}, [&](std::int64_t row) { return badness[std::size_t(row)]; });
  rows.resize(std::min(rows.size(), worst_count));

  set_key(copy.attributes, &contract::Selection::shown_rows, rows);
  Value shown;
  exhibits_->check(exhibits_->ability<flowrun_interpreter>(FLOWRUN_INTERPRETER)
                       .interpret(exhibits_->instance(), &copy, shown.receiver()));
  for (std::size_t i = 0; i < rows.size(); ++i) {
    Value& sample = worst_.emplace_back(shown.items().at(i));
    sample.entry("badness") = badness[std::size_t(rows[i])];
    sample.entry("batch") = batch;
  }
  keep_worst(worst_);
}

Value Analysis::finish() {
  Record own;
  own.attributes = Value::table({{"worst", Value::list(std::exchange(worst_, {}))}, {"failure", to_value(failure_)}});
  std::vector<Record> processes = cluster_.gather(own);
  if (!cluster_.leads()) return {};
  processes.insert(processes.begin(), std::move(own));

  std::vector<Value> worst;
  for (const Record& process : processes) {
    if (const Value& failure = process.attributes["failure"]; !failure.is_null()) {
      complain(failure.text());
      worst.clear();  // the rest would pass for the worst of all
      break;
    }
    std::ranges::copy(process.attributes["worst"].items(), std::back_inserter(worst));
  }
  keep_worst(worst);

  Value result;
  try {
    result = charts();
  } catch (const std::exception& error) {
    complain(error.what());
  }
  for (Value& sample : worst) {
    sample.erase("batch");
    result.entry("worst").append(std::move(sample));
  }
  return result;
}

Value Analysis::charts() const {
  if (functions_.charts == nullptr) return {};
  Value answer;
  task_->check(functions_.charts(task_->instance(), answer.receiver()));
  return to_value(from_value<contract::Charts>(answer));  // which refuses what the page could not draw
}

void Analysis::complain(const std::string& problem) {
  if (!std::exchange(has_complained_, true)) warn(formatted("report.html is incomplete: {}", problem));
}

}  // namespace flowrun::runtime
