#include "runtime/plugin/python/worker.hpp"

#include "formats/formatted.hpp"
#include "formats/python_process.hpp"
#include "runtime/base/counters.hpp"
#include "runtime/base/locations.hpp"
#include "runtime/base/status.hpp"
#include "runtime/base/worker_time.hpp"

namespace flowrun::runtime {
namespace {

// While it lives, this thread's time is its worker's.
class WorkerWait {
 public:
  WorkerWait() { ++WorkerTime::calls; }
  ~WorkerWait() {
    --WorkerTime::calls;
    WorkerTime::waited += seconds_since(start_);
  }
  WorkerWait(const WorkerWait&) = delete;
  WorkerWait& operator=(const WorkerWait&) = delete;

 private:
  Clock::time_point start_ = Clock::now();
};

}  // namespace

std::shared_ptr<Worker> Worker::spawn() {
  // Each worker stands for one thread.
  PythonProcess process =
      start_python(install_prefix(), "stages.worker",
                   {"OMP_NUM_THREADS=1", "MKL_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "OPENCV_FOR_THREADS_NUM=1"});
  return std::make_shared<Worker>(std::move(process.channel), process.id, nullptr);
}

Worker::~Worker() {
  constexpr int most_milliseconds = 1000;
  if (!death_.empty()) return;
  if (!parent_) finish(most_milliseconds);
  reap();
}

// Ends it, unless it has ended. Returns its status as waitpid gives it, or -1.
int Worker::reap() {
  if (!parent_) return reap_python(process_);
  int status = -1;
  guard([&] { status = int(parent_->call("reap", Value::table({{"process", process_}})).integer()); });
  return status;
}

std::shared_ptr<Worker> Worker::fork() {
  auto [near, far] = Channel::make();
  Requests none;
  const Value process =
      exchange(Value::table({{"method", "fork"}, {"arguments", Value::table()}}), none, far.descriptors());
  return std::make_shared<Worker>(std::move(near), pid_t(process.integer()), shared_from_this());
}

Value Worker::call(const char* method, Value arguments, Requests requests) {
  Value message = Value::table({{"method", method}});
  message.entry("arguments") = std::move(arguments);
  return exchange(message, requests, {});
}

Value Worker::exchange(const Value& message, Requests& requests, std::span<const int> passed) {
  std::unique_lock lock(mutex_, std::defer_lock);
  const auto ask = [&](const Value& question, std::span<const int> with) {
    const WorkerWait wait;
    if (!lock) lock.lock();
    channel_.send(question, with);
    std::optional<Value> answer = channel_.receive();
    if (answer) return std::move(*answer);
    if (death_.empty()) death_ = formatted("its Python process {} {}", process_, manner_of_death(reap()));
    throw Error(death_);
  };
  Value answer = ask(message, passed);
  while (answer.contains("request")) answer = ask(requests.serve(answer, channel_), {});
  WorkerTime::computed += answer["seconds"].real();
  if (const auto status = flowrun_status(answer["status"].integer()); status != FLOWRUN_OK) {
    detail::raise(status, answer["result"].text());
  }
  requests.take_arrays(answer, channel_);
  return answer["result"];
}

}  // namespace flowrun::runtime
