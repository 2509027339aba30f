// TCP sockets that never block, so that every wait has an end.
#pragma once

#include <poll.h>
#include <sys/uio.h>

#include <array>
#include <chrono>
#include <flowrun/error.hpp>
#include <span>
#include <string>
#include <utility>

namespace flowrun::reduce {

using Clock = std::chrono::steady_clock;

// The other end is gone or late, or was never there.
struct Disconnected : Error {
  using Error::Error;
};

// A head and a body, which travel as one.
using Parts = std::array<iovec, 2>;

class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  // Port 0 stands for any that is free.
  static Socket listen(int port, bool loopback_only);
  static Socket connect(const std::string& host, int port, Clock::time_point deadline);
  Socket accept() const;  // not open if nobody waits

  bool is_open() const { return descriptor_ >= 0; }
  pollfd awaiting(int events) const { return {descriptor_, short(events), 0}; }
  int port() const;
  std::string peer_address() const;

  // Its packets pass others in the queues of this host.
  void give_priority() const;

  // Each moves what it can at once, from byte `done` on, and is true once that has reached the end.
  bool send_more(const Parts& parts, std::size_t& done) const;
  bool receive_more(const Parts& parts, std::size_t& done) const;

  void send(const void* data, std::size_t length, Clock::time_point deadline) const;
  void receive(void* data, std::size_t length, Clock::time_point deadline) const;

 private:
  explicit Socket(int descriptor);
  void await(int events, Clock::time_point deadline) const;

  int descriptor_ = -1;
};

// Sets `revents`. It may return early.
void wait_for_any(std::span<pollfd> sockets, std::chrono::milliseconds longest);

}  // namespace flowrun::reduce
