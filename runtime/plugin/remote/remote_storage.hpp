// The host's side of flowrun_storage for URLs.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "runtime/plugin/remote/object_index.hpp"

namespace flowrun::runtime {

// `run.storage_cache`, for the whole process. It counts until the first remote file is read.
void set_storage_cache(std::uint64_t bytes);

// For a process that outlives its graphs: the next one looks at its data anew.
void expire_remote_listings();

// For a file that others may write: the next call looks at it anew.
void forget_remote(const char* url);

// Refuses a URL that flowrun does not read, or that may hold a secret. Its message does not repeat the URL.
void check_url(const std::string& path);

void find_remote_status(const char* url, flowrun_path_status& result);
std::shared_ptr<const ObjectIndex::Listing> list_remote(const char* url);
void upload_file(const char* file, const char* url);
void remove_remote(const char* url);

class RemoteFile {
 public:
  explicit RemoteFile(const char* url);

  std::uint64_t size() const { return object_.size; }
  void read(std::uint64_t offset, std::span<char> target) const;

 private:
  std::string url_;
  RemoteObject object_;
};

}  // namespace flowrun::runtime
