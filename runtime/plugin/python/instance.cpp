// The abilities of a stage in Python, each of which passes its call on to a worker.
#include <algorithm>
#include <array>
#include <condition_variable>
#include <flowrun/parameter.hpp>
#include <string_view>

#include "runtime/base/status.hpp"
#include "runtime/base/worker_time.hpp"
#include "runtime/plugin/python/module.hpp"
#include "runtime/plugin/python/worker.hpp"
#include "runtime/plugin/stage.hpp"

namespace flowrun::runtime {
namespace {

using SampleList = std::vector<flowrun_sample*>;

class PythonInstance {
 public:
  PythonInstance(Stage& node, const Value& parameters)
      : node_(&node),
        first_(node.plugin().python()->fork()),
        is_observer_(node.plugin().has(FLOWRUN_OBSERVER)),
        is_serial_(node.plugin().schema()["serial"].flag()) {
    call_first("create", Value::table({{"parameters", parameters}}));
  }

  // The processes get a moment to close their files. An observer may also have uploads to finish.
  ~PythonInstance() {
    constexpr int moment = 500;  // in milliseconds
    for (const int patience : {0, moment}) {
      for (const std::shared_ptr<Worker>& copy : idle_) copy->finish(patience);
    }
    first_->finish(is_observer_ ? 20 * moment : moment);
  }
  PythonInstance(const PythonInstance&) = delete;
  PythonInstance& operator=(const PythonInstance&) = delete;

  Value setup(const Value& run, const Value& stream) {
    if (run["threads"].is_number()) most_copies_ = std::max(most_copies_, int(run["threads"].integer()));
    const Value result = call_first("setup", Value::table({{"run", run}, {"stream", stream}}));
    reviews_ = result["reviews"].flag();
    is_serial_ = is_serial_ || result["has_threads"].flag();
    return result["stream"];
  }

  bool reviews() const { return reviews_; }

  Value call_first(const char* method, Value arguments = Value::table(), const SampleList& samples = {}) {
    return first_->call(method, std::move(arguments), Requests(node_, samples));
  }

  // From several threads at once.
  Value call(const char* method, Value arguments, const SampleList& samples = {}) {
    if (is_serial_) return call_first(method, std::move(arguments), samples);
    const Turn turn(*this);
    return turn.worker->call(method, std::move(arguments), Requests(node_, samples));
  }

 private:
  // Holds a copy of the first worker. There are as many as calls were ever under way at once.
  class Turn {
   public:
    explicit Turn(PythonInstance& owner) : owner_(owner) {
      const Clock::time_point start = Clock::now();
      std::unique_lock lock(owner.mutex_);
      owner.turn_ended_.wait(lock, [&] { return !owner.idle_.empty() || owner.copies_ < owner.most_copies_; });
      WorkerTime::waited += seconds_since(start);
      if (owner.idle_.empty()) {
        owner.idle_.push_back(owner.first_->fork());
        ++owner.copies_;
      }
      worker = std::move(owner.idle_.back());
      owner.idle_.pop_back();
    }
    ~Turn() {
      const std::scoped_lock lock(owner_.mutex_);
      owner_.idle_.push_back(std::move(worker));
      owner_.turn_ended_.notify_one();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    std::shared_ptr<Worker> worker;

   private:
    PythonInstance& owner_;
  };

  flowrun_node* node_;
  std::shared_ptr<Worker> first_;
  bool is_observer_;
  bool is_serial_;
  bool reviews_ = false;

  std::mutex mutex_;
  std::condition_variable turn_ended_;
  std::vector<std::shared_ptr<Worker>> idle_;
  int copies_ = 0;
  int most_copies_ = 32;  // more than there are threads only while reads wait for slow storage
};

PythonInstance& python_at(void* self) { return *static_cast<PythonInstance*>(self); }

flowrun_status transform_in_python(void* self, const char* method, const SampleList& samples, std::uint64_t key) {
  return guard([&] {
    const Value arguments = Value::table({{"method", method}, {"samples", samples.size()}, {"key", key}});
    if (!python_at(self).call("transform", arguments, samples).flag()) throw Error("dropped", FLOWRUN_DROPPED);
  });
}

SampleList present(flowrun_sample* first, flowrun_sample* second) {
  return second != nullptr ? SampleList{first, second} : SampleList{first};
}

constexpr flowrun_reader python_reader{
    sizeof(flowrun_reader),
    [](void* self, std::int64_t* count) {
      return guard([&] { *count = python_at(self).call_first("count").integer(); });
    },
    [](void* self, std::int64_t index, flowrun_sample* sample) {
      return guard([&] { python_at(self).call("read", Value::table({{"index", index}}), {sample}); });
    }};

constexpr flowrun_labelled python_labelled{
    sizeof(flowrun_labelled), [](void* self, std::int64_t index, flowrun_receiver labels) {
      return guard([&] { python_at(self).call("labels", Value::table({{"index", index}})).send(labels); });
    }};

constexpr flowrun_measured python_measured{
    sizeof(flowrun_measured), [](void* self, std::int64_t first, std::int64_t count, std::int32_t* lengths) {
      return guard([&] {
        const Value found = python_at(self).call("lengths", Value::table({{"first", first}, {"count", count}}));
        for (std::size_t i = 0; i < found.size(); ++i) detail::assign(lengths[i], found.items()[i]);
      });
    }};

constexpr flowrun_transform python_transform{sizeof(flowrun_transform),
                                             [](void* self, flowrun_sample* sample, std::uint64_t key) {
                                               return transform_in_python(self, "apply", {sample}, key);
                                             }};

constexpr flowrun_pair_transform python_pair_transform{
    sizeof(flowrun_pair_transform), [](void* self, flowrun_sample* first, flowrun_sample* second, std::uint64_t key) {
      return transform_in_python(self, "apply_to_pair", present(first, second), key);
    }};

constexpr flowrun_batch_transform python_batch_transform{
    sizeof(flowrun_batch_transform), [](void* self, flowrun_sample* batch, std::uint64_t key) {
      return transform_in_python(self, "apply_to_batch", {batch}, key);
    }};

constexpr flowrun_partners python_partners{
    sizeof(flowrun_partners),
    [](void* self, std::uint64_t key, std::int32_t* count) {
      return guard([&] { detail::assign(*count, python_at(self).call("partners", Value::table({{"key", key}}))); });
    },
    [](void* self, flowrun_sample* sample, flowrun_sample* const* partners, std::int32_t count, std::uint64_t key) {
      SampleList samples{sample};
      samples.insert(samples.end(), partners, partners + count);
      return transform_in_python(self, "apply", samples, key);
    }};

constexpr flowrun_state python_state{
    sizeof(flowrun_state),
    [](void* self, flowrun_receiver state) {
      return guard([&] { python_at(self).call_first("save_state").send(state); });
    },
    [](void* self, const flowrun_value* state) {
      return guard([&] { python_at(self).call_first("load_state", Value::table({{"state", Value(*state)}})); });
    }};

constexpr flowrun_observer python_observer{
    sizeof(flowrun_observer),
    [](void* self, const char* folder) {
      return guard([&] { python_at(self).call_first("open", Value::table({{"folder", folder}})); });
    },
    // Training waits for this, and the worker may still be busy with an earlier report.
    [](void* self, flowrun_sample* report, std::int32_t* wants_snapshot) {
      return guard([&] {
        PythonInstance& stage = python_at(self);
        *wants_snapshot = stage.reviews() && stage.call_first("review", Value::table(), {report}).flag() ? 1 : 0;
      });
    },
    [](void* self, flowrun_sample* report, flowrun_sample* snapshot) {
      return guard([&] {
        python_at(self).call_first("observe", Value::table({{"has_snapshot", snapshot != nullptr}}),
                                   present(report, snapshot));
      });
    }};

}  // namespace

const flowrun_plugin& PythonModule::functions() {
  static constexpr flowrun_plugin plugin{
      .size = sizeof(flowrun_plugin),
      .abi_version = FLOWRUN_ABI_VERSION,
      .ability = [](const char* id) -> const void* {
        constexpr std::array<std::pair<std::string_view, const void*>, 9> abilities{
            {{FLOWRUN_READER, &python_reader},
             {FLOWRUN_LABELLED, &python_labelled},
             {FLOWRUN_MEASURED, &python_measured},
             {FLOWRUN_TRANSFORM, &python_transform},
             {FLOWRUN_PAIR_TRANSFORM, &python_pair_transform},
             {FLOWRUN_BATCH_TRANSFORM, &python_batch_transform},
             {FLOWRUN_PARTNERS, &python_partners},
             {FLOWRUN_STATE, &python_state},
             {FLOWRUN_OBSERVER, &python_observer}}};
        for (const auto& [name, table] : abilities) {
          if (name == id) return table;
        }
        return nullptr;
      },
      .create =
          [](flowrun_node* node, const flowrun_value* parameters, void** instance) {
            return guard([&] { *instance = new PythonInstance(*static_cast<Stage*>(node), Value(*parameters)); });
          },
      .setup =
          [](void* self, const flowrun_value* run, const flowrun_value* stream, flowrun_receiver changed) {
            return guard([&] { python_at(self).setup(Value(*run), Value(*stream)).send(changed); });
          },
      .destroy = [](void* self) { delete static_cast<PythonInstance*>(self); }};
  return plugin;
}

}  // namespace flowrun::runtime
