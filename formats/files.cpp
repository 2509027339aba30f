#include "formats/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <flowrun/error.hpp>
#include <system_error>
#include <utility>

#include "formats/formatted.hpp"
#include "formats/limits.hpp"
#include "formats/text.hpp"

namespace flowrun {
namespace {

// With a message in our words.
class FileError : public std::filesystem::filesystem_error {
 public:
  FileError(const std::string& message, const std::filesystem::path& path, int reason)
      : filesystem_error(message, path, {reason, std::generic_category()}), message_(message) {}

  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;
};

const char* remedy_for(int reason) {
  if (reason == ENOSPC || reason == EDQUOT) return "\n  free some space, and run the same command again";
  return reason == EFBIG ? "\n  raise `ulimit -f`, or write to a file system that takes larger files" : "";
}

}  // namespace

File::File(std::filesystem::path path, int flags)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail("open");
}

File::~File() { ::close(descriptor_); }

void File::fail(const char* verb) const {
  const int reason = errno;
  throw FileError(formatted("cannot {} {}: {}{}", verb, printable(path_.string()),
                            std::generic_category().message(reason), remedy_for(reason)),
                  path_, reason);
}

std::uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail("read");
  return std::uint64_t(status.st_size);
}

void File::seek(std::uint64_t offset) const {
  if (::lseek(descriptor_, off_t(offset), SEEK_SET) < 0) fail("write");
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("write");
    bytes.remove_prefix(std::size_t(count));
  }
}

bool File::read(std::span<char> target, std::uint64_t offset) const {
  while (!target.empty()) {
    const ssize_t count = ::pread(descriptor_, target.data(), target.size(), off_t(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("read");
    if (count == 0) return false;
    target = target.subspan(std::size_t(count));
    offset += std::uint64_t(count);
  }
  return true;
}

void File::sync() const {
  // Some network file systems cannot sync a folder, and say so.
  if (::fsync(descriptor_) != 0 && errno != EINVAL && errno != ENOTSUP && errno != ENOSYS) fail("write");
}

std::shared_ptr<const char> File::map() const {
  const std::uint64_t bytes = size();
  if (bytes == 0) return nullptr;
  void* memory = ::mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor_, 0);
  if (memory == MAP_FAILED) fail("map");
  return {static_cast<const char*>(memory), [memory, bytes](const char*) { ::munmap(memory, bytes); }};
}

bool File::try_lock() const {
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) fail("lock");
  return false;
}

void File::lock() const {
  while (::flock(descriptor_, LOCK_EX) != 0) {
    if (errno != EINTR) fail("lock");
  }
}

std::string read_file(const std::filesystem::path& path) { return read_file(path, file_limit(), file_limit_remedy); }

std::string read_file(const std::filesystem::path& path, std::uint64_t limit, const char* remedy) {
  const InputFile file(path);
  if (file.size() > limit) {
    throw Refusal(formatted("{} has {} bytes, over the limit of {} MiB\n  {}", printable(path.string()), file.size(),
                            limit >> 20U, remedy));
  }
  return file.contents();
}

std::string read_start(const std::filesystem::path& path, std::uint64_t bytes) {
  return InputFile(path).contents(bytes);
}

void replace_file(const std::filesystem::path& path, std::string_view contents) {
  const std::filesystem::path partial = path.string() + ".partial";
  const File file(partial, O_WRONLY | O_CREAT | O_TRUNC);
  try {
    file.write(contents);
    file.sync();
    std::filesystem::rename(partial, path);
  } catch (const std::filesystem::filesystem_error&) {
    ::unlink(partial.c_str());
    throw;
  }
}

void sync_folder(const std::filesystem::path& folder) { File(folder, O_RDONLY | O_DIRECTORY).sync(); }

}  // namespace flowrun
