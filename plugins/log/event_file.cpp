#include "plugins/log/event_file.hpp"

#include <array>
#include <chrono>
#include "formats/bytes.hpp"
#include "formats/formatted.hpp"
#include "formats/protobuf.hpp"

namespace flowrun::output {
namespace {

using protobuf::nested;

template <class T>
std::string bytes_of(T value) {
  return std::string(characters(std::array{value}));
}

// CRC-32C, turned and shifted as TFRecord has it.
std::uint32_t masked_crc(std::string_view bytes) {
  std::uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) {
    crc ^= std::uint8_t(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1U ^ (crc & 1U) * 0x82F63B78U;
  }
  return std::rotr(~crc, 15) + 0xA282EAD8U;
}

double wall_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// TensorBoard reads them in the order of their names.
std::filesystem::path free_event_path(const std::filesystem::path& folder) {
  storage::with_retries([&] { std::filesystem::create_directories(folder); });
  return folder / formatted("events.out.tfevents.{:.6f}.flowrun", wall_seconds());
}

}  // namespace

EventFile::EventFile(const std::filesystem::path& folder, std::int64_t first_step) : file_(free_event_path(folder)) {
  write_event(0, nested(3, "brain.Event:2"));
  // A SessionLog with the status START. TensorBoard takes the first that it meets for the start, and no restart.
  write_event(first_step, nested(7, protobuf::integer(1, 1)));
}

void EventFile::write(std::int64_t step, const Scalars& scalars) {
  std::string summary;
  for (const auto& [name, value] : scalars) summary += nested(1, nested(1, name) + protobuf::real(2, value));
  write_event(step, nested(5, summary));
}

void EventFile::write_event(std::int64_t step, const std::string& payload) {
  const std::string event = protobuf::real(1, wall_seconds()) + protobuf::integer(2, step) + payload;
  const std::string length = bytes_of(std::uint64_t{event.size()});
  file_.append(length + bytes_of(masked_crc(length)) + event + bytes_of(masked_crc(event)));
  storage::with_retries([&] { file_.flush(); });
}

}  // namespace flowrun::output
