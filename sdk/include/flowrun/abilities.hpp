// Turns the methods of a stage's struct into the ability tables of abi.h. A stage has an ability if it can take the
// call that `find_ability` tests for, and must then have the ability's other methods too.
#pragma once

#include <flowrun/abi.h>

#include <filesystem>
#include <flowrun/random.hpp>
#include <flowrun/replica.hpp>
#include <flowrun/sample.hpp>
#include <flowrun/setup.hpp>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace flowrun::detail {

template <class T>
struct Instance {
  T stage{};
  Node node;
};

template <class T>
T& stage_of(void* instance) {
  return static_cast<Instance<T>*>(instance)->stage;
}

// For the calls that run on several threads at once.
template <class T>
const T& shared_stage_of(void* instance) {
  return stage_of<T>(instance);
}

// Calls `body` with a Sample that it can take by reference.
template <class Body>
flowrun_status with_sample(flowrun_sample* handle, const Body& body) noexcept {
  Sample sample(handle);
  return guard([&] { body(sample); });
}

template <class T>
inline constexpr flowrun_reader reader_of{
    sizeof(flowrun_reader),
    [](void* self, std::int64_t* count) { return guard([&] { *count = std::int64_t(stage_of<T>(self).count()); }); },
    [](void* self, std::int64_t index, flowrun_sample* handle) {
      return with_sample(handle, [&](Sample& sample) { shared_stage_of<T>(self).read(index, sample); });
    }};

// `labels` returns a range of integers.
template <class T>
inline constexpr flowrun_labelled labelled_of{
    sizeof(flowrun_labelled), [](void* self, std::int64_t index, flowrun_receiver labels) {
      return guard([&] { Value::list(shared_stage_of<T>(self).labels(index)).send(labels); });
    }};

template <class T>
inline constexpr flowrun_measured measured_of{
    sizeof(flowrun_measured), [](void* self, std::int64_t first, std::int64_t count, std::int32_t* lengths) {
      return guard([&] {
        for (std::int64_t i = 0; i < count; ++i) lengths[i] = std::int32_t(shared_stage_of<T>(self).length(first + i));
      });
    }};

template <class T>
inline constexpr flowrun_blocks blocks_of{
    sizeof(flowrun_blocks),
    [](void* self, flowrun_receiver ends) {
      return guard([&] { Value::list(shared_stage_of<T>(self).block_ends()).send(ends); });
    },
    [](void* self, std::int64_t block, std::int32_t change) {
      return guard([&] { shared_stage_of<T>(self).hold_block(block, change); });
    },
    [](void* self, std::int64_t block) { return guard([&] { shared_stage_of<T>(self).fetch_block(block); }); }};

// `recognize` is static.
template <class T>
inline constexpr flowrun_recognizer recognizer_of{sizeof(flowrun_recognizer),
                                                  [](const flowrun_value* request, flowrun_receiver proposal) {
                                                    return guard([&] { T::recognize(Value(*request)).send(proposal); });
                                                  }};

// `apply` returns nothing, or false to drop the sample.
template <class T>
inline constexpr flowrun_transform transform_of{
    sizeof(flowrun_transform), [](void* self, flowrun_sample* handle, std::uint64_t key) {
      bool keep = true;
      const flowrun_status status = with_sample(handle, [&](Sample& sample) {
        Random random(key);
        if constexpr (std::is_void_v<decltype(shared_stage_of<T>(self).apply(sample, random))>) {
          shared_stage_of<T>(self).apply(sample, random);
        } else {
          keep = shared_stage_of<T>(self).apply(sample, random);
        }
      });
      return keep ? status : host->fail(FLOWRUN_DROPPED, "dropped");
    }};

template <class T>
inline constexpr flowrun_pair_transform pair_transform_of{
    sizeof(flowrun_pair_transform), [](void* self, flowrun_sample* handle, flowrun_sample* other, std::uint64_t key) {
      return with_sample(handle, [&](Sample& first) {
        Random random(key);
        Sample second(other);
        shared_stage_of<T>(self).apply_to_pair(first, other != nullptr ? &second : nullptr, random);
      });
    }};

// `partners` draws from a sequence of its own.
template <class T>
inline constexpr flowrun_partners partners_of{
    sizeof(flowrun_partners),
    [](void* self, std::uint64_t key, std::int32_t* count) {
      Random random = Random(key).keyed("count");
      return guard([&] { *count = shared_stage_of<T>(self).partners(random); });
    },
    [](void* self, flowrun_sample* handle, flowrun_sample* const* others, std::int32_t count, std::uint64_t key) {
      return with_sample(handle, [&](Sample& sample) {
        Random random(key);
        std::vector<Sample> partners(others, others + count);
        shared_stage_of<T>(self).apply_with_partners(sample, std::span(partners), random);
      });
    }};

// Such a stage is a transform too, which gets no partners.
template <class T>
inline constexpr flowrun_transform lone_transform_of{sizeof(flowrun_transform),
                                                     [](void* self, flowrun_sample* handle, std::uint64_t key) {
                                                       return partners_of<T>.apply(self, handle, nullptr, 0, key);
                                                     }};

template <class T>
inline constexpr flowrun_batcher batcher_of{
    sizeof(flowrun_batcher),
    [](void* self, std::int64_t* size) { return guard([&] { *size = stage_of<T>(self).batch_size(); }); },
    [](void* self, flowrun_sample* handle, std::int64_t slots, flowrun_sample* example) {
      return with_sample(handle, [&](Sample& batch) { shared_stage_of<T>(self).begin(batch, slots, Sample(example)); });
    },
    [](void* self, flowrun_sample* handle, std::int64_t slot, flowrun_sample* placed) {
      Sample sample(placed);
      return with_sample(handle, [&](Sample& batch) { shared_stage_of<T>(self).place(batch, slot, sample); });
    },
    [](void* self, flowrun_sample* handle, flowrun_sample* const* samples, std::int64_t count) {
      return with_sample(handle, [&](Sample& batch) {
        std::vector<std::optional<Sample>> slots(static_cast<std::size_t>(count));
        for (std::size_t i = 0; i < slots.size(); ++i) {
          if (samples[i] != nullptr) slots[i].emplace(samples[i]);
        }
        shared_stage_of<T>(self).finish(batch, slots);
      });
    }};

template <class T>
inline constexpr flowrun_batch_transform batch_transform_of{
    sizeof(flowrun_batch_transform), [](void* self, flowrun_sample* handle, std::uint64_t key) {
      Random random(key);
      return with_sample(handle, [&](Sample& batch) { shared_stage_of<T>(self).apply_to_batch(batch, random); });
    }};

template <class T>
inline constexpr flowrun_collective collective_of{
    sizeof(flowrun_collective),
    [](void* self, std::int32_t rank, const flowrun_tensor* tensor) {
      return guard([&] { stage_of<T>(self).sum(rank, Tensor::from(*tensor)); });
    },
    [](void* self, std::int32_t rank, const flowrun_tensor* tensor) {
      return guard([&] { stage_of<T>(self).broadcast(rank, Tensor::from(*tensor)); });
    },
    [](void* self) noexcept { stage_of<T>(self).abort(); },
    [](void* self, std::int32_t rank, const flowrun_tensor* tensor) {
      return guard([&] { stage_of<T>(self).start_sum(rank, Tensor::from(*tensor)); });
    },
    [](void* self, std::int32_t rank) { return guard([&] { stage_of<T>(self).finish_sums(rank); }); },
    []([[maybe_unused]] void* self, [[maybe_unused]] double seconds) noexcept {
      if constexpr (requires { &T::set_timeout; }) stage_of<T>(self).set_timeout(seconds);
    }};

template <class T>
inline constexpr flowrun_processes processes_of{
    sizeof(flowrun_processes),
    [](void* self, std::int32_t* rank, std::int32_t* count) {
      return guard([&] { stage_of<T>(self).place(*rank, *count); });
    },
    [](void* self, std::int32_t lane, const flowrun_bytes* sends, const flowrun_bytes* receives) {
      return guard([&] { stage_of<T>(self).trade(lane, sends, receives); });
    },
    [](void* self, double seconds) noexcept { stage_of<T>(self).set_timeout(seconds); },
    [](void* self, flowrun_status status, const char* reason) noexcept { stage_of<T>(self).abort(status, reason); },
    [](void* self, std::int32_t* status) { return guard([&] { *status = stage_of<T>(self).leave(*status); }); }};

template <class T>
inline constexpr flowrun_state state_of{
    sizeof(flowrun_state),
    [](void* self, flowrun_receiver state) {
      return guard([&] { Value(stage_of<T>(self).save_state()).send(state); });
    },
    [](void* self, const flowrun_value* state) { return guard([&] { stage_of<T>(self).load_state(Value(*state)); }); }};

// `open_replica` returns a std::unique_ptr to a Worker with train, evaluate, save, load, and perhaps settle and
// collect.
template <class T, class Worker = typename decltype(std::declval<T>().open_replica(Replica{}))::element_type>
inline constexpr flowrun_trainer trainer_of{
    sizeof(flowrun_trainer),
    [](void* self, const flowrun_replica* setup, void** worker) {
      return guard([&] {
        const Replica replica{setup->rank,
                              setup->count,
                              setup->threads,
                              setup->device,
                              setup->collective,
                              setup->collective_instance,
                              Value(*setup->exchange)};
        *worker = shared_stage_of<T>(self).open_replica(replica).release();
      });
    },
    [](void* worker) { delete static_cast<Worker*>(worker); },
    [](void* worker, flowrun_sample* handle, std::int64_t step, flowrun_receiver result) {
      return with_sample(handle, [&](Sample& batch) { static_cast<Worker*>(worker)->train(batch, step).send(result); });
    },
    [](void* worker, flowrun_sample* handle) {
      return with_sample(handle, [&](Sample& batch) { static_cast<Worker*>(worker)->evaluate(batch); });
    },
    [](void* worker, flowrun_sample* handle) {
      return with_sample(handle, [&](Sample& snapshot) { static_cast<Worker*>(worker)->save(snapshot); });
    },
    [](void* worker, flowrun_sample* handle) {
      return with_sample(handle, [&](Sample& snapshot) { static_cast<Worker*>(worker)->load(snapshot); });
    },
    []([[maybe_unused]] void* worker) {
      return guard([&] {
        if constexpr (requires { &Worker::settle; }) static_cast<Worker*>(worker)->settle();
      });
    },
    []([[maybe_unused]] void* worker, [[maybe_unused]] flowrun_receiver result) {
      return guard([&] {
        if constexpr (requires { &Worker::collect; }) static_cast<Worker*>(worker)->collect().send(result);
      });
    }};

template <class T>
inline constexpr flowrun_evaluator evaluator_of{
    sizeof(flowrun_evaluator),
    [](void* self, const flowrun_value* progress, std::int32_t* due) {
      return guard([&] { *due = stage_of<T>(self).due(Value(*progress)); });
    },
    [](void* self, flowrun_sample* handle) {
      return with_sample(handle, [&](Sample& batch) { stage_of<T>(self).add(batch); });
    },
    [](void* self, flowrun_receiver metrics) { return guard([&] { stage_of<T>(self).finish().send(metrics); }); }};

// `open` and `review` may be left out. One with the wrong parameters fails to compile, rather than never being called.
template <class T>
inline constexpr flowrun_observer observer_of{
    sizeof(flowrun_observer),
    [](void* self, const char* folder) {
      return guard([&] {
        if constexpr (requires { &T::open; } || requires { stage_of<T>(self).open(std::filesystem::path()); }) {
          stage_of<T>(self).open(std::filesystem::path(folder));
        }
      });
    },
    [](void* self, flowrun_sample* handle, std::int32_t* wants_snapshot) {
      *wants_snapshot = 0;
      return with_sample(handle, [&]([[maybe_unused]] Sample& report) {
        if constexpr (requires { &T::review; } || requires { stage_of<T>(self).review(report); }) {
          *wants_snapshot = stage_of<T>(self).review(report);
        }
      });
    },
    [](void* self, flowrun_sample* report, flowrun_sample* snapshot) {
      return guard([&] {
        stage_of<T>(self).observe(Sample(report), snapshot ? std::optional(Sample(snapshot)) : std::nullopt);
      });
    }};

template <class T>
inline constexpr flowrun_store store_of{
    sizeof(flowrun_store),
    [](void* self, flowrun_sample* handle, std::int32_t* found) {
      return with_sample(handle, [&](Sample& snapshot) { *found = stage_of<T>(self).restore(snapshot); });
    },
    [](void* self, const char* folder, const char* which, flowrun_sample* handle) {
      return with_sample(handle, [&](Sample& snapshot) {
        stage_of<T>(self).fetch(std::filesystem::path(folder), std::string(which), snapshot);
      });
    }};

template <class T>
inline constexpr flowrun_interpreter interpreter_of{
    sizeof(flowrun_interpreter), [](void* self, flowrun_sample* handle, flowrun_receiver predictions) {
      return with_sample(handle, [&](Sample& batch) { stage_of<T>(self).interpret(batch).send(predictions); });
    }};

template <class T>
inline constexpr flowrun_generator generator_of{
    sizeof(flowrun_generator), [](void* self, const char* folder) {
      return guard([&] { stage_of<T>(self).generate(std::filesystem::path(folder)); });
    }};

template <class T>
inline constexpr flowrun_painter painter_of{
    sizeof(flowrun_painter), [](void* self, flowrun_sample* const* batches, std::int64_t count, const char* file) {
      return guard(
          [&] { stage_of<T>(self).paint(std::vector<Sample>(batches, batches + count), std::filesystem::path(file)); });
    }};

// Only for the tests of what a stage can take.
template <class T>
T& some();

template <class T>
const void* find_ability(const char* name) {
  [[maybe_unused]] const std::string_view id = name;
  if constexpr (requires { some<T>().read(std::int64_t{}, some<Sample>()); }) {
    if (id == FLOWRUN_READER) return &reader_of<T>;
  }
  if constexpr (requires { some<const T>().labels(std::int64_t{}).begin(); }) {
    if (id == FLOWRUN_LABELLED) return &labelled_of<T>;
  }
  if constexpr (requires { some<T>().length(std::int64_t{}); }) {
    if (id == FLOWRUN_MEASURED) return &measured_of<T>;
  }
  if constexpr (requires { some<const T>().block_ends(); }) {
    if (id == FLOWRUN_BLOCKS) return &blocks_of<T>;
  }
  if constexpr (requires { &T::recognize; }) {
    if (id == FLOWRUN_RECOGNIZER) return &recognizer_of<T>;
  }
  if constexpr (requires { some<T>().apply(some<Sample>(), some<Random>()); }) {
    if (id == FLOWRUN_TRANSFORM) return &transform_of<T>;
  }
  if constexpr (requires { &T::apply_to_pair; }) {
    if (id == FLOWRUN_PAIR_TRANSFORM) return &pair_transform_of<T>;
  }
  if constexpr (requires { &T::apply_with_partners; }) {
    if (id == FLOWRUN_PARTNERS) return &partners_of<T>;
    if (id == FLOWRUN_TRANSFORM) return &lone_transform_of<T>;
  }
  if constexpr (requires { &T::interpret; }) {
    if (id == FLOWRUN_INTERPRETER) return &interpreter_of<T>;
  }
  if constexpr (requires { some<T>().place(some<Sample>(), std::int64_t{}, some<Sample>()); }) {
    if (id == FLOWRUN_BATCHER) return &batcher_of<T>;
  }
  if constexpr (requires { &T::apply_to_batch; }) {
    if (id == FLOWRUN_BATCH_TRANSFORM) return &batch_transform_of<T>;
  }
  if constexpr (requires { some<T>().sum(0, Tensor{}); }) {
    if (id == FLOWRUN_COLLECTIVE) return &collective_of<T>;
  }
  if constexpr (requires { &T::trade; }) {
    if (id == FLOWRUN_PROCESSES) return &processes_of<T>;
  }
  if constexpr (requires { some<T>().save_state(); }) {
    if (id == FLOWRUN_STATE) return &state_of<T>;
  }
  if constexpr (requires { some<T>().open_replica(Replica{}); }) {
    if (id == FLOWRUN_TRAINER) return &trainer_of<T>;
  }
  if constexpr (requires { some<T>().due(Value{}); }) {
    if (id == FLOWRUN_EVALUATOR) return &evaluator_of<T>;
  }
  if constexpr (requires { some<T>().observe(some<const Sample>(), std::optional<Sample>{}); }) {
    if (id == FLOWRUN_OBSERVER) return &observer_of<T>;
  }
  if constexpr (requires { some<T>().restore(some<Sample>()); }) {
    if (id == FLOWRUN_STORE) return &store_of<T>;
  }
  if constexpr (requires { some<T>().generate(some<const std::filesystem::path>()); }) {
    if (id == FLOWRUN_GENERATOR) return &generator_of<T>;
  }
  if constexpr (requires { some<T>().paint(std::vector<Sample>{}, some<const std::filesystem::path>()); }) {
    if (id == FLOWRUN_PAINTER) return &painter_of<T>;
  }
  return nullptr;
}

}  // namespace flowrun::detail
