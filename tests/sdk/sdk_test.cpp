#include <dlpack/dlpack.h>
#include <flowrun/canvases.h>

#include <cstddef>
#include <flowrun/testing.hpp>
#include <map>
#include <set>

#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;
using testing::Harness;
using testing::image_sample;

TEST(Abi, TensorHasTheLayoutAndCodesOfDLPack) {
  EXPECT_EQ(sizeof(flowrun_tensor), sizeof(DLTensor));
  EXPECT_EQ(offsetof(flowrun_tensor, device_type), offsetof(DLTensor, device));
  EXPECT_EQ(offsetof(flowrun_tensor, ndim), offsetof(DLTensor, ndim));
  EXPECT_EQ(offsetof(flowrun_tensor, dtype), offsetof(DLTensor, dtype));
  EXPECT_EQ(offsetof(flowrun_tensor, shape), offsetof(DLTensor, shape));
  EXPECT_EQ(offsetof(flowrun_tensor, strides), offsetof(DLTensor, strides));
  EXPECT_EQ(offsetof(flowrun_tensor, byte_offset), offsetof(DLTensor, byte_offset));
  EXPECT_THAT(
      (std::array<int, 6>{FLOWRUN_INT, FLOWRUN_UINT, FLOWRUN_FLOAT, FLOWRUN_BFLOAT, FLOWRUN_BOOL, FLOWRUN_DEVICE_CPU}),
      ElementsAre(kDLInt, kDLUInt, kDLFloat, kDLBfloat, kDLBool, kDLCPU));
}

// A struct may grow past its last member here, but nothing up to it may move.
TEST(Abi, StructsKeepTheirLayout) {
  EXPECT_EQ(sizeof(flowrun_value), 56);
  EXPECT_EQ(sizeof(flowrun_color_op), 52);
  EXPECT_EQ(offsetof(flowrun_field, tensor), 24);
  EXPECT_EQ(offsetof(flowrun_decode_request, stride), 56);
  EXPECT_EQ(sizeof(flowrun_image_job), 112);
  EXPECT_EQ(sizeof(flowrun_jpeg), 40);
  EXPECT_EQ(offsetof(flowrun_accelerator, end_range), 88);
  EXPECT_EQ(offsetof(flowrun_pixel_source, jpeg_length), 56);
  EXPECT_EQ(offsetof(flowrun_warp, only), 72);
  EXPECT_EQ(offsetof(flowrun_warp, filter), 80);
  EXPECT_EQ(offsetof(flowrun_paste, only), 24);
  EXPECT_EQ(offsetof(flowrun_partners, apply), 16);
  EXPECT_EQ(offsetof(flowrun_host, claim_memory), 336);
  EXPECT_EQ(sizeof(flowrun_layer), 112);
  EXPECT_EQ(sizeof(flowrun_canvas), 144);
  EXPECT_EQ(offsetof(flowrun_finding, message), 40);
  EXPECT_EQ(offsetof(flowrun_host, default_fill), 256);
  EXPECT_EQ(offsetof(flowrun_store, fetch), 16);
  EXPECT_EQ(offsetof(flowrun_pair_transform, apply), 8);
  EXPECT_EQ(offsetof(flowrun_interpreter, interpret), 8);
  EXPECT_EQ(offsetof(flowrun_replica, exchange), 48);
  EXPECT_EQ(offsetof(flowrun_collective, set_timeout), 48);
  EXPECT_EQ(offsetof(flowrun_processes, leave), 40);
  EXPECT_EQ(offsetof(flowrun_state, load), 16);
  EXPECT_EQ(offsetof(flowrun_batcher, finish), 32);
  EXPECT_EQ(offsetof(flowrun_trainer, collect), 64);
  EXPECT_EQ(offsetof(flowrun_plugin, destroy), 64);
}

TEST(Tensor, HonoursOffsetStridesAndDevice) {
  std::array<float, 5> values{0, 1, 2, 3, 4};
  const std::array<std::int64_t, 2> shape{2, 2};
  std::array<std::int64_t, 2> strides{2, 1};
  flowrun_tensor raw{values.data(), kDLCPU, 0, 2, {FLOWRUN_FLOAT, 32, 1}, shape.data(), strides.data(), sizeof(float)};
  EXPECT_THAT(Tensor::from(raw).row(1).values<float>(), ElementsAre(3, 4));
  raw.device_type = kDLCUDA;
  EXPECT_EQ(Tensor::from(raw).raw().device_type, kDLCUDA);
  EXPECT_THAT(message_of<Error>([&] { Tensor::from(raw).row(1).values<float>(); }), mentions("CPU's memory"));
  std::swap(strides[0], strides[1]);
  EXPECT_THAT(message_of<Error>([&] { Tensor::from(raw); }), mentions("dense"));
}

// It grows and shrinks several times, past the size at which it gets an index and those at which that doubles.
TEST(Value, ATableAgreesWithAMapThroughEntriesAndErasures) {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    Random random(seed);
    const int keys = 10 << seed;
    const auto key_of = [](int number) { return number == 0 ? "" : "n" + std::to_string(number); };
    Value table = Value::table();
    std::map<std::string, int> reference;
    std::vector<std::string> order;
    for (int turn = 0; turn < 12 * keys; ++turn) {
      SCOPED_TRACE(::testing::Message() << "seed " << seed << ", turn " << turn);
      const std::string key = key_of(random.integer(0, keys - 1));
      if (random.chance(turn / (3 * keys) % 2 == 0 ? 0.95 : 0.02)) {
        table.entry(key) = turn;
        if (reference.insert_or_assign(key, turn).second) order.push_back(key);
      } else {
        table.erase(key);
        reference.erase(key);
        std::erase(order, key);
      }
      ASSERT_EQ(table.keys(), order);
      const Value viewed(*ValueView(table).get());
      for (int probes = 0; probes < 8; ++probes) {
        const std::string probe = probes == 0 ? key : key_of(random.integer(0, keys));
        const Value expected = reference.contains(probe) ? Value(reference.at(probe)) : Value();
        ASSERT_EQ(table.contains(probe), reference.contains(probe)) << probe;
        ASSERT_EQ(table[probe], expected) << probe;
        ASSERT_EQ(viewed[probe], expected) << probe;
      }
      // Equality depends on the contents, and not on how they came about.
      Value rebuilt = Value::table();
      for (const std::string& each : order) rebuilt.entry(each) = reference.at(each);
      ASSERT_EQ(table, rebuilt);
      ASSERT_EQ(table, viewed);
      rebuilt.entry(key) = -1;
      ASSERT_NE(table, rebuilt);
    }
  }
}

TEST(Random, IsTheSplitMix64Sequence) {
  Random random(0);
  EXPECT_EQ(random.bits(), 0xE220A8397B1DCDAFU);
  EXPECT_EQ(random.bits(), 0x6E789E6AA1B965F4U);
}

TEST(Random, DistributionsHaveTheRightMoments) {
  Random random(3);
  constexpr int draws = 100000;
  double uniform = 0;
  double normal = 0;
  double squares = 0;
  std::set<int> integers;
  for (int i = 0; i < draws; ++i) {
    uniform += random.uniform(2, 4);
    const double value = random.normal();
    normal += value;
    squares += value * value;
    integers.insert(random.integer(-2, 1));
  }
  EXPECT_NEAR(uniform / draws, 3, 0.01);
  EXPECT_NEAR(normal / draws, 0, 0.01);
  EXPECT_NEAR(squares / draws, 1, 0.02);
  EXPECT_THAT(integers, ElementsAre(-2, -1, 0, 1));
}

TEST(Random, NeighbouringKeysNeverCollide) {
  std::set<std::uint64_t> keys;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    for (std::uint64_t i = 0; i < 2500; ++i) keys.insert(Random(seed).keyed(i / 50).keyed(i % 50).key());
  }
  EXPECT_EQ(keys.size(), 50000);
}

TEST(Sample, GeometryMovesEveryFieldThatHasIt) {
  auto sample = image_sample({4, 2}, [](int x, int, int) { return x; });
  sample.set_boxes(std::array{Box{0, 0, 1, 2}, Box{2, 0, 4, 1}});
  std::ranges::copy(std::array{5, 6}, sample.add<std::int64_t>("labels", Meaning::labels, {2}).begin());
  std::ranges::copy(std::array{1, 2, 3, 4}, sample.add<float>("extra", Meaning::attribute, {2, 2}).begin());
  std::ranges::copy(std::array{3, 1}, sample.add<float>("points", Meaning::points, {1, 2}).begin());
  std::ranges::copy(std::array{1, 2, 3, 4, 5, 6, 7, 8},
                    sample.add<std::int32_t>("mask", Meaning::mask, {2, 4}).begin());
  sample.add<double>("weight", Meaning::data, {})[0] = 0.5;

  sample.warp(Affine::mirror_x(4));
  sample.crop(0, 0, {3, 1});
  sample.warp(Affine::shift(1, 0), {5, 1}, Color{{9, 9, 9}});

  EXPECT_THAT(sample.read("image").values<std::uint8_t>(), ElementsAre(9, 9, 9, 3, 3, 3, 2, 2, 2, 1, 1, 1, 9, 9, 9));
  EXPECT_THAT(sample.read("mask").values<std::int32_t>(), ElementsAre(0, 4, 3, 2, 0));
  EXPECT_THAT(sample.boxes(), ElementsAre(Box{1, 0, 3, 1}));
  EXPECT_THAT(sample.read("labels").values<std::int64_t>(), ElementsAre(6));
  EXPECT_THAT(sample.read("extra").values<float>(), ElementsAre(3, 4));
  EXPECT_THAT(sample.read("points").values<float>(), ElementsAre(2, 1));
  EXPECT_THAT(sample.read("weight").values<double>(), ElementsAre(0.5));
}

TEST(Sample, MisuseIsAnErrorThatSaysWhatIsWrong) {
  auto sample = image_sample({2, 2}, [](int, int, int) { return 0; });
  EXPECT_THAT(message_of<Error>([&] { sample.read("imgae"); }), mentions("imgae", "did you mean \"image\""));
  EXPECT_THAT(message_of<Error>([&] { sample.read("image").values<float>(); }), mentions("float32", "uint8"));
  EXPECT_THAT(message_of<Error>([&] { sample.add<float>("boxes", Meaning::boxes, {3, 5}); }), mentions("[N, 4]"));
  EXPECT_THAT(message_of<Error>([&] { sample.warp(Affine::scale(0, 1)); }), mentions("no inverse"));
  EXPECT_THAT(message_of<Error>([&] { sample.crop(0, 0, {0, 1}); }), mentions("0 by 1"));
}

// Black pixels, and a note of what was asked for.
struct WatchedSource {
  std::vector<std::array<int, 5>>* requests;

  static Size size() { return {800, 400}; }
  static int max_shrink() { return 8; }

  void decode(flowrun_decode_request& request) const {
    const auto [x, y, width, height] = request.window;
    requests->push_back({request.shrink, x, y, width, height});
    std::uint8_t* row = request.allocate(request.scratch, std::size_t{3} * width);
    std::fill_n(row, 3 * width, 0);
    request.pixels = row;
    request.stride = 0;
  }
};

TEST(Sample, PixelsAreMadeOnceFromTheWindowAtTheSmallestScaleThatKeepsTheDetail) {
  std::vector<std::array<int, 5>> requests;
  testing::OwnedSample sample;
  sample.attach("image", std::make_unique<WatchedSource>(&requests));
  sample.recolor(ColorOp::hue(10));
  sample.crop(200, 100, {400, 200});
  sample.warp(Affine::mirror_x(400));
  sample.warp(Affine::scale(1 / 6.25, 0.1), {64, 20});
  EXPECT_TRUE(requests.empty());
  sample.read("image");
  sample.read("image");
  EXPECT_THAT(requests, ElementsAre(ElementsAre(2, 100, 50, 200, 100)));
}

}  // namespace
}  // namespace flowrun::test
