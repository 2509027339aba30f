// Whole-file reads through the storage, and writes that survive a crash. Errors name the file and the system's reason.
#pragma once

#include <cstdint>
#include <filesystem>
#include <flowrun/storage.hpp>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace flowrun {

using storage::InputFile;

// A file of flowrun's own, to write, lock or map. Its failures are std::filesystem::filesystem_error, as are those of
// the functions below that write, so that storage::with_retries can repeat the work that they are part of.
class File {
 public:
  // `flags` are those of open(2).
  File(std::filesystem::path path, int flags);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  std::uint64_t size() const;
  void seek(std::uint64_t offset) const;
  void write(std::string_view bytes) const;
  void sync() const;

  // False if the file ends first. It does not move the place of `write`.
  bool read(std::span<char> target, std::uint64_t offset) const;

  // All of it, read-only. The mapping outlives this object.
  std::shared_ptr<const char> map() const;

  // False if another process holds the lock, which ends with this object or with the process.
  bool try_lock() const;
  void lock() const;

 private:
  [[noreturn]] void fail(const char* verb) const;

  std::filesystem::path path_;
  int descriptor_;
};

// Both refuse a larger file before reading it. The first, for annotations, graphs and the like, goes by limits.hpp.
std::string read_file(const std::filesystem::path& path);
std::string read_file(const std::filesystem::path& path, std::uint64_t limit,
                      const char* remedy = "is it the right file?");

// Its first bytes, or all if it has fewer.
std::string read_start(const std::filesystem::path& path, std::uint64_t bytes);

// Readers see the old contents or the new, never a part.
void replace_file(const std::filesystem::path& path, std::string_view contents);

// Makes the folder's list of names durable.
void sync_folder(const std::filesystem::path& folder);

}  // namespace flowrun
