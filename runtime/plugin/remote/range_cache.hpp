// Ranges of remote files on the local disk, which all of a user's processes on a host share.
//
// Each is a file of its bytes and a checksum, so one that a kill or a crash has left unfinished counts as absent. It is
// locked while it is fetched, so that of several ranks only one asks the server. The oldest go first.
//
// A process that is alone stops adding once its graph has filled the cache. It would only push out ranges that its next
// epoch needs as much as the new ones. Beside other processes it goes on, since they may be waiting for the same
// ranges.
#pragma once

#include <flowrun/abi.h>

#include <atomic>
#include <filesystem>
#include <functional>
#include <mutex>
#include <span>
#include <string>

namespace flowrun::runtime {

class RangeCache {
 public:
  explicit RangeCache(std::filesystem::path folder) : folder_(std::move(folder)) {}
  ~RangeCache() = delete;  // a read may outlast the process's clean-up

  // For each graph, whose ranges may then push out those of earlier ones. It keeps to `limit` bytes, and to half of
  // its own size and the disk's free space together. With 0, and before the first call, it keeps nothing.
  void begin(std::uint64_t limit);

  // Fills `target` with what is kept under `key`. Otherwise `fetch` must do that, and its status is returned. A disk
  // that fails only costs time. Any thread may call it.
  flowrun_status read(const std::string& key, std::span<char> target, const std::function<flowrun_status()>& fetch);

 private:
  bool is_alone() const;
  void reserve(std::uint64_t bytes);
  std::uint64_t evict_down_to(std::uint64_t bytes) const;
  void give_up(const std::exception& error);

  std::filesystem::path folder_;
  std::atomic<std::uint64_t> limit_ = 0;
  std::mutex mutex_;
  std::atomic<std::int64_t> allowance_ = 0;  // counted in the folder's total, and not yet used
  std::atomic<std::uint64_t> written_ = 0;   // since `begin`
  std::atomic<int> presence_ = -1;           // a descriptor of the folder, on which every process holds a shared lock
};

}  // namespace flowrun::runtime
