// One end of the link to a Python process: a socket for messages, and a file in shared memory for the arrays that they
// refer to. The two ends take turns at that file. python/flowrun/_channel.py is the other.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <flowrun/value.hpp>
#include <optional>
#include <span>
#include <utility>

namespace flowrun {

class Descriptor {
 public:
  // Throws if it is -1, with the reason in errno.
  explicit Descriptor(int number);
  ~Descriptor();
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;

  int get() const { return number_; }

 private:
  int number_;
};

class Channel {
 public:
  // Two ends that belong together.
  static std::pair<Channel, Channel> make();

  std::array<int, 2> descriptors() const { return {socket_.get(), memory_.get()}; }

  // If the other end is gone, sending does nothing, and nothing is received. Up to two descriptors may go along.
  void send(const Value& message, std::span<const int> passed = {}) const;
  bool has_message(int most_milliseconds) const;  // or the other end is gone
  std::optional<Value> receive() const;

  void write(std::span<const std::byte> array) const;
  void read(std::span<std::byte> array, std::int64_t offset) const;
  void free_arrays() const;

  // Tells the other end that no message will follow, and waits for it to go.
  void hang_up(int most_milliseconds) const;

 private:
  Channel(Descriptor socket, Descriptor memory) : socket_(std::move(socket)), memory_(std::move(memory)) {}

  bool receive_bytes(std::span<std::byte> bytes) const;

  Descriptor socket_;
  Descriptor memory_;
};

}  // namespace flowrun
