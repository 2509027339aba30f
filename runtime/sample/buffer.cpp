#include "runtime/sample/buffer.hpp"

#include <sys/mman.h>

#include <new>
#include <utility>

namespace flowrun::runtime {
namespace {

constexpr std::size_t large = std::size_t{64} << 10U;

// DLPack asks for this alignment. Small fields make do with malloc's, which is much cheaper to get.
constexpr std::align_val_t alignment{256};

// They spare a batch thousands of misses in the address cache. It is only advice, so a refusal does no harm.
void ask_for_huge_pages(void* memory, std::size_t bytes) {
  constexpr std::size_t huge_page = std::size_t{2} << 20U;
  if (std::align(huge_page, huge_page, memory, bytes) != nullptr) {
    ::madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
}

}  // namespace

Buffer allocate_buffer(std::size_t bytes) {
  if (bytes >= large) {
    return {static_cast<std::byte*>(::operator new(bytes, alignment)),
            [](std::byte* memory) { ::operator delete(memory, alignment); }};
  }
  const auto block = std::make_shared_for_overwrite<std::max_align_t[]>(bytes / sizeof(std::max_align_t) + 1);
  return {block, reinterpret_cast<std::byte*>(block.get())};
}

Buffer BufferPool::acquire(std::size_t bytes) {
  if (bytes < large) return allocate_buffer(bytes);
  const std::scoped_lock lock(mutex_);
  std::size_t capacity = bytes;
  Buffer buffer;
  if (const auto fit = idle_.lower_bound(bytes); fit != idle_.end() && fit->first / 2 <= bytes) {
    capacity = fit->first;
    buffer = std::move(idle_.extract(fit).mapped());
  } else {
    // Where batches vary in size, a new buffer replaces one that has proved too small, so that none pile up.
    if (!idle_.empty() && idle_.begin()->first < bytes) idle_.erase(idle_.begin());
    buffer = allocate_buffer(bytes);
    ask_for_huge_pages(buffer.get(), bytes);
  }
  return {buffer.get(), [pool = shared_from_this(), capacity, buffer](std::byte*) mutable {
            const std::scoped_lock returning(pool->mutex_);
            pool->idle_.emplace(capacity, std::move(buffer));
          }};
}

}  // namespace flowrun::runtime
