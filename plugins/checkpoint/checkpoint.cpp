#include "plugins/checkpoint/checkpoint.hpp"

#include <map>

#include "formats/bytes.hpp"
#include "formats/checksum_list.hpp"
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/safetensors.hpp"
#include "formats/text.hpp"

namespace flowrun::output {
namespace {

namespace fs = std::filesystem;

// Its fields are plain files, which people can use.
constexpr std::string_view attachment_group = "attachments/";

// Returns the groups' names.
std::vector<std::string> write_tensors(const Sample& snapshot, const fs::path& folder,
                                       const std::stop_token& superseded) {
  std::map<std::string, std::vector<NamedTensor>> groups;
  for (const Field& field : snapshot.fields()) {
    if (field.name.starts_with(attachment_group)) continue;
    const std::size_t slash = field.name.find('/');
    if (slash == std::string::npos) {
      throw Error(formatted("the snapshot's field \"{}\" is not named GROUP/NAME", field.name));
    }
    groups[field.name.substr(0, slash)].push_back({field.name.substr(slash + 1), snapshot.read(field.name)});
  }
  std::vector<std::string> names;
  for (auto& [group, tensors] : groups) {
    if (superseded.stop_requested()) break;
    // "format" is what PyTorch's loaders look for.
    write_safetensors(folder / (group + ".safetensors"), std::move(tensors),
                      Value::table({{"format", "pt"}, {"flowrun_format", std::to_string(checkpoint_format)}}));
    names.push_back(group);
  }
  return names;
}

// Returns their names.
std::vector<std::string> write_attachments(const Sample& snapshot, const fs::path& folder) {
  std::vector<std::string> names;
  for (const Field& field : snapshot.fields()) {
    if (!field.name.starts_with(attachment_group)) continue;
    fs::create_directories(folder / attachment_group);
    replace_file(folder / field.name, characters(snapshot.read(field.name).bytes()));
    sync_folder(folder / attachment_group);
    names.push_back(field.name.substr(attachment_group.size()));
  }
  return names;
}

// All but state.json.
std::vector<std::string> files_of(const Value& state) {
  std::vector<std::string> files;
  for (const std::string& group : get_key(state, &CheckpointState::groups)) files.push_back(group + ".safetensors");
  for (const std::string& name : get_key(state, &CheckpointState::attachments)) {
    files.push_back(std::string(attachment_group) + name);
  }
  return files;
}

}  // namespace

bool write_checkpoint(const fs::path& folder, const Sample& snapshot, CheckpointState state,
                      const std::stop_token& superseded) {
  state.groups = write_tensors(snapshot, folder, superseded);
  if (superseded.stop_requested()) return false;
  state.attachments = write_attachments(snapshot, folder);
  state.attributes = from_value<contract::Snapshot>(snapshot.attributes());
  const Value stored = to_value(state);
  replace_file(folder / "state.json", to_json(stored, 2) + "\n");
  std::string checksums;
  for (const std::string& file : files_of(stored)) {
    if (superseded.stop_requested()) return false;
    checksums += checksum_line(folder, file);
  }
  replace_file(folder / "checksums", checksums + checksum_line(folder, "state.json"));
  sync_folder(folder);
  return true;
}

std::string find_damage(const fs::path& folder) {
  try {
    if (std::string mismatch = find_mismatch(folder, "state.json"); !mismatch.empty()) return mismatch;
    const std::string checksums = read_file(folder / "checksums");
    for (const std::string& file : files_of(from_json(read_file(folder / "state.json")))) {
      if (checksums.find("  " + file + "\n") == std::string::npos) return file + " has no checksum";
    }
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

CheckpointState read_state(const fs::path& folder) {
  return from_value<CheckpointState>(read_versioned_json(folder / "state.json", checkpoint_format));
}

CheckpointState read_checkpoint(const fs::path& folder, Sample& snapshot) {
  CheckpointState state = read_state(folder);
  const Value attributes = to_value(state.attributes);
  for (const std::string& key : attributes.keys()) snapshot.set_attribute(key, attributes[key]);
  for (const std::string& group : state.groups) {
    const SafetensorsFile file(folder / (group + ".safetensors"));
    for (const SafetensorsFile::Entry& entry : file.entries()) {
      file.read(entry, snapshot.add(group + "/" + entry.name, Meaning::data, entry.dtype, entry.shape));
    }
  }
  for (const std::string& name : state.attachments) {
    const std::string field = std::string(attachment_group) + fs::path(name).filename().string();
    const InputFile file(folder / field);
    file.read(snapshot.add(field, Meaning::data, {}, {std::int64_t(file.size())}).bytes());
  }
  return state;
}

}  // namespace flowrun::output
