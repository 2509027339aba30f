// What has been seen of remote folders and files. A reader then gets one view of its data, however that changes, and
// a listing answers for all its files without another request.
#pragma once

#include <flowrun/abi.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <vector>

namespace flowrun::runtime {

struct RemoteObject {
  std::int32_t kind = FLOWRUN_PATH_MISSING;
  std::uint64_t size = 0;
  std::string version;
  std::int64_t changed_at = 0;
};

// Any thread may call it. A URL has no final slash.
class ObjectIndex {
 public:
  using Listing = std::map<std::string, RemoteObject, std::less<>>;

  RemoteObject status(const std::string& url);

  // Empty for a folder that does not exist.
  std::shared_ptr<const Listing> list(const std::string& url);

  // What is known now, of that path or of all, is looked up again when it is next needed, except to read a sample.
  void forget(const std::string& url);
  void expire() { ++generation_; }

 private:
  template <class T>
  struct Seen {
    T what;
    int generation = 0;
  };

  bool is_current(int generation) const;

  std::shared_mutex mutex_;
  std::map<std::string, Seen<RemoteObject>, std::less<>> objects_;
  std::map<std::string, Seen<std::shared_ptr<const Listing>>, std::less<>> listings_;
  std::atomic<int> generation_ = 0;
};

}  // namespace flowrun::runtime
