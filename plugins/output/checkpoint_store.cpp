#include "plugins/output/checkpoint_store.hpp"

#include <format>
#include <map>

#include "formats/json.hpp"
#include "formats/safetensors.hpp"

namespace flowrun::output {
namespace {

namespace fs = std::filesystem;

constexpr int checkpoint_format = 1;
constexpr std::string_view step_prefix = "step-";

// Returns the groups' names.
Value write_tensors(const Sample& snapshot, const fs::path& folder) {
  std::map<std::string, std::vector<NamedTensor>> groups;
  for (const Field& field : snapshot.fields()) {
    const std::size_t slash = field.name.find('/');
    if (slash == std::string::npos) {
      throw Error(std::format("the snapshot's field \"{}\" is not named GROUP/NAME", field.name));
    }
    groups[field.name.substr(0, slash)].push_back({field.name.substr(slash + 1), snapshot.read(field.name)});
  }
  Value names = Value::list();
  for (auto& [group, tensors] : groups) {
    // "format" is what PyTorch's loaders look for.
    write_safetensors(folder / (group + ".safetensors"), std::move(tensors),
                      Value::table({{"format", "pt"}, {"flowrun_format", std::to_string(checkpoint_format)}}));
    names.append(group);
  }
  return names;
}

std::string free_name(const fs::path& folder, const std::string& wanted) {
  std::string name = wanted;
  for (int again = 2; fs::exists(folder / name); ++again) name = std::format("{}-{}", wanted, again);
  return name;
}

// -1 for anything that is not a checkpoint's folder.
std::int64_t step_of(const std::filesystem::path& folder) {
  const std::string name = folder.filename().string();
  const bool is_ours =
      name.starts_with(step_prefix) && name.find_first_not_of("0123456789-", step_prefix.size()) == std::string::npos;
  return is_ours ? std::strtoll(name.c_str() + step_prefix.size(), nullptr, 10) : -1;
}

}  // namespace

void CheckpointStore::save(const Sample& snapshot, std::int64_t step, bool is_best, bool keep_former_best) {
  fs::create_directories(folder_);
  const std::string name = free_name(folder_, std::format("{}{:06}", step_prefix, step));
  fs::create_directory(folder_ / name);
  const std::string former_best = best_;
  if (is_best || !fs::exists(folder_ / best_ / "state.json")) best_ = name;

  const Value state = Value::table({{"format", checkpoint_format},
                                    {"groups", write_tensors(snapshot, folder_ / name)},
                                    {"best_checkpoint", best_},
                                    {"attributes", snapshot.attributes()}});
  replace_file(folder_ / name / "state.json", to_json(state, 2) + "\n");
  sync_folder(folder_ / name);
  sync_folder(folder_);
  link("last", name);
  link("best", best_);
  sync_folder(folder_);
  if (keep_former_best && former_best != best_ && step_of(former_best) >= 0 && fs::exists(folder_ / former_best)) {
    fs::rename(folder_ / former_best, folder_ / free_name(folder_, "former-best-" + former_best));
  }
  prune(name);
}

// Copying tools may have left the links out, so without one the newest whole checkpoint counts.
fs::path CheckpointStore::find_last() const {
  if (fs::exists(folder_ / "last")) return folder_ / "last";
  fs::path newest;
  std::error_code absent;
  for (const fs::path& path : fs::directory_iterator(folder_, absent)) {
    if (step_of(path) > step_of(newest) && fs::exists(path / "state.json")) newest = path;
  }
  if (!newest.empty()) link("last", newest.filename().string());
  return newest.empty() && fs::is_symlink(folder_ / "last") ? folder_ / "last" : newest;
}

bool CheckpointStore::load_last(Sample& snapshot) {
  const fs::path last = find_last();
  if (last.empty()) return false;

  const Value state = read_versioned_json(last / "state.json", checkpoint_format);
  for (const std::string& key : state["attributes"].keys()) snapshot.set_attribute(key, state["attributes"][key]);
  for (const std::string& group : state["groups"].texts()) {
    const SafetensorsFile file(last / (group + ".safetensors"));
    for (const SafetensorsFile::Entry& entry : file.entries()) {
      file.read(entry, snapshot.add(group + "/" + entry.name, Meaning::data, entry.dtype, entry.shape));
    }
  }
  // A crash may have come between the two links.
  best_ = fs::path(state["best_checkpoint"].text()).filename().string();
  link("best", best_);
  return true;
}

void CheckpointStore::link(const char* name, const std::string& target) const {
  const fs::path place = folder_ / name;
  const fs::path partial = folder_ / (std::string(name) + ".partial");
  fs::remove(partial);
  fs::create_directory_symlink(target, partial);
  // A copy of the run, made by scp or the like, has folders where the links were.
  if (fs::is_directory(fs::symlink_status(place))) {
    if (!fs::exists(folder_ / target)) fs::rename(place, folder_ / target);
    fs::remove_all(place);
  }
  fs::rename(partial, place);
}

void CheckpointStore::prune(const std::string& last) const {
  for (const fs::path& path : std::vector<fs::path>(fs::directory_iterator(folder_), {})) {
    const bool is_earlier = step_of(path) >= 0 && step_of(path) <= step_of(last);
    if (is_earlier && path.filename() != last && path.filename() != best_) fs::remove_all(path);
  }
}

}  // namespace flowrun::output
