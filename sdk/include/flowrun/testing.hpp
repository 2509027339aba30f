// Tests one stage alone, with any test framework:
//
//   flowrun::testing::Harness flip("flip", "probability = 1");
//   auto sample = flowrun::testing::image_sample({4, 2}, [](int x, int, int) { return x; });
//   flip.apply(sample);
//   assert(sample.read("image").values<std::uint8_t>()[0] == 3);
#pragma once

#include <flowrun/harness.h>

#include <algorithm>
#include <flowrun/random.hpp>
#include <flowrun/sample.hpp>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace flowrun::testing {

inline const flowrun_host& connect() {
  static const flowrun_host* const host = detail::host = flowrun_harness_host();
  return *host;
}

// A sample that the test owns.
class OwnedSample : public Sample {
 public:
  OwnedSample() : Sample(create()), owner_(handle(), connect().destroy_sample) {}

 private:
  static flowrun_sample* create() {
    flowrun_sample* handle = nullptr;
    detail::check(connect().create_sample(&handle));
    return handle;
  }

  std::unique_ptr<flowrun_sample, void (*)(flowrun_sample*)> owner_;
};

// A sample whose field "image" has the levels `level(x, y, channel)`.
template <class Level>
OwnedSample image_sample(Size size, const Level& level) {
  OwnedSample sample;
  auto pixel = sample.add<std::uint8_t>("image", Meaning::image, {size.height, size.width, 3}).begin();
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      for (int channel = 0; channel < 3; ++channel) *pixel++ = std::uint8_t(level(x, y, channel));
    }
  }
  return sample;
}

// Throws what the stage or the check of its parameters throws.
class Harness {
 public:
  // `stage` is a name, found as a graph would find it, or the path of a library. `parameters` is TOML.
  explicit Harness(const std::string& stage, const std::string& parameters = "", const Value& stream = Value::table(),
                   const Value& run = Value::table({{"seed", 0}, {"replicas", 1}})) {
    connect();
    flowrun_harness* handle = nullptr;
    detail::check(flowrun_harness_open(stage.c_str(), parameters.c_str(), ValueView(run).get(), ValueView(stream).get(),
                                       &handle));
    handle_.reset(handle);
  }

  // Returns false if the stage drops the sample. Equal seeds give equal draws.
  bool apply(Sample& sample, std::uint64_t seed = 0) const {
    const auto [transform, instance] = ability<flowrun_transform>(FLOWRUN_TRANSFORM);
    const flowrun_status status = transform->apply(instance, sample.handle(), Random(0).keyed(seed).key());
    if (status != FLOWRUN_DROPPED) detail::check(status);
    return status == FLOWRUN_OK;
  }

  // For a stage that takes partners: how many it asks for, and what it makes of these.
  int partners(std::uint64_t seed = 0) const {
    const auto [table, instance] = ability<flowrun_partners>(FLOWRUN_PARTNERS);
    std::int32_t wanted = 0;
    detail::check(table->count(instance, Random(0).keyed(seed).key(), &wanted));
    return wanted;
  }
  void apply_with_partners(Sample& sample, const std::vector<Sample>& others, std::uint64_t seed = 0) const {
    const auto [table, instance] = ability<flowrun_partners>(FLOWRUN_PARTNERS);
    std::vector<flowrun_sample*> handles(others.size());
    std::ranges::transform(others, handles.begin(), &Sample::handle);
    detail::check(table->apply(instance, sample.handle(), handles.data(), std::int32_t(handles.size()),
                               Random(0).keyed(seed).key()));
  }

  void apply_to_batch(Sample& batch, std::uint64_t seed = 0) const {
    const auto [transform, instance] = ability<flowrun_batch_transform>(FLOWRUN_BATCH_TRANSFORM);
    detail::check(transform->apply(instance, batch.handle(), Random(0).keyed(seed).key()));
  }

  std::int64_t count() const {
    const auto [reader, instance] = ability<flowrun_reader>(FLOWRUN_READER);
    std::int64_t count = 0;
    detail::check(reader->count(instance, &count));
    return count;
  }

  OwnedSample read(std::int64_t index) const {
    const auto [reader, instance] = ability<flowrun_reader>(FLOWRUN_READER);
    OwnedSample sample;
    detail::check(reader->read(instance, index, sample.handle()));
    return sample;
  }

  // The table of any ability in abi.h, and the instance to call it with.
  template <class Ability>
  std::pair<const Ability*, void*> ability(const char* id) const {
    const void* table = nullptr;
    void* instance = nullptr;
    detail::check(flowrun_harness_ability(handle_.get(), id, &table, &instance));
    return {static_cast<const Ability*>(table), instance};
  }

  Value stream() const { return state()["stream"]; }
  Value findings() const { return state()["findings"]; }

 private:
  Value state() const {
    Value result;
    detail::check(flowrun_harness_state(handle_.get(), result.receiver()));
    return result;
  }

  std::unique_ptr<flowrun_harness, void (*)(flowrun_harness*)> handle_{nullptr, flowrun_harness_close};
};

}  // namespace flowrun::testing
