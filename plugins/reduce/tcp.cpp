// Each pair of processes has a connection for each lane, and a third for failures and the exit status. So no message
// waits behind one of another kind.
#include <algorithm>
#include <flowrun/stage.hpp>
#include <mutex>

#include "formats/formatted.hpp"
#include "plugins/reduce/failures.hpp"
#include "plugins/reduce/tcp_meeting.hpp"

namespace flowrun::reduce {
namespace {

using namespace std::chrono_literals;

// How soon a waiting thread hears of an abort.
constexpr auto tick = 10ms;

// One trade with one other process. Each way, the length goes first.
class Transfer {
 public:
  Transfer(int peer, const Socket& socket, const flowrun_bytes& send, const flowrun_bytes& receive)
      : peer_(peer), socket_(&socket), send_(send), receive_(receive), own_length_(send.length) {}

  int peer() const { return peer_; }
  std::size_t moved() const { return sent_ + received_; }

  // Returns what to wait for next, which is no descriptor once all is done.
  pollfd advance() {
    const bool has_sent =
        socket_->send_more({iovec{&own_length_, sizeof own_length_}, iovec{send_.data, send_.length}}, sent_);
    const bool has_received =
        socket_->receive_more({iovec{&length_, sizeof length_}, iovec{receive_.data, receive_.length}}, received_);
    if (received_ >= sizeof length_ && length_ != receive_.length) {
      throw Error(formatted("the replicas are out of step: rank {} does not send the {} bytes that are due", peer_,
                            receive_.length));
    }
    if (has_sent && has_received) return {-1, 0, 0};
    return socket_->awaiting((has_sent ? 0 : POLLOUT) | (has_received ? 0 : POLLIN));
  }

 private:
  int peer_;
  const Socket* socket_;
  flowrun_bytes send_, receive_;
  std::uint64_t own_length_;
  std::uint64_t length_ = 0;
  std::size_t sent_ = 0, received_ = 0;
};

// On the control channel. A process sends two at most, so they fit into the socket's buffer.
struct Notice {
  bool is_farewell = false;
  int exit_status = 0;  // of a farewell
  Failure failure;      // otherwise
};

struct Inbox {
  Notice notice;
  std::size_t received = 0;
  std::optional<int> exit_status;
  bool is_closed = false;
};

class Tcp {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Join the processes that `torchrun` or `srun` has started, without MPI. flowrun loads it then, with the "
        "launcher's variables as its parameters, and no graph names it.");
    meeting_.describe(schema);
  }

  void place(int& rank, int& count) {
    if (peers_.empty()) start();
    rank = meeting_.rank;
    count = meeting_.count;
  }

  void set_timeout(double seconds) { failures_.set_timeout(seconds); }

  void trade(int lane, const flowrun_bytes* sends, const flowrun_bytes* receives) {
    std::vector<Transfer> transfers;
    transfers.reserve(others_.size());
    for (const int peer : others_) {
      transfers.emplace_back(peer, channel(peer, std::size_t(lane)), sends[peer], receives[peer]);
    }
    std::vector<pollfd> sockets(transfers.size(), {0, 0, POLLOUT});  // as if all were ready
    for (Clock::time_point moved = Clock::now();; wait_for_any(sockets, tick)) {
      failures_.raise_own();
      std::vector<int> awaited;
      for (std::size_t i = 0; i < transfers.size(); ++i) {
        const std::size_t before = transfers[i].moved();
        try {
          if (sockets[i].revents != 0) sockets[i] = transfers[i].advance();
        } catch (const Disconnected&) {
          fail_with(transfers[i].peer());
        }
        if (transfers[i].moved() != before) moved = Clock::now();
        if (sockets[i].fd >= 0) awaited.push_back(transfers[i].peer());
      }
      if (awaited.empty()) return;
      if (const Clock::duration idle = Clock::now() - moved; idle >= tick) give_up_if_hopeless(awaited, idle);
    }
  }

  void abort(flowrun_status status, const char* reason) {
    const std::scoped_lock lock(mutex_);
    break_off(Failure::of(status, formatted("{}: {}", failures_.name(meeting_.rank), reason)));
  }

  int leave(int status) {
    const std::scoped_lock lock(mutex_);
    const auto deadline =
        Clock::now() + std::chrono::duration_cast<Clock::duration>(failures_.patience_at_the_end(meeting_.rank));
    if (meeting_.rank == 0) {
      tell_all({.is_farewell = true, .exit_status = status});
      // Closing a socket that has unread bytes would discard those that are still on their way out.
      for (const int peer : others_) await_farewell(peer, deadline);
      return status;
    }
    await_farewell(0, deadline);
    const Inbox& first = inboxes_[0];
    if (!first.exit_status) {
      throw Error(formatted("{} has {}; its last checkpoint may be unsaved", failures_.name(0),
                            first.is_closed ? "ended early" : "not ended"));
    }
    tell(0, {.is_farewell = true});
    return *first.exit_status;
  }

 private:
  void start() {
    peers_ = meet(meeting_);
    inboxes_.resize(peers_.size());
    for (const Peer& peer : peers_) failures_.add_host(peer.host.c_str());
    // Each starts with its neighbour, so that not all send to the same one at once.
    for (int i = 1; i < meeting_.count; ++i) others_.push_back((meeting_.rank + i) % meeting_.count);
    for (const int peer : others_) channel(peer, FLOWRUN_LANE_URGENT).give_priority();
  }

  const Socket& channel(int peer, std::size_t number) const { return peers_[std::size_t(peer)].channels.at(number); }

  void tell(int peer, const Notice& notice) const try {
    channel(peer, control_channel).send(&notice, sizeof notice, Clock::now());
  } catch (const Disconnected&) {
    return;  // which must not keep the others from hearing it
  }

  void tell_all(const Notice& notice) const {
    for (const int peer : others_) tell(peer, notice);
  }

  // The others hear of it even if it began with one of them, since some may be waiting for this process alone.
  void break_off(const Failure& failure) {
    if (failures_.set_own(failure)) tell_all({.failure = failure});
  }

  void hear(int peer) {
    Inbox& inbox = inboxes_[std::size_t(peer)];
    try {
      while (channel(peer, control_channel).receive_more({iovec{&inbox.notice, sizeof inbox.notice}}, inbox.received)) {
        inbox.received = 0;
        if (inbox.notice.is_farewell) {
          inbox.exit_status = inbox.notice.exit_status;
        } else {
          failures_.hear(peer, inbox.notice.failure);
        }
      }
    } catch (const Disconnected&) {
      inbox.is_closed = true;
    }
  }

  // Or the end of the connection.
  void await_farewell(int peer, Clock::time_point deadline) {
    const Inbox& inbox = inboxes_[std::size_t(peer)];
    pollfd socket = channel(peer, control_channel).awaiting(POLLIN);
    for (hear(peer); !inbox.exit_status && !inbox.is_closed && Clock::now() < deadline; hear(peer)) {
      wait_for_any({&socket, 1}, 100ms);
    }
  }

  // Its reason travels on another connection, and may come after the end of this one.
  void fail_with(int peer) {
    const std::scoped_lock lock(mutex_);
    await_farewell(peer, Clock::now() + 1s);
    break_off(failures_.end_of(peer));
    failures_.raise_own();
  }

  void give_up_if_hopeless(const std::vector<int>& awaited, Clock::duration idle) {
    const std::scoped_lock lock(mutex_);
    for (const int peer : awaited) hear(peer);
    if (const std::optional<Failure> failure = failures_.reason_to_give_up(awaited, idle)) break_off(*failure);
    failures_.raise_own();
  }

  Meeting meeting_;
  std::vector<Peer> peers_;  // by rank
  std::vector<int> others_;

  std::mutex mutex_;  // for these and the control channels
  Failures failures_;
  std::vector<Inbox> inboxes_;  // by rank
};

}  // namespace
}  // namespace flowrun::reduce

FLOWRUN_STAGE("tcp", flowrun::reduce::Tcp)
