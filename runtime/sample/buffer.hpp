// The memory behind fields. Copies of a sample share it until one of them writes.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

namespace flowrun::runtime {

using Buffer = std::shared_ptr<std::byte>;

// Not cleared.
Buffer allocate_buffer(std::size_t bytes);

// Hands the large buffers of batches out again, since fresh ones cost a page fault for every 4 KiB. A buffer keeps
// its pool alive, and returns to it only when its last holder lets go.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  BufferPool() = default;

  // Of memory that stalls a device when it is freed, so none is until the pool goes.
  explicit BufferPool(std::function<Buffer(std::size_t)> allocate) : allocate_(std::move(allocate)) {}

  virtual ~BufferPool() = default;

  virtual Buffer acquire(std::size_t bytes);

 private:
  Buffer grow(std::size_t bytes);

  std::function<Buffer(std::size_t)> allocate_;
  std::mutex mutex_;
  std::multimap<std::size_t, Buffer> idle_;  // by capacity
};

}  // namespace flowrun::runtime
