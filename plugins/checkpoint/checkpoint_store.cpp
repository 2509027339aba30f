#include "plugins/checkpoint/checkpoint_store.hpp"

#include <algorithm>
#include <cstring>
#include <set>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/checkpoint/checkpoint.hpp"

namespace flowrun::output {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view step_prefix = "step-";
constexpr const char* partial_suffix = ".partial";

std::string name_for(std::int64_t step) { return formatted("{}{:06}", step_prefix, step); }

std::string free_name(const fs::path& folder, const std::string& wanted) {
  std::string name = wanted;
  for (int again = 2; storage::exists(folder / name); ++again) name = formatted("{}-{}", wanted, again);
  return name;
}

// -1 for anything that is not a checkpoint's name.
std::int64_t step_of(const std::string& name) {
  const bool is_ours =
      name.starts_with(step_prefix) && name.find_first_not_of("0123456789-", step_prefix.size()) == std::string::npos;
  return is_ours ? std::strtoll(name.c_str() + step_prefix.size(), nullptr, 10) : -1;
}

// A step may be saved again. Its name must then sort after the earlier ones, even where one of those is free again.
std::string next_name(std::int64_t step, const std::vector<std::string>& newest_first) {
  const auto newest = std::ranges::find(newest_first, step, step_of);
  std::string name = name_for(step);
  for (int again = 2; newest != newest_first.end() && ::strverscmp(name.c_str(), newest->c_str()) <= 0; ++again) {
    name = formatted("{}-{}", name_for(step), again);
  }
  return name;
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  if (!storage::is_folder(folder)) return names;
  storage::for_each_entry(folder, [&](const storage::Entry& entry) { names.emplace_back(entry.name); });
  return names;
}

fs::file_status status_of_link(const fs::path& path) {
  return storage::with_retries([&] { return fs::symlink_status(path); });
}

// Blank if it is damaged, and so a milestone, since it may be one.
CheckpointState state_if_any(const fs::path& folder) {
  try {
    return read_state(folder);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

void CheckpointStore::save(const Sample& snapshot, const Occasion& occasion) {
  const std::string name = next_name(occasion.step, newest_first());
  const std::string best = occasion.is_best || best_.empty() || !storage::exists(folder_ / best_) ? name : best_;
  const fs::path partial = folder_ / (name + partial_suffix);
  const CheckpointState state{.best_checkpoint = best, .milestone = occasion.is_milestone};
  try {
    const bool is_whole = storage::with_retries([&] {
      fs::remove_all(partial);
      // One level at a time, so that a run folder which is away is not made anew.
      fs::create_directory(folder_);
      fs::create_directory(partial);
      return write_checkpoint(partial, snapshot, state, occasion.superseded);
    });
    if (!is_whole) return remove_partial();
  } catch (const std::exception& error) {
    std::error_code left;  // for the next start
    fs::remove_all(partial, left);
    throw Error(formatted("the checkpoint of step {} is not saved, and those before it are untouched: {}",
                          occasion.step, error.what()));
  }
  rename(name + partial_suffix, name);
  const std::string former_best = std::exchange(best_, best);
  storage::with_retries([&] { sync_folder(folder_); });
  link("last", name);
  link("best", best_);
  if (occasion.keep_former_best && former_best != best_ && !former_best.empty() &&
      storage::exists(folder_ / former_best)) {
    rename(former_best, free_name(folder_, "former-best-" + former_best));
  }
  storage::with_retries([&] { sync_folder(folder_); });
  prune();
}

bool CheckpointStore::load_last(Sample& snapshot) {
  remove_partial();
  adopt_copied_links();
  const std::vector<std::string> names = newest_first();
  if (names.empty() && !fs::is_symlink(status_of_link(folder_ / "last")) && !storage::exists(folder_ / "last.txt")) {
    return false;
  }

  std::vector<std::string> damages;
  for (const std::string& name : names) {
    std::string damage = find_damage(folder_ / name);
    if (damage.empty()) break;
    damages.push_back(std::move(damage));
  }
  if (damages.size() == names.size()) {
    std::string list;
    for (std::size_t i = 0; i < names.size(); ++i) list += formatted("\n    {}: {}", names[i], damages[i]);
    throw Refusal(formatted("{} holds no sound checkpoint{}\n  restore one from a copy, or start again with --fresh",
                            folder_.string(), list));
  }
  const std::string& last = names[damages.size()];
  best_ = fs::path(read_checkpoint(folder_ / last, snapshot).best_checkpoint).filename().string();
  for (std::size_t i = 0; i < damages.size(); ++i) set_aside(names[i], damages[i], "the run goes on from " + last);

  if (const std::string damage = best_ != last ? find_damage(folder_ / best_) : ""; !damage.empty()) {
    set_aside(std::exchange(best_, last), damage, "it was the best, which is now chosen anew");
    contract::Report report = get_key(snapshot, &contract::Snapshot::report);
    report.best.reset();
    set_key(snapshot, &contract::Snapshot::report, report);
  }
  // A crash may have come before the links, and a copy may lack them.
  link("last", last);
  link("best", best_);
  return true;
}

void CheckpointStore::fetch(const std::string& which, Sample& snapshot) const {
  const fs::path folder = find(which);
  if (const std::string damage = find_damage(folder); !damage.empty()) {
    throw Refusal(formatted("{} is damaged: {}\n  choose another checkpoint", folder.string(), damage));
  }
  read_checkpoint(folder, snapshot);
}

// The links may be missing from a copy, and they move while the run goes on.
fs::path CheckpointStore::find(const std::string& which) const {
  std::vector<std::string> names = newest_first();
  // In a bucket, a checkpoint arrives file by file.
  if (storage::is_remote(folder_)) {
    std::erase_if(names, [&](const std::string& name) { return !storage::exists(folder_ / name / "state.json"); });
  }
  if (which == "best" || which == "last") {
    if (storage::is_folder(folder_ / which)) return storage::resolve(folder_ / which);
    if (!names.empty() && which == "last") return folder_ / names[0];
    if (!names.empty()) return folder_ / fs::path(read_state(folder_ / names[0]).best_checkpoint).filename();
  }
  std::vector<std::string> steps;
  for (const std::string& name : names) {
    if (parse_number(which) == double(step_of(name))) return folder_ / name;
    steps.push_back(std::to_string(step_of(name)));
  }
  if (names.empty()) throw Refusal(formatted("{} holds no checkpoint\n  train until one is saved", folder_.string()));
  throw Refusal(
      formatted("{} holds no checkpoint \"{}\"\n  there are: best, last, {}", folder_.string(), which, join(steps)));
}

bool CheckpointStore::is_empty() const { return newest_first().empty() && !storage::is_folder(folder_ / "best"); }

// A server may carry it out, and fail to answer.
void CheckpointStore::rename(const std::string& from, const std::string& to) const {
  bool is_repeated = false;
  storage::with_retries([&] {
    if (std::exchange(is_repeated, true) && !fs::exists(folder_ / from) && fs::exists(folder_ / to)) return;
    fs::rename(folder_ / from, folder_ / to);
  });
}

std::vector<std::string> CheckpointStore::newest_first() const {
  std::vector<std::string> names = names_in(folder_);
  std::erase_if(names, [](const std::string& name) { return step_of(name) < 0; });
  std::ranges::sort(names, [](const std::string& a, const std::string& b) {
    return step_of(a) != step_of(b) ? step_of(a) > step_of(b) : ::strverscmp(a.c_str(), b.c_str()) > 0;
  });
  return names;
}

// A copy of the run, made by scp or the like, has folders where the links were.
void CheckpointStore::adopt_copied_links() const {
  for (const std::string name : {"best", "last"}) {
    if (!fs::is_directory(status_of_link(folder_ / name))) continue;
    rename(name, free_name(folder_, name_for(state_if_any(folder_ / name).attributes.report.step)));
  }
}

void CheckpointStore::set_aside(const std::string& name, const std::string& damage,
                                const std::string& consequence) const {
  const bool exists = storage::exists(folder_ / name);
  const fs::path place = folder_ / (exists ? free_name(folder_, "damaged-" + name) : name);
  if (exists) rename(name, place.filename());
  node_.report({"checkpoint_damaged", Action::skipped, place.string(), 0,
                formatted("{}; {}", exists ? damage : "it is missing", consequence)});
}

// File systems refuse links with all sorts of errors. No link is better than one that is out of date.
void CheckpointStore::link(const char* name, const std::string& target) const {
  const fs::path partial = folder_ / (std::string(name) + partial_suffix);
  const fs::path text = folder_ / (std::string(name) + ".txt");
  storage::with_retries([&] {
    std::error_code refused;
    for (int tries = 0; tries == 0 || (refused && tries < 2); ++tries) {
      fs::remove(partial);
      fs::create_directory_symlink(target, partial, refused);
    }
    refused ? replace_file(text, target + "\n") : fs::rename(partial, folder_ / name);
    fs::remove(refused ? folder_ / name : text);
  });
}

// Each of the newest also keeps what was the best in its time, in case the run has to go back to it.
void CheckpointStore::prune() const {
  std::set<std::int64_t> kept_steps;
  std::set<std::string> bests{best_};
  for (const std::string& name : newest_first()) {
    const CheckpointState state = state_if_any(folder_ / name);
    const bool is_new = std::ssize(kept_steps) < keep_ && kept_steps.insert(step_of(name)).second;
    if (is_new) bests.insert(state.best_checkpoint);
    if (is_new || bests.contains(name) || state.milestone) continue;
    rename(name, name + partial_suffix);
  }
  remove_partial();
}

void CheckpointStore::remove_partial() const {
  for (const std::string& name : names_in(folder_)) {
    if (name.starts_with(step_prefix) && name.ends_with(partial_suffix)) {
      storage::with_retries([&] { fs::remove_all(folder_ / name); });
    }
  }
}

}  // namespace flowrun::output
