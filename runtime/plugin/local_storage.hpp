// The host's side of flowrun_storage, on the file system.
#pragma once

#include <flowrun/abi.h>

#include <span>
#include <string>
#include <utility>
#include <vector>

namespace flowrun::runtime {

void find_local_status(const char* path, flowrun_path_status& result);

// The names, each with its kind.
std::vector<std::pair<std::string, std::int32_t>> list_local(const char* folder);

class LocalFile {
 public:
  explicit LocalFile(const char* path);
  ~LocalFile();
  LocalFile(const LocalFile&) = delete;
  LocalFile& operator=(const LocalFile&) = delete;

  std::uint64_t size() const { return size_; }
  void read(std::uint64_t offset, std::span<char> target) const;

 private:
  int reopen() const;

  std::string path_;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
};

}  // namespace flowrun::runtime
