// A block of pinned memory that a slice is made in, so that all of it reaches the device in one copy.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "runtime/device/port.hpp"
#include "runtime/sample/buffer.hpp"

namespace flowrun::runtime {

// It gives out each of its bytes once, in the order in which threads ask. That order changes only addresses.
class StagingBlock final : public BufferPool {
 public:
  using Piece = std::span<const std::byte>;

  // Where blocks of one size come from, and their twins on the device.
  struct Supply {
    std::size_t capacity = 0;
    std::shared_ptr<BufferPool> pinned;
    std::shared_ptr<BufferPool> device;
  };

  // It takes no memory until some is asked for.
  explicit StagingBlock(Supply supply) : supply_(std::move(supply)) {}

  // From any thread. What does not fit gets ordinary memory.
  Buffer acquire(std::size_t bytes) override;

  // The rest is for one thread, once the slice is finished.
  bool holds(const std::byte* memory) const;
  bool has_room_for(std::span<const Piece> pieces) const;  // those that it holds need none

  // Copies the piece in, unless it lies here already. Returns where `send` will bring it.
  Buffer place(Piece piece);

  // The block must live until the port has been waited for.
  void send(const Port& port) const { port.copy(twin_.get(), pinned_.get(), used_); }

 private:
  std::byte* advance(std::size_t bytes);

  Supply supply_;
  std::mutex block_mutex_;
  Buffer pinned_;
  Buffer twin_;  // on the device
  std::size_t used_ = 0;
};

// Learns from the slices of one replica how large a block must be.
class StagingPool {
 public:
  explicit StagingPool(std::shared_ptr<Port> port) : port_(std::move(port)) {}

  // From any thread. Without pieces it neither allocates nor frees. If they need larger blocks than there have been,
  // the old ones are freed once the last has come back.
  std::shared_ptr<StagingBlock> take(std::span<const StagingBlock::Piece> pieces = {});

 private:
  std::shared_ptr<Port> port_;
  std::mutex mutex_;
  StagingBlock::Supply supply_;
};

}  // namespace flowrun::runtime
