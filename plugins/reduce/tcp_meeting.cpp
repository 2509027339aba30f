// All connect to the first process, which then tells each where the others listen. Each connects to those of lower
// rank. A connection counts only once both ends have greeted each other with the same job.
#include "plugins/reduce/tcp_meeting.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <random>
#include <sstream>
#include <thread>

#include "formats/digest.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/reduce/torchrun_store.hpp"

namespace flowrun::reduce {
namespace {

using namespace std::chrono_literals;

constexpr const char* protocol = "flowrun tcp 1";
constexpr const char* loopback = "127.0.0.1";
constexpr auto longest_attempt = 20s;
constexpr auto longest_linking = 60s;  // once all are known to be there

struct Greeting {
  std::array<char, 16> job{};
  std::int32_t rank = 0;
  std::uint32_t channel = 0;
  std::int32_t port = 0;
  std::array<char, 68> host{};
  std::array<char, 64> address{};  // as the first process sees it
};

template <std::size_t Size>
std::string text_from(const std::array<char, Size>& letters) {
  return {letters.begin(), std::ranges::find(letters, '\0')};
}

// A connection that has not yet said who it is.
struct Caller {
  Socket socket;
  Greeting greeting;
  std::size_t received = 0;
};

class Rendezvous {
 public:
  explicit Rendezvous(const Meeting& meeting)
      : meeting_(meeting),
        listener_(Socket::listen(meeting.rank == 0 && !meeting.has_store ? meeting.port : 0, meeting.on_one_host)),
        first_host_(meeting.on_one_host ? loopback : meeting.address),
        peers_(std::size_t(meeting.count)),
        greetings_(peers_.size()),
        deadline_(began_ + std::chrono::seconds(meeting.timeout)) {
    own_.rank = meeting.rank;
    own_.port = listener_.port();
    ::gethostname(own_.host.data(), own_.host.size() - 1);
  }

  std::vector<Peer> run() {
    meeting_.rank == 0 ? lead() : follow();
    for (std::size_t rank = 0; rank < peers_.size(); ++rank) peers_[rank].host = text_from(greetings_[rank].host);
    return std::move(peers_);
  }

 private:
  void set_job(const std::string& token) {
    Digest().add(protocol).add(meeting_.job).add(peers_.size()).add(token).hex().copy(own_.job.data(), own_.job.size());
  }

  // The store outlives a restart, and may still hold an earlier start's port. The token tells them apart.
  std::string key() const { return "flowrun/" + meeting_.job; }

  Clock::time_point end_of_attempt() const { return std::min(deadline_, Clock::now() + longest_attempt); }
  TorchrunStore store() const { return {meeting_.address, meeting_.port, end_of_attempt()}; }

  void publish(const std::string& value) {
    if (!meeting_.has_store) return;
    keep_trying(formatted("torchrun's store at {}, port {}", meeting_.address, meeting_.port),
                [&] { store().set(key(), value); });
  }

  void lead() {
    std::random_device random;
    const std::string token = meeting_.has_store ? formatted("{:08x}{:08x}", random(), random()) : "";
    set_job(token);
    publish(formatted("{} {}", own_.port, token));
    admit_higher_ranks();
    deadline_ = Clock::now() + longest_linking;
    publish("");
    greetings_[0] = own_;
    for (std::size_t rank = 1; rank < peers_.size(); ++rank) {
      try {
        peers_[rank].channels[control_channel].send(greetings_.data(), greetings_.size() * sizeof own_, deadline_);
      } catch (const Disconnected& error) {
        throw Error(formatted("rank {} has left before all had met: {}", rank, error.what()));
      }
    }
  }

  void follow() {
    keep_trying(formatted("rank 0 at {}, port {}", meeting_.on_one_host ? loopback : meeting_.address, meeting_.port),
                [&] {
                  int port = meeting_.port;
                  std::string token;
                  if (meeting_.has_store && !(std::istringstream(store().get(key())) >> port >> token)) {
                    throw Disconnected("it has not started flowrun");
                  }
                  set_job(token);
                  call(0, first_host_, port, end_of_attempt());
                });
    try {
      // The first process has the same timeout, and knows who is missing.
      peers_[0].channels[control_channel].receive(greetings_.data(), greetings_.size() * sizeof own_,
                                                  Clock::now() + std::chrono::seconds(meeting_.timeout) + 5s);
    } catch (const Disconnected& error) {
      throw Error(formatted("rank 0 has left before all had met: {}\n  its own message says why", error.what()));
    }
    deadline_ = (began_ = Clock::now()) + longest_linking;
    for (int rank = 1; rank < meeting_.rank; ++rank) {
      const Greeting& other = greetings_[std::size_t(rank)];
      std::string host = text_from(other.address);
      if (host.starts_with("127.") || host == "::1") host = first_host_;
      keep_trying(formatted("rank {} at {}, port {}", rank, host, other.port),
                  [&] { call(rank, host, other.port, deadline_); });
    }
    admit_higher_ranks();
  }

  void call(int rank, const std::string& host, int port, Clock::time_point deadline) {
    Peer peer;
    Greeting greeting = own_;
    for (Socket& socket : peer.channels) {
      socket = Socket::connect(host, port, deadline);
      Greeting answer;
      try {
        socket.send(&greeting, sizeof greeting, deadline);
        socket.receive(&answer, sizeof answer, deadline);
      } catch (const Disconnected& error) {
        throw Disconnected(
            formatted("{}, as if it were another job, or had a rank {} already", error.what(), own_.rank));
      }
      if (answer.job != own_.job || answer.rank != rank) throw Disconnected("another program answers there");
      ++greeting.channel;
    }
    peers_[std::size_t(rank)] = std::move(peer);
  }

  template <class Attempt>
  void keep_trying(const std::string& whom, const Attempt& attempt) {
    for (auto pause = 5ms;; pause = std::min(2 * pause, 250ms)) {
      try {
        return attempt();
      } catch (const Disconnected& error) {
        complain_if_late(formatted("{} ({})", whom, error.what()));
      }
      std::this_thread::sleep_for(pause);
    }
  }

  void complain_if_late(const std::string& whom) {
    const auto waited = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - began_).count();
    const bool gives_up = Clock::now() > deadline_;
    if (!gives_up && (waited < 10 || std::exchange(has_complained_, true))) return;
    const std::string complaint = formatted(
        "rank {} of {} has waited {} s for {}\n"
        "  every rank must start flowrun, and reach the others' hosts; FLOWRUN_JOIN_TIMEOUT sets the seconds to wait\n"
        "  to train in this process alone, set WORLD_SIZE=1, and do without srun",
        meeting_.rank, meeting_.count, waited, printable(whom));
    if (gives_up) throw Error(complaint);
    std::fputs((complaint + "\n").c_str(), stderr);
  }

  std::span<Peer> higher_peers() { return std::span(peers_).subspan(std::size_t(meeting_.rank) + 1); }

  // Callers are heard side by side, so one that says nothing holds nobody up.
  void admit_higher_ranks() {
    std::deque<Caller> callers;
    for (;;) {
      std::vector<std::string> missing;
      for (const Peer& peer : higher_peers()) {
        if (!std::ranges::all_of(peer.channels, &Socket::is_open)) {
          missing.push_back(formatted("rank {}", &peer - peers_.data()));
        }
      }
      if (missing.empty()) return;
      complain_if_late(
          formatted("{}, at port {}{}", join_some(missing), own_.port, meeting_.on_one_host ? " of loopback" : ""));

      std::vector<pollfd> sockets;
      for (const Peer& peer : higher_peers()) sockets.push_back(peer.channels[0].awaiting(POLLRDHUP));
      for (const Caller& caller : callers) sockets.push_back(caller.socket.awaiting(POLLIN));
      sockets.push_back(listener_.awaiting(POLLIN));
      wait_for_any(sockets, 100ms);
      // One that has gone may come again.
      auto socket = sockets.begin();
      for (Peer& peer : higher_peers()) {
        if ((socket++)->revents != 0) peer = {};
      }
      for (Caller& caller : callers) {
        if ((socket++)->revents != 0) hear(caller);
      }
      std::erase_if(callers, [](const Caller& caller) { return !caller.socket.is_open(); });
      if (Socket accepted = listener_.accept(); accepted.is_open()) callers.push_back({std::move(accepted)});
      // Strangers must not use up the descriptors. A rank that is dropped calls again.
      if (callers.size() > peers_.size() + 64) callers.pop_front();
    }
  }

  // It takes the caller's socket once the greeting is whole.
  void hear(Caller& caller) try {
    Greeting& greeting = caller.greeting;
    if (!caller.socket.receive_more({iovec{&greeting, sizeof greeting}}, caller.received)) return;
    Socket socket = std::move(caller.socket);
    if (greeting.job != own_.job || greeting.rank <= meeting_.rank || greeting.rank >= meeting_.count) return;
    auto& channels = peers_[std::size_t(greeting.rank)].channels;
    const auto next = std::ranges::find_if_not(channels, &Socket::is_open);
    if (next == channels.end() || next - channels.begin() != greeting.channel) return;
    greeting.address = {};
    socket.peer_address().copy(greeting.address.data(), greeting.address.size());
    socket.send(&own_, sizeof own_, deadline_);
    greetings_[std::size_t(greeting.rank)] = greeting;
    *next = std::move(socket);
  } catch (const Disconnected&) {
    caller.socket = {};
  }

  const Meeting& meeting_;
  Socket listener_;
  std::string first_host_;
  Greeting own_;
  std::vector<Peer> peers_;
  std::vector<Greeting> greetings_;  // by rank
  Clock::time_point began_ = Clock::now();
  Clock::time_point deadline_;
  bool has_complained_ = false;
};

}  // namespace

std::vector<Peer> meet(const Meeting& meeting) { return Rendezvous(meeting).run(); }

}  // namespace flowrun::reduce
