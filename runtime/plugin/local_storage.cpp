#include "runtime/plugin/local_storage.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <flowrun/error.hpp>
#include <memory>
#include <vector>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/counters.hpp"
#include "runtime/base/storage/known_paths.hpp"
#include "runtime/base/storage/pending_calls.hpp"
#include "runtime/base/storage/retry.hpp"

namespace flowrun::runtime {
namespace {

// What it means if a call finds nothing under its path.
enum class Absence : std::uint8_t { answer, outage };

std::string problem_with(const char* verb, const char* path, int error) {
  return formatted("cannot {} {}: {}", verb, printable(path), std::generic_category().message(error));
}

bool finds_nothing(int error) { return error == ENOENT || error == ENOTDIR || error == ELOOP || error == ENAMETOOLONG; }

// The one rule for all calls. `attempt` returns an errno, or 0. So does this, but only an errno which says that the
// path does not exist. It takes two looks to believe that, with the folder above in place in between.
template <class Attempt>
int persist(const char* verb, const char* path, Absence absence, const Attempt& attempt) {
  const PendingCall pending(path);
  Clock::time_point first_failure;
  bool was_absent = false;
  for (int tries = 0;;) {
    const int error = attempt();
    if (error == 0) return 0;
    if (error == EINTR) continue;
    if (error == EACCES && RetryScope::is_for(RetryScope::Task::input)) {
      throw Unreadable(problem_with(verb, path, error));
    }
    const bool is_awaited =
        finds_nothing(error) && ((absence == Absence::outage && !was_missing(path)) || is_away(path));
    if (finds_nothing(error) && !is_awaited) {
      if (std::exchange(was_absent, true)) return error;
      continue;
    }
    was_absent = false;
    if (++tries == 1) first_failure = Clock::now();
    PendingCall::answered();
    const bool passes = is_awaited || may_pass(error, path);
    const char* remedy = error == EACCES && !passes ? "\n  let this user read it, and run the same command again" : "";
    back_off(problem_with(verb, path, error) + remedy, passes, tries, seconds_since(first_failure));
    PendingCall::answered();
  }
}

std::int32_t kind_of_mode(mode_t mode) {
  return S_ISREG(mode) ? FLOWRUN_PATH_FILE : S_ISDIR(mode) ? FLOWRUN_PATH_FOLDER : FLOWRUN_PATH_SPECIAL;
}

// Returns an errno, or 0.
int open_once(const char* path, int& descriptor, struct stat& status) {
  descriptor = ::open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return errno;
  if (::fstat(descriptor, &status) == 0) return 0;
  const int error = errno;
  ::close(descriptor);
  return error;
}

}  // namespace

void find_local_status(const char* path, flowrun_path_status& result) {
  struct stat status{};
  const int absent = persist("look at", path, Absence::answer, [&] {
    if (::stat(path, &status) == 0) return 0;
    const int error = errno;
    // A list from another computer may name another user's home.
    return error == EACCES && !has_known_ancestor(path) ? ENOENT : error;
  });
  note_presence(path, absent == 0);
  result = {result.size, FLOWRUN_PATH_MISSING, 0, 0, 0};
  if (absent != 0) return;
  if (S_ISDIR(status.st_mode)) note_folder(path);
  result.kind = kind_of_mode(status.st_mode);
  result.length = std::uint64_t(status.st_size);
  result.changed_at = status.st_ctim.tv_sec;
  result.version = flowrun_random(status.st_ino, result.length);
  for (const timespec& time : {status.st_mtim, status.st_ctim}) {
    result.version =
        flowrun_random(flowrun_random(result.version, std::uint64_t(time.tv_sec)), std::uint64_t(time.tv_nsec));
  }
}

// All at once, so that a listing which fails half way can begin again.
std::vector<std::pair<std::string, std::int32_t>> list_local(const char* folder) {
  std::vector<std::pair<std::string, std::int32_t>> entries;
  const int absent = persist("list", folder, Absence::answer, [&] {
    entries.clear();
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(folder), ::closedir);
    if (!stream) return errno;
    while (true) {
      errno = 0;
      const dirent* entry = ::readdir(stream.get());
      if (entry == nullptr) return errno;
      const std::string_view name = entry->d_name;
      const bool is_unknown = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
      if (name != "." && name != "..") {
        entries.emplace_back(name, is_unknown ? FLOWRUN_PATH_UNKNOWN : kind_of_mode(DTTOIF(entry->d_type)));
      }
      if (entries.size() % 1024 == 0) PendingCall::answered();
    }
  });
  if (absent != 0) throw Unreadable(problem_with("list", folder, absent));
  note_folder(folder);
  return entries;
}

LocalFile::LocalFile(const char* path) : path_(path) {
  struct stat status{};
  const int absent =
      persist("open", path, RetryScope::is_for(RetryScope::Task::sample) ? Absence::outage : Absence::answer,
              [&] { return open_once(path, descriptor_, status); });
  if (absent != 0) throw Unreadable(problem_with("open", path, absent));
  if (S_ISDIR(status.st_mode)) {
    ::close(descriptor_);
    throw Unreadable(problem_with("read", path, EISDIR));
  }
  size_ = std::uint64_t(status.st_size);
}

LocalFile::~LocalFile() { ::close(descriptor_); }

// A stale handle never recovers. The new one takes its number, which other threads may be using.
int LocalFile::reopen() const {
  int fresh = -1;
  struct stat status{};
  if (const int error = open_once(path_.c_str(), fresh, status); error != 0) return error;
  // A shorter file is another, or not whole yet.
  const bool is_short = std::uint64_t(status.st_size) < size_;
  const int error = is_short ? ESTALE : ::dup3(fresh, descriptor_, O_CLOEXEC) < 0 ? errno : 0;
  ::close(fresh);
  return error;
}

void LocalFile::read(std::uint64_t offset, std::span<char> target) const {
  constexpr std::size_t most_at_once = 16U << 20U;  // so that a long read is not taken for one that hangs
  while (!target.empty()) {
    ssize_t count = 0;
    persist("read", path_.c_str(), Absence::outage, [&] {
      if (const int error = count < 0 ? reopen() : 0; error != 0) return error;
      count = ::pread(descriptor_, target.data(), std::min(target.size(), most_at_once), off_t(offset));
      return count < 0 ? errno : 0;
    });
    if (count <= 0) throw Unreadable(formatted("cannot read {}: it ends early", path_));
    offset += std::uint64_t(count);
    target = target.subspan(std::size_t(count));
  }
}

}  // namespace flowrun::runtime
