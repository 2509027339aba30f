// slow_proxy PORT MILLISECONDS forwards connections on 127.0.0.1 to that port, and delays each request. It prints its
// own port, and for each line on its input the bytes that the server has sent since the last. It ends with its input.
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>

namespace {

std::atomic<long> answered_bytes = 0;

sockaddr_in loopback(int port) { return {AF_INET, htons(std::uint16_t(port)), {htonl(INADDR_LOOPBACK)}, {}}; }

// Through a pipe, so that no byte is copied. 0 at the end.
long forward(int from, int to, const std::array<int, 2>& pipe) {
  const long count = ::splice(from, nullptr, pipe[1], nullptr, 1U << 20U, 0);
  for (long left = count; left > 0;) {
    const long sent = ::splice(pipe[0], nullptr, to, nullptr, std::size_t(left), 0);
    if (sent <= 0) return 0;
    left -= sent;
  }
  return count > 0 ? count : 0;
}

void serve(int client, int port, std::chrono::milliseconds delay) {
  const int server = ::socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address = loopback(port);
  std::array<int, 2> pipe{-1, -1};
  bool is_open =
      ::connect(server, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 && ::pipe(pipe.data()) == 0;
  const int on = 1;
  for (const int end : {client, server}) ::setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::fcntl(pipe[0], F_SETPIPE_SZ, 1 << 18);
  for (bool was_answered = true; is_open;) {
    std::array<pollfd, 2> ends{{{client, POLLIN, 0}, {server, POLLIN, 0}}};
    ::poll(ends.data(), ends.size(), -1);
    if (ends[1].revents != 0) {
      const long count = forward(server, client, pipe);
      answered_bytes += count;
      was_answered = true;
      is_open = count > 0;
    } else if (ends[0].revents != 0) {
      if (was_answered) std::this_thread::sleep_for(delay);
      was_answered = false;
      is_open = forward(client, server, pipe) > 0;
    }
  }
  for (const int end : {client, server, pipe[0], pipe[1]}) ::close(end);
}

}  // namespace

int main(int count, char** words) {
  if (count != 3) return 2;
  const auto port = int(std::strtol(words[1], nullptr, 10));
  const std::chrono::milliseconds delay(std::strtol(words[2], nullptr, 10));
  std::signal(SIGPIPE, SIG_IGN);
  const int listener = ::socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in own = loopback(0);
  socklen_t length = sizeof own;
  auto* address = reinterpret_cast<sockaddr*>(&own);
  if (::bind(listener, address, length) != 0 || ::listen(listener, SOMAXCONN) != 0 ||
      ::getsockname(listener, address, &length) != 0) {
    return 1;
  }
  std::cout << ntohs(own.sin_port) << '\n' << std::flush;
  std::thread([=] {
    for (int client = 0; (client = ::accept(listener, nullptr, nullptr)) >= 0;) {
      std::thread(serve, client, port, delay).detach();
    }
  }).detach();
  for (std::string line; std::getline(std::cin, line);) std::cout << answered_bytes.exchange(0) << '\n' << std::flush;
  std::_Exit(0);
}
