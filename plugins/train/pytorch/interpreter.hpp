// A Python process that holds one replica's model. It answers calls in their order, and takes the next while it is at
// work. python/flowrun/training/calls.py has its methods.
#pragma once

#include <array>
#include <atomic>
#include <flowrun/sample.hpp>

#include "formats/python_process.hpp"
#include "plugins/train/pytorch/shared_arrays.hpp"

namespace flowrun::train {

// What a replica meets because another one has failed.
struct PeerFailure : Error {
  using Error::Error;
};

class Interpreter {
 public:
  Interpreter();
  ~Interpreter();
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  // At most two such calls may be unanswered, since their arrays take turns in memory that is kept.
  void send_batch(const char* method, const Value& arguments, const std::vector<NamedArray>& arrays);

  // The result of the oldest unanswered call, whose arrays become fields of `target`. It throws what that has raised,
  // and gives up once `has_failed` is set.
  Value receive(Sample* target = nullptr, const std::atomic<bool>* has_failed = nullptr);

  // While no call is unanswered.
  Value call(const char* method, const Value& arguments = Value::table(), const std::vector<NamedArray>& arrays = {},
             Sample* target = nullptr);

 private:
  void send(const char* method, const Value& arguments, const Value& slot, const Value& places,
            SharedArrays& memory) const;
  void take_arrays(const Value& arrays, Sample& target) const;

  PythonProcess process_;
  std::array<SharedArrays, 2> slots_;
  std::size_t batches_ = 0;
  std::string death_;  // once it has been reaped
};

}  // namespace flowrun::train
