#include "runtime/base/storage/known_paths.hpp"

#include <pthread.h>
#include <sys/stat.h>

#include <atomic>
#include <flowrun/storage.hpp>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <shared_mutex>

namespace flowrun::runtime {
namespace {

using Inode = std::pair<dev_t, ino_t>;

struct Sighting {
  Inode inode;
  int holders = 0;  // none for a folder that has only been seen
};

struct PathMemory {
  std::shared_mutex mutex;
  std::map<std::string, Sighting, std::less<>> known;
  std::set<std::string, std::less<>> missing;
  std::atomic<int> set_ups = 0;
};

// Never destroyed, since a read may outlast the process's clean-up. A DataLoader forks while a Loader's threads read,
// and its workers must not inherit the lock. Only its holder could release it, so they get a new one.
PathMemory& path_memory() {
  static auto* const memory = [] {
    ::pthread_atfork([] { path_memory().mutex.lock(); }, [] { path_memory().mutex.unlock(); },
                     [] { std::construct_at(&path_memory().mutex); });
    return new PathMemory();
  }();
  return *memory;
}

std::optional<Inode> inode_of(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return Inode{status.st_dev, status.st_ino};
}

std::string without_final_slash(std::string_view path) {
  return std::string(path.size() > 1 && path.ends_with('/') ? path.substr(0, path.size() - 1) : path);
}

std::optional<std::pair<std::string, Inode>> nearest_known(std::string_view path) {
  PathMemory& memory = path_memory();
  const std::shared_lock lock(memory.mutex);
  for (std::size_t end = path.size(); end != std::string_view::npos && end > 0; end = path.rfind('/', end - 1)) {
    if (const auto found = memory.known.find(path.substr(0, end)); found != memory.known.end()) {
      return std::pair(found->first, found->second.inode);
    }
  }
  return std::nullopt;
}

}  // namespace

KnownPath::KnownPath(const std::filesystem::path& path) {
  if (storage::is_remote(path)) return;
  const std::string name = without_final_slash(path.native());
  PathMemory& memory = path_memory();
  const bool is_there = storage::exists(name);
  const std::optional<Inode> inode = inode_of(name);
  // One that may not be looked at counts, so that this is what the user is told.
  if (!is_there && (inode || errno != EACCES)) return;
  const std::scoped_lock lock(memory.mutex);
  Sighting& sighting = memory.known[path_.emplace(name)];
  sighting = {inode.value_or(Inode{}), sighting.holders + 1};
}

KnownPath::~KnownPath() {
  if (!path_) return;
  PathMemory& memory = path_memory();
  const std::scoped_lock lock(memory.mutex);
  if (const auto found = memory.known.find(*path_); --found->second.holders == 0) memory.known.erase(found);
}

SetUpScope::SetUpScope() { ++path_memory().set_ups; }

SetUpScope::~SetUpScope() {
  PathMemory& memory = path_memory();
  const std::scoped_lock lock(memory.mutex);
  if (--memory.set_ups == 0) std::erase_if(memory.known, [](const auto& entry) { return entry.second.holders == 0; });
}

void note_folder(std::string_view folder) {
  if (path_memory().set_ups == 0) return;
  const std::string name = without_final_slash(folder);
  if (const auto known = nearest_known(name); known && known->first == name) return;
  const Inode inode = inode_of(name).value_or(Inode{});
  const std::scoped_lock lock(path_memory().mutex);
  path_memory().known.try_emplace(name, Sighting{inode});
}

bool has_known_ancestor(std::string_view path) { return nearest_known(path).has_value(); }

bool is_away(std::string_view path) {
  const auto known = nearest_known(path);
  if (!known) return false;
  const std::optional<Inode> inode = inode_of(known->first);
  if (!inode) return true;
  std::error_code error;
  return inode != known->second && (std::filesystem::is_empty(known->first, error) || error);
}

void note_presence(std::string_view path, bool is_present) {
  if (was_missing(path) != is_present) return;
  PathMemory& memory = path_memory();
  const std::scoped_lock lock(memory.mutex);
  if (is_present) {
    memory.missing.erase(std::string(path));
  } else {
    memory.missing.emplace(path);
  }
}

bool was_missing(std::string_view path) {
  const std::shared_lock lock(path_memory().mutex);
  return path_memory().missing.contains(path);
}

}  // namespace flowrun::runtime
