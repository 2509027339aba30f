#include "plugins/reduce/torchrun_store.hpp"

#include <cstdint>

#include "formats/formatted.hpp"

namespace flowrun::reduce {
namespace {

// The protocol is that of c10d's TCPStoreBackend.hpp. Numbers are in the host's byte order.
enum class Query : std::uint8_t { validate = 0, set = 1, get = 3, check = 5, ping = 13 };
constexpr std::uint32_t validation_number = 0x3C85F7CE;

template <class Number>
std::string packed(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string with_length(const std::string& text) { return packed(std::uint64_t{text.size()}) + text; }

}  // namespace

template <class Number>
Number TorchrunStore::receive() const {
  Number number{};
  socket_.receive(&number, sizeof number, deadline_);
  return number;
}

TorchrunStore::TorchrunStore(const std::string& host, int port, Clock::time_point deadline)
    : socket_(Socket::connect(host, port, deadline)), deadline_(deadline) {
  send(packed(Query::validate) + packed(validation_number));
  if (answers_ping()) return;
  throw Refusal(
      formatted("the server at {}, port {}, does not answer as torchrun's store does without TLS\n"
                "  use --rdzv-backend=c10d with TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1; flowrun's traffic has no TLS",
                host, port));
}

bool TorchrunStore::answers_ping() const {
  constexpr std::uint32_t echoed = 1;
  send(packed(Query::ping) + packed(echoed));
  return receive<std::uint32_t>() == echoed;
}

void TorchrunStore::set(const std::string& key, const std::string& value) const {
  send(packed(Query::set) + with_length(key) + with_length(value));
  // It has no answer of its own.
  if (!answers_ping()) throw Disconnected("torchrun's store has not taken a key");
}

std::string TorchrunStore::get(const std::string& key) const {
  send(packed(Query::check) + packed(std::uint64_t{1}) + with_length(key));
  if (const bool is_missing = receive<std::uint8_t>() != 0; is_missing) return {};
  send(packed(Query::get) + with_length(key));
  const auto length = receive<std::uint64_t>();
  if (length > 4096) throw Disconnected("torchrun's store holds something else under flowrun's key");
  std::string value(length, '\0');
  socket_.receive(value.data(), value.size(), deadline_);
  return value;
}

}  // namespace flowrun::reduce
