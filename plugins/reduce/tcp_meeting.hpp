// How processes that know only where the first one is come to have connections between all pairs.
#pragma once

#include <flowrun/schema.hpp>
#include <string>
#include <vector>

#include "plugins/reduce/tcp_socket.hpp"

namespace flowrun::reduce {

struct Meeting {
  int rank = 0;
  int count = 1;
  std::string address;
  int port = 0;
  bool has_store = false;
  bool on_one_host = true;
  std::string job;
  int timeout = 600;

  void describe(Schema& schema) {
    schema.param("rank", rank, "Of this process.");
    schema.param("count", count, "How many processes there are.");
    schema.param("address", address, "The host of rank 0.");
    schema.param("port", port, "Where rank 0 listens.");
    schema.param("has_store", has_store, "The port is that of torchrun's store, where rank 0 publishes its own.");
    schema.param("on_one_host", on_one_host, "Listen on loopback only.");
    schema.param("job", job, "Processes of other jobs are turned away.");
    schema.param("timeout", timeout, "Seconds to wait for all to come.");
  }
};

// The two lanes come first, under their own numbers.
inline constexpr std::size_t control_channel = 2;

struct Peer {
  std::string host;
  std::array<Socket, 3> channels;
};

// By rank. This process's own entry has no connections. No port stays open.
std::vector<Peer> meet(const Meeting& meeting);

}  // namespace flowrun::reduce
