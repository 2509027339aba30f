#include "plugins/train/pytorch/shared_arrays.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "formats/formatted.hpp"

namespace flowrun::train {

Value SharedArrays::fill(const std::vector<NamedArray>& arrays) {
  const auto room_for = [](const NamedArray& array) { return (array.bytes.size() + 255) / 256 * 256; };
  std::size_t needed = 1;
  for (const NamedArray& array : arrays) needed += room_for(array);
  if (needed > memory_.size()) grow(needed + needed / 8);
  Value places = Value::list();
  std::size_t offset = 0;
  for (const NamedArray& array : arrays) {
    std::ranges::copy(array.bytes, memory_.subspan(offset).begin());
    places.append(Value::table({{"name", array.name},
                                {"dtype", array.dtype.name()},
                                {"shape", Value::list(array.shape)},
                                {"strides", array.strides ? Value::list(*array.strides) : Value()},
                                {"offset", offset},
                                {"length", array.bytes.size()}}));
    offset += room_for(array);
  }
  return places;
}

std::vector<int> SharedArrays::take_descriptor() {
  return unsent_ < 0 ? std::vector<int>() : std::vector{std::exchange(unsent_, -1)};
}

void SharedArrays::unmap() {
  if (!memory_.empty()) ::munmap(memory_.data(), memory_.size());
  memory_ = {};
}

void SharedArrays::grow(std::size_t bytes) {
  unmap();
  unsent_ = file_.emplace(::memfd_create("flowrun batch", MFD_CLOEXEC)).get();
  void* memory = ::ftruncate(unsent_, off_t(bytes)) == 0
                     ? ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, unsent_, 0)
                     : MAP_FAILED;
  if (memory == MAP_FAILED) throw Error(formatted("cannot pass {} bytes to Python: {}", bytes, std::strerror(errno)));
  memory_ = {static_cast<std::byte*>(memory), bytes};
}

}  // namespace flowrun::train
