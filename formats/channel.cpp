#include "formats/channel.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string>

#include "formats/exact_json.hpp"
#include "formats/formatted.hpp"

namespace flowrun {
namespace {

// Repeats `transfer(done)` until `length` bytes are through. False at the end of the data, and for an error.
template <class Transfer>
bool transfer_all(std::size_t length, const Transfer& transfer) {
  for (std::size_t done = 0; done < length;) {
    const ssize_t count = transfer(done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) done += std::size_t(count);
  }
  return true;
}

}  // namespace

Descriptor::Descriptor(int number) : number_(number) {
  if (number >= 0) return;
  throw Error(formatted("cannot connect to a Python process: {}\n  raise `ulimit -n`, or use fewer threads",
                        std::strerror(errno)));
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

std::pair<Channel, Channel> Channel::make() {
  std::array<int, 2> sockets{-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data());
  Descriptor near(sockets[0]);
  Descriptor far(sockets[1]);
  Descriptor memory(::memfd_create("flowrun", MFD_CLOEXEC));
  Descriptor same_memory(::fcntl(memory.get(), F_DUPFD_CLOEXEC, 0));
  return {Channel(std::move(near), std::move(memory)), Channel(std::move(far), std::move(same_memory))};
}

// A message is its length in 8 bytes, and then JSON.
void Channel::send(const Value& message, std::span<const int> passed) const {
  std::string text = to_exact_json(message);
  const std::uint64_t length = text.size();
  text.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control{};
  transfer_all(text.size(), [&](std::size_t done) {
    iovec rest{&text[done], text.size() - done};
    msghdr header{.msg_iov = &rest, .msg_iovlen = 1};
    if (!passed.empty() && done == 0) {
      header.msg_control = control.data();
      header.msg_controllen = CMSG_SPACE(passed.size_bytes());
      auto* const rights = reinterpret_cast<cmsghdr*>(control.data());
      rights->cmsg_len = CMSG_LEN(passed.size_bytes());
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), passed.data(), passed.size_bytes());
    }
    return ::sendmsg(socket_.get(), &header, MSG_NOSIGNAL);
  });
}

bool Channel::has_message(int most_milliseconds) const {
  pollfd other{socket_.get(), POLLIN, 0};
  return ::poll(&other, 1, most_milliseconds) > 0;
}

bool Channel::receive_bytes(std::span<std::byte> bytes) const {
  return transfer_all(bytes.size(),
                      [&](std::size_t done) { return ::recv(socket_.get(), &bytes[done], bytes.size() - done, 0); });
}

std::optional<Value> Channel::receive() const {
  std::uint64_t length = 0;
  if (!receive_bytes(std::as_writable_bytes(std::span(&length, 1)))) return std::nullopt;
  std::string text(length, ' ');
  if (!receive_bytes(std::as_writable_bytes(std::span(text)))) return std::nullopt;
  return from_exact_json(std::move(text));
}

void Channel::write(std::span<const std::byte> array) const {
  const auto write_rest = [&](std::size_t done) {
    return ::pwrite(memory_.get(), &array[done], array.size() - done, off_t(done));
  };
  if (transfer_all(array.size(), write_rest)) return;
  throw Error(formatted("cannot pass {} bytes to Python: {}", array.size(), std::strerror(errno)));
}

void Channel::read(std::span<std::byte> array, std::int64_t offset) const {
  const auto read_rest = [&](std::size_t done) {
    return ::pread(memory_.get(), &array[done], array.size() - done, offset + off_t(done));
  };
  if (!transfer_all(array.size(), read_rest)) throw Error("an array from Python is cut short");
}

void Channel::free_arrays() const { [[maybe_unused]] const int failed = ::ftruncate(memory_.get(), 0); }

void Channel::hang_up(int most_milliseconds) const {
  ::shutdown(socket_.get(), SHUT_WR);
  pollfd other{socket_.get(), POLLRDHUP, 0};
  while (::poll(&other, 1, most_milliseconds) < 0 && errno == EINTR) {
  }
}

}  // namespace flowrun
