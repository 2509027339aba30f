// How a reader reaches files. These calls wait out errors of the storage, and throw StorageError if those last. They
// throw Unreadable only for a fault of the data: a file that does not exist, is a folder, or is too short.
#pragma once

#include <flowrun/abi.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <flowrun/error.hpp>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun::storage {

// Whether it is a URL. `lexically_normal` leaves one slash after the scheme, so that counts too.
inline bool is_remote(const std::filesystem::path& path) {
  const std::string_view text = path.native();
  return text.starts_with("s3:/") || text.starts_with("https:/") || text.starts_with("http:/") ||
         text.starts_with("hf:/");
}

// These three are std::filesystem's, but for URLs, which that would take for relative paths.
inline std::filesystem::path absolute(const std::filesystem::path& path) {
  return is_remote(path) ? path : std::filesystem::absolute(path);
}

inline std::filesystem::path join(const std::filesystem::path& folder, const std::filesystem::path& path) {
  return is_remote(path) ? path : folder / path;
}

inline std::filesystem::path normal(const std::filesystem::path& path) {
  std::string text = path.lexically_normal().native();
  if (is_remote(text)) text.insert(text.find('/'), 1, '/');
  return text;
}

// A link counts as what it leads to.
struct Status {
  enum class Kind : std::uint8_t { missing, file, folder, special };

  Kind kind = Kind::missing;
  std::uint64_t size = 0;
  std::uint64_t version = 0;    // changes with the file, unless that changes twice within a tick of the storage's clock
  std::int64_t changed_at = 0;  // in seconds since 1970
};

inline Status status(const char* path) {
  flowrun_path_status raw{sizeof(flowrun_path_status), FLOWRUN_PATH_MISSING, 0, 0, 0};
  detail::check(detail::host->storage->status(path, &raw));
  return {Status::Kind(raw.kind), raw.length, raw.version, raw.changed_at};
}

inline Status status(const std::filesystem::path& path) { return status(path.c_str()); }

inline bool exists(const std::filesystem::path& path) { return storage::status(path).kind != Status::Kind::missing; }
inline bool is_file(const std::filesystem::path& path) { return storage::status(path).kind == Status::Kind::file; }
inline bool is_folder(const std::filesystem::path& path) { return storage::status(path).kind == Status::Kind::folder; }

// Valid during the visit that gets it.
struct Entry {
  const std::filesystem::path& folder;
  std::string_view name;
  std::int32_t listed_kind;

  std::filesystem::path path() const { return folder / name; }

  // Cheaper than `status`, since a listing knows the kind of all but links.
  Status::Kind kind() const {
    return listed_kind == FLOWRUN_PATH_UNKNOWN ? storage::status(path()).kind : Status::Kind(listed_kind);
  }
  bool is_file() const { return kind() == Status::Kind::file; }
  bool is_folder() const { return kind() == Status::Kind::folder; }
};

// In the storage's own order, which differs between machines.
template <class Visit>
void for_each_entry(const std::filesystem::path& folder, const Visit& visit) {
  auto call = [&](const char* name, std::int32_t kind) { visit(Entry{folder, name, kind}); };
  detail::check(detail::host->storage->list(folder.c_str(), &call, [](void* self, const char* name, std::int32_t kind) {
    return detail::guard([&] { (*static_cast<decltype(call)*>(self))(name, kind); });
  }));
}

// Sorted by name.
inline std::vector<std::filesystem::path> list(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  for_each_entry(folder, [&](const Entry& entry) { paths.push_back(entry.path()); });
  std::sort(paths.begin(), paths.end());
  return paths;
}

// Several threads may read it at once.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path) : file_(nullptr, detail::host->storage->close) {
    flowrun_file* file = nullptr;
    detail::check(detail::host->storage->open(path.c_str(), &file, &size_));
    file_.reset(file);
  }

  // As it was when the file was opened.
  std::uint64_t size() const { return size_; }

  // Fills all of `target`.
  void read(std::span<std::byte> target, std::uint64_t offset = 0) const {
    detail::check(detail::host->storage->read(file_.get(), offset, target.data(), target.size()));
  }

  // From the start, and at most that many bytes.
  std::string contents(std::uint64_t most = UINT64_MAX) const {
    std::string bytes(std::min(most, size_), '\0');
    read(std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

 private:
  std::unique_ptr<flowrun_file, void (*)(flowrun_file*)> file_;
  std::uint64_t size_ = 0;
};

// For other work on files, such as writing. `attempt` is called again, after a pause, for as long as it throws
// std::filesystem::filesystem_error and that may pass. So it must be safe to repeat.
template <class Attempt>
auto with_retries(const Attempt& attempt) {
  const auto start = std::chrono::steady_clock::now();
  for (std::int32_t tries = 1;; ++tries) {
    try {
      return attempt();
    } catch (const std::filesystem::filesystem_error& error) {
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      detail::check(detail::host->storage->back_off(error.path1().c_str(), error.code().value(), error.what(), tries,
                                                    elapsed.count()));
    }
  }
}

// Absolute, and without links.
inline std::filesystem::path resolve(const std::filesystem::path& path) {
  if (is_remote(path)) return normal(path);
  return with_retries([&] { return std::filesystem::weakly_canonical(std::filesystem::absolute(path)); });
}

// Copies a local file to an s3:// URL, where it appears whole or not at all.
inline void upload(const std::filesystem::path& file, const std::filesystem::path& url) {
  detail::check(detail::host->storage->upload(file.c_str(), url.c_str()));
}

inline void remove_object(const std::filesystem::path& url) {
  detail::check(detail::host->storage->remove(url.c_str()));
}

// How many threads may each have a file open.
inline int concurrency() { return detail::host->storage->concurrency(); }

}  // namespace flowrun::storage
