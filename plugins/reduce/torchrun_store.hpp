// A client of the table of keys and values that torchrun serves at MASTER_PORT: PyTorch's TCPStore.
#pragma once

#include <string>

#include "plugins/reduce/tcp_socket.hpp"

namespace flowrun::reduce {

class TorchrunStore {
 public:
  // No call waits beyond the deadline. Refuses a server that does not answer as a plain store does.
  TorchrunStore(const std::string& host, int port, Clock::time_point deadline);

  void set(const std::string& key, const std::string& value) const;
  std::string get(const std::string& key) const;  // empty if it is not set

 private:
  void send(const std::string& query) const { socket_.send(query.data(), query.size(), deadline_); }
  template <class Number>
  Number receive() const;
  bool answers_ping() const;

  Socket socket_;
  Clock::time_point deadline_;
};

}  // namespace flowrun::reduce
