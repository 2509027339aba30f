#include "runtime/observe/findings.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <format>

#include "formats/text.hpp"

namespace flowrun::runtime {
namespace {

constexpr std::array<const char*, 3> action_names{"noted", "repaired", "skipped"};

Value table_of(const Finding& finding) {
  return Value::table({{"kind", finding.kind},
                       {"action", action_names.at(std::size_t(finding.action))},
                       {"file", finding.file},
                       {"line", finding.line},
                       {"message", finding.message},
                       {"more", finding.more}});
}

Finding finding_of(const Value& table) {
  const auto action = Action(std::ranges::find(action_names, table["action"].text()) - action_names.begin());
  return {table["kind"].text(),    action,
          table["file"].text(),    table["line"].integer(),
          table["message"].text(), table.contains("more") ? table["more"].integer() : 0};
}

bool exists_up_to_a_hash(const std::string& name) {
  std::error_code unusable;
  for (std::size_t end = name.find('#');; end = name.find('#', end + 1)) {
    if (std::filesystem::exists(name.substr(0, end), unusable)) return true;
    if (end == std::string::npos) return false;
  }
}

}  // namespace

bool Findings::add(const Finding& finding) {
  if (std::size_t(finding.action) >= action_names.size()) throw Error("a finding has an unknown action");
  const std::scoped_lock lock(mutex_);
  const auto [place, is_new] = findings_.insert(finding);
  if (is_new) new_.push_back(&*place);
  return is_new;
}

Value Findings::take_new() {
  const std::scoped_lock lock(mutex_);
  Value result = Value::list();
  for (const Finding* finding : std::exchange(new_, {})) result.append(table_of(*finding));
  return result;
}

bool Findings::has_new() const {
  const std::scoped_lock lock(mutex_);
  return !new_.empty();
}

void Findings::merge(const Value& list) {
  for (const Value& item : list.items()) add(finding_of(item));
}

void Findings::restore(const Value& list) {
  for (const Value& item : list.items()) {
    // If the data has moved, its findings come again under the new name. A sample in a pack is FILE#KEY.
    if (item["file"].text().empty() || exists_up_to_a_hash(item["file"].text())) add(finding_of(item));
  }
}

Value Findings::list() const {
  const std::scoped_lock lock(mutex_);
  Value result = Value::list();
  for (const Finding& finding : findings_) result.append(table_of(finding));
  return result;
}

std::vector<std::string> Findings::lines() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> result;
  for (auto first = findings_.begin(); first != findings_.end();) {
    const auto end = std::find_if(first, findings_.end(), [&](const Finding& finding) {
      return finding.kind != first->kind || finding.action != first->action;
    });
    std::int64_t count = 0;
    for (auto finding = first; finding != end; ++finding) count += 1 + finding->more;
    const std::string place = first->line > 0 ? std::format("{}:{}", first->file, first->line) : first->file;
    result.push_back(std::format("{} {} ({}){} {}{}", action_names.at(std::size_t(first->action)), with_commas(count),
                                 first->kind, count > 1 ? ", such as" : ":", place.empty() ? "" : place + ": ",
                                 first->message));
    first = end;
  }
  return result;
}

}  // namespace flowrun::runtime
