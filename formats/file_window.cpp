#include "formats/file_window.hpp"

#include <algorithm>
#include <flowrun/error.hpp>

#include "formats/formatted.hpp"

namespace flowrun {

void FileWindow::require(Extent part) const {
  if (part.offset <= end_ && part.size <= end_ - part.offset) return;
  throw Error(formatted("it is cut short: {} bytes should follow byte {}, but it ends at byte {}", part.size,
                        part.offset, end_));
}

std::string_view FileWindow::at(Extent part) {
  require(part);
  if (part.size == 0) return {};
  if (!holds(part)) {
    const std::uint64_t size = std::min(std::max(part.size, least_read), end_ - part.offset);
    held_ = {};
    if (size > capacity_) {
      buffer_ = std::make_unique_for_overwrite<char[]>(size);
      capacity_ = size;
    }
    file_.read(std::as_writable_bytes(std::span(buffer_.get(), size)), part.offset);
    held_ = {{part.offset, size}, buffer_.get()};
  }
  return {held_.data + (part.offset - held_.extent.offset), part.size};
}

void FileWindow::read(std::uint64_t offset, std::span<std::byte> target) const {
  if (!holds({offset, target.size()})) return file_.read(target, offset);
  std::copy_n(held_.data + (offset - held_.extent.offset), target.size(), reinterpret_cast<char*>(target.data()));
}

}  // namespace flowrun
