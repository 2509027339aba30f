#include "plugins/reduce/tcp_socket.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>

#include "formats/formatted.hpp"

namespace flowrun::reduce {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

std::string text_of(int error) { return std::generic_category().message(error); }

void set_option(int descriptor, int level, int option, int value) {
  ::setsockopt(descriptor, level, option, &value, sizeof value);
}

// As numbers: the host and the port. `ask` is getsockname or getpeername.
std::pair<std::string, int> address_of(int descriptor, int (*ask)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (ask(descriptor, address, &length) != 0 || ::getnameinfo(address, length, host.data(), host.size(), port.data(),
                                                              port.size(), NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    throw Disconnected(text_of(errno));
  }
  return {host.data(), std::stoi(port.data())};
}

template <class Call>
bool move_more(Parts parts, std::size_t& done, const Call& call) {
  const std::size_t whole = parts[0].iov_len + parts[1].iov_len;
  if (done == whole) return true;
  std::size_t to_skip = done;
  for (iovec& part : parts) {
    const std::size_t skipped = std::min(to_skip, part.iov_len);
    part = {static_cast<char*>(part.iov_base) + skipped, part.iov_len - skipped};
    to_skip -= skipped;
  }
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  const ssize_t moved = call(message);
  if (moved == 0) throw Disconnected("the connection was closed");
  if (moved < 0 && errno != EAGAIN && errno != EINTR) throw Disconnected(text_of(errno));
  if (moved > 0) done += std::size_t(moved);
  return done == whole;
}

}  // namespace

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  if (descriptor < 0 && (errno == EMFILE || errno == ENFILE)) {
    throw Error(formatted("cannot open a socket: {}\n  each process needs three for each other one; raise `ulimit -n`",
                          text_of(errno)));
  }
  if (descriptor < 0) return;
  set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
  // A restart must get the port back at once.
  set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
  // A firewall may forget a connection that is idle for minutes.
  set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, 60);
}

Socket::~Socket() {
  if (is_open()) ::close(descriptor_);
}

Socket Socket::listen(int port, bool loopback_only) {
  Socket socket = loopback_only ? Socket() : Socket(::socket(AF_INET6, SOCK_STREAM | socket_flags, 0));
  int result = 0;
  if (socket.is_open()) {
    set_option(socket.descriptor_, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    const sockaddr_in6 any{.sin6_family = AF_INET6, .sin6_port = htons(std::uint16_t(port))};
    result = ::bind(socket.descriptor_, reinterpret_cast<const sockaddr*>(&any), sizeof any);
  } else {
    socket = Socket(::socket(AF_INET, SOCK_STREAM | socket_flags, 0));
    const sockaddr_in address{
        AF_INET, htons(std::uint16_t(port)), {htonl(loopback_only ? INADDR_LOOPBACK : INADDR_ANY)}};
    result = ::bind(socket.descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address);
  }
  if (result != 0 || ::listen(socket.descriptor_, SOMAXCONN) != 0) {
    throw Refusal(
        formatted("cannot listen at port {}: {}\n  set MASTER_PORT to one that is free", port, text_of(errno)));
  }
  return socket;
}

Socket Socket::connect(const std::string& host, int port, Clock::time_point deadline) {
  const addrinfo wish{.ai_flags = AI_NUMERICSERV, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wish, &found); error != 0) {
    throw Disconnected(::gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  int error = 0;
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    Socket socket(::socket(address->ai_family, SOCK_STREAM | socket_flags, 0));
    if (!socket.is_open()) continue;
    error = ::connect(socket.descriptor_, address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      try {
        // An address that never answers must leave time for the next.
        socket.await(POLLOUT, std::min(deadline, Clock::now() + std::chrono::seconds(5)));
        socklen_t length = sizeof error;
        ::getsockopt(socket.descriptor_, SOL_SOCKET, SO_ERROR, &error, &length);
      } catch (const Disconnected&) {
        error = ETIMEDOUT;
      }
    }
    if (error == 0) return socket;
  }
  throw Disconnected(text_of(error));
}

Socket Socket::accept() const { return Socket(::accept4(descriptor_, nullptr, nullptr, socket_flags)); }

int Socket::port() const { return address_of(descriptor_, ::getsockname).second; }

std::string Socket::peer_address() const {
  const std::string host = address_of(descriptor_, ::getpeername).first;
  constexpr std::string_view mapped = "::ffff:";  // how a socket for both protocols shows an address of IPv4
  return host.starts_with(mapped) ? host.substr(mapped.size()) : host;
}

void Socket::give_priority() const {
  constexpr int interactive = 6;  // the highest that needs no privilege
  set_option(descriptor_, SOL_SOCKET, SO_PRIORITY, interactive);
}

bool Socket::send_more(const Parts& parts, std::size_t& done) const {
  return move_more(parts, done, [&](msghdr& message) { return ::sendmsg(descriptor_, &message, MSG_NOSIGNAL); });
}

bool Socket::receive_more(const Parts& parts, std::size_t& done) const {
  return move_more(parts, done, [&](msghdr& message) { return ::recvmsg(descriptor_, &message, 0); });
}

void Socket::send(const void* data, std::size_t length, Clock::time_point deadline) const {
  for (std::size_t done = 0; !send_more({iovec{const_cast<void*>(data), length}}, done);) await(POLLOUT, deadline);
}

void Socket::receive(void* data, std::size_t length, Clock::time_point deadline) const {
  for (std::size_t done = 0; !receive_more({iovec{data, length}}, done);) await(POLLIN, deadline);
}

void Socket::await(int events, Clock::time_point deadline) const {
  for (pollfd own = awaiting(events);;) {
    wait_for_any({&own, 1}, std::chrono::milliseconds(100));
    if (own.revents != 0) return;
    if (Clock::now() > deadline) throw Disconnected("no answer");
  }
}

void wait_for_any(std::span<pollfd> sockets, std::chrono::milliseconds longest) {
  for (pollfd& socket : sockets) socket.revents = 0;
  if (::poll(sockets.data(), sockets.size(), int(longest.count())) < 0 && errno != EINTR) {
    throw Error("cannot wait for the other processes: " + text_of(errno));
  }
}

}  // namespace flowrun::reduce
