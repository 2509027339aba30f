#include "runtime/train/run_mirror.hpp"

#include <fcntl.h>

#include <algorithm>
#include <flowrun/storage.hpp>
#include <random>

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

// By their paths below the run's folder. A start makes the links again.
void add_run_files(const fs::path& folder, const std::string& prefix, Value& files) {
  for (const fs::path& path : storage::list(folder)) {
    const std::string name = path.filename();
    const bool is_link = storage::with_retries([&] { return fs::is_symlink(path); });
    if (is_link || name.starts_with('.') || name.ends_with(".partial") || name == RunMirror::list_name ||
        !is_utf8(name)) {
      continue;
    }
    if (storage::is_folder(path)) add_run_files(path, prefix + name + "/", files);
    if (storage::is_file(path)) files.entry(prefix + name) = local_version(path);
  }
}

bool stays_inside(const std::string& name) {
  return std::ranges::none_of(split(name, '/'),
                              [](const std::string& part) { return part.empty() || part.starts_with('.'); });
}

void fetch_file(const fs::path& url, const fs::path& target) {
  constexpr std::uint64_t most_at_once = 8U << 20U;
  if (!storage::is_file(url)) {
    throw Refusal(formatted("{} is missing from the mirror\n  put it back, or start again with --fresh", url.string()));
  }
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
  const Value tokens = Value::list({list["token"]});
  Value files = Value::table();
  storage::with_retries([&] { fs::create_directories(folder_); });
  write_state(tokens, files);
  std::vector<std::string> names = list["files"].texts();
  std::ranges::stable_partition(names, [](const std::string& name) { return name != "run.json"; });
  for (const std::string& name : names) {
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

// A checkpoint is never changed once it is written, so one that differs from what was copied may be damaged.
void RunMirror::mend() const {
  const std::vector<std::string> listed = read_own_list()["files"].texts();
  const Value state = read_state();
  Value files = state["files"];
  for (const std::string& name : listed) {
    const fs::path file = folder_ / name;
    if (storage::exists(file) &&
        (!name.starts_with("checkpoints/step-") || files[name] == Value(local_version(file)))) {
      continue;
    }
    note(formatted("fetching {} from the mirror, since it is gone or changed here", printable(name)));
    fetch_file(url_ / name, file);
    files.entry(name) = local_version(file);
  }
  if (files != state["files"]) write_state(state["tokens"], files);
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
  Value files = Value::table();
  add_run_files(folder_, "", files);
  const std::vector<std::string> listed = before["files"].texts();
  std::vector<std::string> changed = files.keys();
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
