#include "runtime/train/run_mirror.hpp"

#include <fcntl.h>

#include <algorithm>
#include <flowrun/storage.hpp>
#include <map>
#include <random>

#include "formats/checksum_list.hpp"
#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/plugin/remote/remote_storage.hpp"

namespace flowrun::runtime {
namespace {

namespace fs = std::filesystem;

constexpr int mirror_format = 1;

std::string local_version(const fs::path& file) { return formatted("{:016x}", storage::status(file).version); }

constexpr std::string_view checkpoint_prefix = "checkpoints/step-";

using Paths = std::vector<std::string>;  // below the run's folder

// The files of each checkpoint, by its folder.
std::map<std::string, Paths> checkpoints_among(const Paths& files) {
  std::map<std::string, Paths> checkpoints;
  for (const std::string& file : files) {
    const std::size_t slash = file.find('/', checkpoint_prefix.size());
    if (file.starts_with(checkpoint_prefix) && slash != std::string::npos) {
      checkpoints[file.substr(0, slash)].push_back(file);
    }
  }
  return checkpoints;
}

bool is_sound(const fs::path& checkpoint) { return find_mismatch(checkpoint, "state.json").empty(); }

// A link may lead to anything, such as the data. It is followed where a part of the run has been moved to another disk.
bool stands_for_own(const std::string& link, const Paths& listed) {
  return link == "checkpoints" || link.starts_with(checkpoint_prefix) ||
         std::ranges::any_of(listed, [&](const std::string& file) { return (file + "/").starts_with(link + "/"); });
}

// With their versions. A start makes the links to the best and the last checkpoint again.
void add_run_files(const fs::path& folder, const std::string& prefix, const Paths& listed, Value& files) {
  for (const fs::path& path : storage::list(folder)) {
    const std::string name = path.filename();
    const bool is_link = storage::with_retries([&] { return fs::is_symlink(path); });
    if ((is_link && !stands_for_own(prefix + name, listed)) || name.starts_with('.') || name.ends_with(".partial") ||
        name == RunMirror::list_name || !is_utf8(name)) {
      continue;
    }
    if (storage::is_folder(path)) add_run_files(path, prefix + name + "/", listed, files);
    if (storage::is_file(path)) files.entry(prefix + name) = local_version(path);
  }
}

bool is_cut_short(const fs::path& file, const fs::path& copy) {
  return storage::status(file).size < storage::status(copy).size &&
         InputFile(copy).contents().starts_with(read_file(file));
}

bool stays_inside(const std::string& name) {
  return std::ranges::none_of(split(name, '/'),
                              [](const std::string& part) { return part.empty() || part.starts_with('.'); });
}

void fetch_file(const fs::path& url, const fs::path& target) {
  constexpr std::uint64_t most_at_once = 8U << 20U;
  const InputFile source(url);
  storage::with_retries([&] {
    fs::create_directories(target.parent_path());
    const fs::path partial = target.string() + ".partial";
    const File file(partial, O_WRONLY | O_CREAT | O_TRUNC);
    std::string bytes;
    for (std::uint64_t offset = 0; offset < source.size(); offset += bytes.size()) {
      bytes.resize(std::min(most_at_once, source.size() - offset));
      source.read(std::as_writable_bytes(std::span(bytes)), offset);
      file.write(bytes);
    }
    file.sync();
    fs::rename(partial, target);
  });
}

}  // namespace

RunMirror::RunMirror(const fs::path& mirror, fs::path folder)
    : folder_(std::move(folder)),
      url_(mirror / (fs::absolute(folder_) / "").lexically_normal().parent_path().filename()) {}

bool RunMirror::exists() const { return storage::exists(url_); }

Value RunMirror::read_list() const {
  forget_remote((url_ / list_name).c_str());
  if (!storage::exists(url_ / list_name)) return {};
  Value list = read_versioned_json(url_ / list_name, mirror_format);
  if (std::ranges::all_of(list["files"].texts(), stays_inside)) return list;
  throw Refusal(
      formatted("{} names a file outside its folder\n  choose another run.mirror", (url_ / list_name).string()));
}

Value RunMirror::read_state() const {
  const Value state =
      storage::exists(folder_ / list_name) ? read_versioned_json(folder_ / list_name, mirror_format) : Value();
  return state["url"] == Value(url_.string()) ? state : Value::table({{"tokens", state["tokens"]}});
}

void RunMirror::write_state(const Value& tokens, const Value& files) const {
  const Value state =
      Value::table({{"format", mirror_format}, {"url", url_.string()}, {"tokens", tokens}, {"files", files}});
  storage::with_retries([&] { replace_file(folder_ / list_name, to_json(state, 2) + "\n"); });
}

// The folder's mirror.json comes first and its run.json last, so the next start knows a fetch that was cut off.
void RunMirror::restore() const {
  const bool is_free = !storage::exists(folder_) || (storage::is_folder(folder_) && storage::list(folder_).empty());
  if (!is_free && (storage::exists(folder_ / "run.json") || !storage::exists(folder_ / list_name))) return;
  const Value list = read_list();
  if (list.is_null()) return;
  note(formatted("fetching {} into {}", url_.string(), folder_.string()));
  if (!storage::is_file(url_ / "run.json")) {
    throw Refusal(formatted("{} is missing from the mirror\n  put it back, or start again with --fresh",
                            (url_ / "run.json").string()));
  }
  const Value tokens = Value::list({list["token"]});
  Value files = Value::table();
  storage::with_retries([&] { fs::create_directories(folder_); });
  write_state(tokens, files);
  Paths names = list["files"].texts();
  // The checkpointer judges them, and must not take a run whose checkpoints are all lost for a new one.
  for (const auto& [checkpoint, parts] : checkpoints_among(names)) {
    storage::with_retries([&] { fs::create_directories(folder_ / checkpoint); });
  }
  std::ranges::stable_partition(names, [](const std::string& name) { return name != "run.json"; });
  for (const std::string& name : names) {
    if (!storage::is_file(url_ / name)) continue;  // which `mend` tells
    fetch_file(url_ / name, folder_ / name);
    files.entry(name) = local_version(folder_ / name);
  }
  write_state(tokens, files);
}

Value RunMirror::read_own_list() const {
  Value list = read_list();
  const Value tokens = read_state()["tokens"];
  if (list.is_null() || std::ranges::count(tokens.items(), list["token"]) > 0) return list;
  throw Refusal(formatted(
      "{} holds another run than {}, or this one has gone on there\n  to resume from the mirror, move that folder "
      "away; to keep both, choose another run.mirror",
      url_.string(), folder_.string()));
}

// A checkpoint is never changed once it is written, so only one that differs from what was copied need be checked.
bool RunMirror::is_damaged(const std::string& checkpoint, const Paths& parts, const Value& copied) const {
  const auto is_unchanged = [&](const std::string& name) {
    return storage::is_file(folder_ / name) && copied[name] == Value(local_version(folder_ / name));
  };
  return !std::ranges::all_of(parts, is_unchanged) && !is_sound(folder_ / checkpoint);
}

// What is left of it here gives way only to a sound copy.
void RunMirror::fetch_checkpoint(const std::string& checkpoint, const Paths& parts, Value& copied) const {
  note(formatted("fetching {} from the mirror, since it is gone or damaged here", printable(checkpoint)));
  const fs::path partial = folder_ / (checkpoint + ".partial");
  const auto fetched = [&](const std::string& name) { return partial / name.substr(checkpoint.size() + 1); };
  storage::with_retries([&] { fs::remove_all(partial); });
  for (const std::string& name : parts) {
    if (storage::is_file(url_ / name)) fetch_file(url_ / name, fetched(name));
  }
  const bool replaces = is_sound(partial);
  storage::with_retries([&] { fs::create_directories(folder_ / checkpoint); });
  for (const std::string& name : parts) {
    if (!storage::is_file(fetched(name)) || (!replaces && storage::exists(folder_ / name))) continue;
    storage::with_retries([&] {
      fs::create_directories((folder_ / name).parent_path());
      fs::rename(fetched(name), folder_ / name);
    });
    copied.entry(name) = local_version(folder_ / name);
  }
  storage::with_retries([&] { fs::remove_all(partial); });
}

void RunMirror::mend() const {
  const Paths listed = read_own_list()["files"].texts();
  const Value state = read_state();
  Value copied = state["files"];
  for (const auto& [checkpoint, parts] : checkpoints_among(listed)) {
    if (is_damaged(checkpoint, parts, copied)) fetch_checkpoint(checkpoint, parts, copied);
  }
  for (const std::string& name : listed) {
    const fs::path file = folder_ / name;
    const fs::path copy = url_ / name;
    const bool is_here = storage::exists(file);
    const bool is_there = storage::is_file(copy);
    if (!is_here && !is_there) {
      warn(formatted("{} is lost, both here and in the mirror", printable(name)));
    } else if (is_there && (!is_here || (!name.starts_with(checkpoint_prefix) && is_cut_short(file, copy)))) {
      note(formatted("fetching {} from the mirror, since it is gone or cut short here", printable(name)));
      fetch_file(copy, file);
      copied.entry(name) = local_version(file);
    } else if (!is_there || storage::status(copy).size != storage::status(file).size) {
      copied.entry(name) = "";  // so it is copied again
    }
  }
  if (copied != state["files"]) write_state(state["tokens"], copied);
}

// The folder notes the place first, so that the files of a first copy that is cut off count as its own.
void RunMirror::claim() const {
  const Value state = read_state();
  if (state.contains("url")) return;
  if (exists()) {
    throw Refusal(formatted("{} holds files, but no mirror of a run\n  choose another run.mirror, or remove them",
                            url_.string()));
  }
  write_state(Value::list(state["tokens"].items()), Value::table());
}

void RunMirror::update(bool even_if_unchanged) const {
  const Value before = read_own_list();
  if (before.is_null()) claim();
  const Value state = read_state();
  const Paths listed = before["files"].texts();
  Value files = Value::table();
  add_run_files(folder_, "", listed, files);
  for (const auto& [checkpoint, parts] : checkpoints_among(listed)) {
    if (!storage::is_folder(folder_ / checkpoint) || !is_damaged(checkpoint, parts, state["files"])) continue;
    for (const std::string& name : parts) files.entry(name) = state["files"][name];  // the mirror keeps its own
  }
  Paths changed = files.keys();
  std::erase_if(changed, [&](const std::string& name) {
    return state["files"][name] == files[name] && std::ranges::count(listed, name) > 0;
  });
  if (changed.empty() && listed.size() == files.size() && !even_if_unchanged) return;
  // Whoever reads the bucket without the list takes a checkpoint for whole once it has this file.
  std::ranges::stable_partition(changed, [](const std::string& name) { return !name.ends_with("/state.json"); });
  for (const std::string& name : changed) storage::upload(folder_ / name, url_ / name);
  read_own_list();  // that may have taken long

  const std::string token = formatted("{:08x}{:08x}", std::random_device()(), std::random_device()());
  write_state(before.is_null() ? Value::list({token}) : Value::list({before["token"], token}), files);
  const Value list = Value::table({{"format", mirror_format}, {"token", token}, {"files", Value::list(files.keys())}});
  const fs::path draft = folder_ / ".mirror";
  storage::with_retries([&] { replace_file(draft, to_json(list, 2) + "\n"); });
  storage::upload(draft, url_ / list_name);
  storage::with_retries([&] { fs::remove(draft); });
  for (const std::string& name : listed) {
    if (!files.contains(name)) storage::remove_object(url_ / name);
  }
}

}  // namespace flowrun::runtime
