#include "plugins/train/pytorch/interpreter.hpp"

#include <dlfcn.h>

#include "formats/formatted.hpp"

namespace flowrun::train {
namespace {

// This plugin lies in PREFIX/lib/flowrun/plugins.
std::filesystem::path own_prefix() {
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&own_prefix), &library);
  return std::filesystem::canonical(std::filesystem::path(library.dli_fname).parent_path() / "../../..");
}

}  // namespace

Interpreter::Interpreter() : process_(start_python(own_prefix(), "training.link", {})) {}

Interpreter::~Interpreter() {
  constexpr int most_milliseconds = 1000;
  if (!death_.empty()) return;
  process_.channel.hang_up(most_milliseconds);
  reap_python(process_.id);
}

void Interpreter::send(const char* method, const Value& arguments, const Value& slot, const Value& places,
                       SharedArrays& memory) const {
  process_.channel.send(
      Value::table({{"method", method}, {"arguments", arguments}, {"slot", slot}, {"arrays", places}}),
      memory.take_descriptor());
}

void Interpreter::send_batch(const char* method, const Value& arguments, const std::vector<NamedArray>& arrays) {
  const std::size_t slot = batches_++ % slots_.size();
  send(method, arguments, slot, slots_.at(slot).fill(arrays), slots_.at(slot));
}

Value Interpreter::call(const char* method, const Value& arguments, const std::vector<NamedArray>& arrays,
                        Sample* target) {
  SharedArrays memory;
  send(method, arguments, {}, arrays.empty() ? Value() : memory.fill(arrays), memory);
  return receive(target);
}

Value Interpreter::receive(Sample* target, const std::atomic<bool>* has_failed) {
  constexpr int patience = 100;  // in milliseconds
  while (has_failed != nullptr && !process_.channel.has_message(patience)) {
    if (*has_failed) throw PeerFailure("another replica has failed");
  }
  const std::optional<Value> received = process_.channel.receive();
  if (!received) {
    if (death_.empty()) {
      death_ = formatted("its Python process {} {}", process_.id, manner_of_death(reap_python(process_.id)));
    }
    throw Error(death_);
  }
  const Value& answer = *received;
  if (answer["by_peer"].flag()) throw PeerFailure(answer["result"].text());
  if (const auto status = flowrun_status(answer["status"].integer()); status != FLOWRUN_OK) {
    detail::raise(status, answer["result"].text());
  }
  if (target != nullptr) take_arrays(answer["arrays"], *target);
  return answer["result"];
}

void Interpreter::take_arrays(const Value& arrays, Sample& target) const {
  std::int64_t offset = 0;
  for (const Value& array : arrays.items()) {
    Shape shape;
    for (const Value& size : array["shape"].items()) shape.append(size.integer());
    const DType dtype{std::uint8_t(array["code"].integer()), std::uint8_t(array["bits"].integer())};
    const std::span<std::byte> bytes = target.add(array["name"].text(), Meaning::data, dtype, shape).bytes();
    process_.channel.read(bytes, offset);
    offset += std::ssize(bytes);
  }
  process_.channel.free_arrays();
}

}  // namespace flowrun::train
