#include "plugins/train/pytorch/remote_replica.hpp"

#include <flowrun/contracts/batch.hpp>
#include <flowrun/contracts/step_result.hpp>
#include <flowrun/original_masks.hpp>
#include <thread>

#include "formats/exact_json.hpp"
#include "plugins/train/memory_advice.hpp"

namespace flowrun::train {
namespace {

using contract::StepResult;

template <class Wanted>
std::vector<NamedArray> arrays_of(const Sample& sample, const Wanted& is_wanted) {
  std::vector<NamedArray> arrays;
  for (const Field& described : sample.fields()) {
    if (!is_wanted(described.name)) continue;
    const Field field = sample.read(described.name);
    arrays.push_back({field.name, field.dtype, field.shape, std::nullopt, field.bytes()});
  }
  return arrays;
}

// The original masks are for the task alone.
std::vector<NamedArray> arrays_of(const Sample& batch) {
  return arrays_of(batch, [](const std::string& name) { return name != OriginalMasks::field; });
}

}  // namespace

RemoteReplica::RemoteReplica(const TorchRecipe& recipe, const Replica& replica, std::unique_ptr<Interpreter> python,
                             Value settings, std::shared_ptr<std::atomic<bool>> has_failed)
    : recipe_(recipe), replica_(replica), python_(std::move(python)), has_failed_(std::move(has_failed)) {
  if (get_key(replica.exchange, &contract::Exchange::local_steps)) {
    throw Refusal(
        "PyTorch's DDP exchanges the gradients in every step\n  remove `local_steps` from the all_reduce node");
  }
  settings.entry("device") = replica.device;
  settings.entry("threads") = replica.threads;
  settings.entry("rank") = replica.rank;
  settings.entry("replicas") = replica.count;
  settings.entry("group") = recipe.run.applies_checkpoint ? Value() : meet_the_others();
  settings.entry("memory_advice") =
      Value::list({memory_advice(recipe, replica, false), memory_advice(recipe, replica, true)});
  call_together("open", Value::table({{"settings", settings}}));
}

// For a call in which the replicas wait for each other.
void RemoteReplica::call_together(const char* method, const Value& arguments) {
  python_->send_batch(method, arguments, {});
  noting_failure([&] { python_->receive(nullptr, has_failed_.get()); });
  throw_failure();
}

// What Python needs to join torch.distributed. Null for a lone replica, and for one that is timed without the others.
Value RemoteReplica::meet_the_others() {
  std::array<std::int64_t, 1> present{1};
  replica_.sum(Tensor::over(std::span(present)));
  if (present[0] == 1) return {};
  std::array<char, 4096> place{};
  if (replica_.rank == 0) {
    const Value on_one_host = Value::table({{"on_one_host", recipe_.run.processes == 1}});
    to_exact_json(python_->call("offer_meeting", on_one_host)).copy(place.data(), place.size() - 1);
  }
  replica_.broadcast(Tensor::over(std::span(place)));
  return Value::table(
      {{"place", from_exact_json(place.data())}, {"count", replica_.count}, {"exchange", replica_.exchange}});
}

Value RemoteReplica::train(Sample& batch, std::int64_t step) {
  const Clock::time_point start = Clock::now();
  const Value attributes = batch.attributes();
  const contract::Run& run = recipe_.run;
  const Random random = Random(std::uint64_t(run.seed)).keyed("steps").keyed(std::uint64_t(step));
  python_->send_batch("train",
                      Value::table({{"attributes", attributes},
                                    {"number", step},
                                    {"key", random.keyed(std::uint64_t(replica_.rank)).key()},
                                    {"rate_factor", recipe_.schedule.factor_at(step, run.steps, run.steps_per_epoch)},
                                    {"ema_decay", recipe_.ema_decay_at(step)}}),
                      arrays_of(batch));
  in_calls_ += Clock::now() - start;
  ++unanswered_;
  // The first step may take minutes to compile, which the host must not count for the second.
  if (std::exchange(is_warm_, true) && !attributes[&contract::Batch::trace].flag()) {
    return to_value(StepResult{.pending = true});
  }
  receive_steps(1, &batch);
  throw_failure();
  return collect();
}

Value RemoteReplica::receive_step(Sample* batch) {
  const Clock::time_point start = Clock::now();
  const Value answer = python_->receive(batch, has_failed_.get());
  const std::chrono::duration<double> seen = std::exchange(in_calls_, {}) + (Clock::now() - start);
  Value result = answer["result"];
  set_key(result, &StepResult::overlap_seconds, std::max(0.0, answer["seconds"].real() - seen.count()));
  if (!answer["fault"].is_null() && replica_.rank == 0) {
    recipe_.node.report({"step_not_finite", Action::skipped, "", 0, answer["fault"].text()});
  }
  return result;
}

// A failure is kept for `collect`, so that the host names the right step.
void RemoteReplica::receive_steps(int count, Sample* batch) {
  noting_failure([&] {
    for (; count > 0 && !failure_; --count, --unanswered_) results_.push_back(receive_step(batch));
  });
}

void RemoteReplica::noting_failure(const std::function<void()>& work) {
  try {
    work();
  } catch (const PeerFailure&) {
    failure_ = std::current_exception();
    is_failure_own_ = false;
  } catch (const std::exception&) {
    failure_ = std::current_exception();
    *has_failed_ = true;
  }
}

// The run reports the first failure, which should be the cause.
void RemoteReplica::throw_failure() const {
  if (!is_failure_own_) std::this_thread::sleep_for(std::chrono::seconds(1));
  if (failure_) std::rethrow_exception(failure_);
}

Value RemoteReplica::collect() {
  if (results_.empty()) {
    receive_steps(1);
    throw_failure();
  }
  Value result = std::move(results_.front());
  results_.pop_front();
  return result;
}

void RemoteReplica::settle() {
  receive_steps(unanswered_);
  if (failure_) return;
  call_together("settle", Value::table());
}

void RemoteReplica::evaluate(Sample& batch) {
  receive_steps(unanswered_);
  throw_failure();
  python_->send_batch("evaluate", Value::table({{"attributes", batch.attributes()}}), arrays_of(batch));
  const Value attributes = python_->receive(&batch);
  for (const std::string& key : attributes.keys()) batch.set_attribute(key, attributes[key]);
}

// The host drops the snapshot of a step that has failed.
void RemoteReplica::save(Sample& snapshot) {
  receive_steps(unanswered_);
  if (failure_) return;
  const Value attributes = python_->call("save", Value::table(), {}, &snapshot);
  for (const std::string& key : attributes.keys()) snapshot.set_attribute(key, attributes[key]);
}

void RemoteReplica::load(const Sample& snapshot) {
  const auto is_needed = [&](const std::string& name) {
    return name.starts_with("model/") || (!recipe_.run.applies_checkpoint && !name.starts_with("attachments/"));
  };
  python_->call("load", Value::table({{"attributes", snapshot.attributes()}}), arrays_of(snapshot, is_needed));
}

}  // namespace flowrun::train
