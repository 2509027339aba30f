#include "runtime/plugin/remote/range_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "formats/checksum.hpp"
#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "runtime/base/console.hpp"

namespace flowrun::runtime {
namespace {

namespace fs = std::filesystem;

// It holds the bytes in the folder, with those that processes are about to write.
constexpr const char* total_name = "total";

std::uint64_t on_disk(std::uint64_t bytes) {
  constexpr std::uint64_t page = 4096;
  return (bytes / page + 1) * page;
}

std::span<char> bytes_in(std::uint64_t& number) { return {reinterpret_cast<char*>(&number), sizeof number}; }

// The key goes in by another hash than that of the file's name.
std::uint64_t seal_of(const std::string& key, std::span<const char> bytes) {
  return flowrun_random(checksum({bytes.data(), bytes.size()}), checksum(key + '\n'));
}

bool load_range(const File& file, const std::string& key, std::span<char> target) {
  std::uint64_t seal = 0;
  return file.size() == target.size() + sizeof seal && file.read(target, 0) &&
         file.read(bytes_in(seal), target.size()) && seal == seal_of(key, target);
}

}  // namespace

void RangeCache::begin(std::uint64_t limit) {
  written_ = 0;
  limit_ = limit;
  if (limit == 0) return;
  try {
    // The data may be private.
    if (fs::create_directories(folder_)) fs::permissions(folder_, fs::perms::owner_all);
    if (presence_ < 0) presence_ = ::open(folder_.c_str(), O_RDONLY | O_CLOEXEC);
    struct flock shared{.l_type = F_RDLCK};
    ::fcntl(presence_, F_OFD_SETLK, &shared);
    std::uint64_t total = 0;
    File(folder_ / total_name, O_RDWR | O_CREAT).read(bytes_in(total), 0);
    limit_ = std::min(limit, (fs::space(folder_).available + total) / 2);
  } catch (const fs::filesystem_error& error) {
    give_up(error);
  }
}

bool RangeCache::is_alone() const {
  struct flock other{.l_type = F_WRLCK};
  return ::fcntl(presence_, F_OFD_GETLK, &other) == 0 && other.l_type == F_UNLCK;
}

flowrun_status RangeCache::read(const std::string& key, std::span<char> target,
                                const std::function<flowrun_status()>& fetch) {
  if (on_disk(target.size()) > limit_ / 2) return fetch();
  std::optional<flowrun_status> status;
  try {
    const fs::path path = folder_ / formatted("{:016x}", checksum(key));
    if (written_ > limit_ - limit_ / 8 && is_alone() && !fs::exists(path)) return fetch();
    const File file(path, O_RDWR | O_CREAT);
    file.lock();
    if (load_range(file, key, target)) return FLOWRUN_OK;
    status = fetch();
    if (status != FLOWRUN_OK) return *status;
    reserve(on_disk(target.size()));
    written_ += on_disk(target.size());
    std::uint64_t seal = seal_of(key, target);
    file.write({target.data(), target.size()});
    file.write({bytes_in(seal).data(), sizeof seal});
  } catch (const fs::filesystem_error& error) {
    if (error.code() != std::errc::too_many_files_open) give_up(error);
  }
  return status ? *status : fetch();
}

// A process takes room for many ranges at once, so that it seldom needs the lock that all share.
void RangeCache::reserve(std::uint64_t bytes) {
  if (allowance_.fetch_sub(std::int64_t(bytes)) >= std::int64_t(bytes)) return;
  const std::scoped_lock lock(mutex_);
  const std::int64_t owed = -allowance_;
  const std::uint64_t limit = limit_;
  if (owed <= 0 || limit == 0) return;
  const std::uint64_t wanted = std::uint64_t(owed) + std::min<std::uint64_t>(limit / 256, 16U << 20U);
  const File file(folder_ / total_name, O_RDWR | O_CREAT);
  file.lock();
  std::uint64_t total = 0;
  if (!file.read(bytes_in(total), 0) || total + wanted > limit) {
    total = evict_down_to(limit - std::min(limit, limit / 10 + wanted));
  }
  total += wanted;
  file.write({bytes_in(total).data(), sizeof total});
  allowance_ += std::int64_t(wanted);
}

// Returns what is left.
std::uint64_t RangeCache::evict_down_to(std::uint64_t bytes) const {
  struct Kept {
    std::pair<std::time_t, long> written;
    std::uint64_t size;
    std::string name;
  };
  std::vector<Kept> all;
  std::uint64_t total = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    struct stat status{};
    std::string name = entry.path().filename();
    if (name == total_name || ::stat(entry.path().c_str(), &status) != 0) continue;
    all.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, on_disk(std::uint64_t(status.st_size)), name});
    total += all.back().size;
  }
  std::ranges::sort(all, {}, &Kept::written);
  for (const Kept& kept : all) {
    if (total <= bytes) break;
    fs::remove(folder_ / kept.name);
    total -= kept.size;
  }
  return total;
}

void RangeCache::give_up(const std::exception& error) {
  const std::string_view problem = error.what();
  if (limit_.exchange(0) == 0) return;
  alert(formatted("{}; remote files are no longer cached\n  FLOWRUN_CACHE names another folder",
                  problem.substr(0, problem.find('\n'))));
}

}  // namespace flowrun::runtime
