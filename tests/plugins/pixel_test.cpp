// The GPU's kernels, run on the CPU over their launch grids.
#include "plugins/cuda/pixel.hpp"

#include <deque>
#include <iostream>

#include "runtime/device/passes.hpp"
#include "tests/support/files.hpp"
#include "tests/support/plans.hpp"

namespace flowrun::test {
namespace {

// Main memory stands in for the device's. Returns the number of passes.
std::size_t paint_on_host(std::deque<runtime::Record>& samples, BatchFormat format, const Tensor& target) {
  const auto pool = std::make_shared<runtime::BufferPool>();
  std::deque<runtime::StagedImage> images;
  runtime::Passes passes;
  for (runtime::Record& sample : samples) {
    runtime::StoredField& field = sample.at("image");
    images.emplace_back(field.defer(), field.normalization, runtime::ImageRoute::windows, *pool);
    passes.add(images.back(), format, target.row(std::ssize(images) - 1).data);
  }
  std::vector<std::uint8_t> scratch(passes.scratch_bytes());
  std::deque<std::vector<std::byte>> sent;
  const std::size_t pieces = passes.pieces().size();
  const std::vector<flowrun_pass> built = passes.build(scratch.data(), {}, [&](runtime::Passes::Piece piece) {
    return sent.emplace_back(piece.begin(), piece.end()).data();
  });
  EXPECT_EQ(sent.size(), pieces);
  for (const flowrun_pass& pass : built) cuda::run_on_host(pass);
  return built.size();
}

// So nothing is rounded to 8 bits on the way.
bool takes_one_pass(runtime::Record& sample) {
  const auto pool = std::make_shared<runtime::BufferPool>();
  const runtime::StagedImage image(sample.at("image").defer(), {}, runtime::ImageRoute::windows, *pool);
  const auto has_table = [](const runtime::Layer& layer) { return !layer.colors.tables.empty(); };
  return image.canvases.size() == 1 && std::ranges::none_of(image.plan.layers(), has_table);
}

Levels worst_over_random_plans(bool jumps) {
  Random random(5);
  Levels worst;
  std::size_t most_passes = 0;
  int in_one_pass = 0;
  for (int batch = 0; batch < 25; ++batch) {
    const Size size{random.integer(1, 70), random.integer(1, 70)};
    constexpr int count = 10;
    std::deque<runtime::Record> samples;
    for (int i = 0; i < count; ++i) samples.push_back(planned_image(random, size, jumps));
    const Shape shape{count, 3, size.height, size.width};
    std::vector<float> floats(shape.elements(), NAN);
    const Tensor target{floats.data(), DType::of<float>(), shape};
    most_passes = std::max(most_passes, paint_on_host(samples, {}, target));
    for (int i = 0; i < count; ++i) {
      const Levels levels = distance_from_cpu(samples[i], target.row(i));
      EXPECT_LT(levels.mean, 0.02) << "image " << i << " of batch " << batch;
      if (!jumps && takes_one_pass(samples[i])) {
        ++in_one_pass;
        EXPECT_LT(levels.most, 1) << "image " << i << " of batch " << batch;
      }
      worst = {std::max(worst.mean, levels.mean), std::max(worst.most, levels.most)};
    }
  }
  EXPECT_GE(most_passes, 5);
  EXPECT_TRUE(jumps || in_one_pass > 30) << in_one_pass;
  std::cout << "levels of 255, in the worst image: " << worst.mean << "; in the worst pixel: " << worst.most << "\n";
  return worst;
}

// An intermediate's level may be rounded either way, and what follows may double that.
TEST(KernelOnHost, MatchesTheCpuPathOverRandomPlans) { EXPECT_LT(worst_over_random_plans(false).most, 2.1); }

TEST(KernelOnHost, MatchesItOnAverageWithNearestPixelsAndTablesThatJump) { worst_over_random_plans(true); }

TEST(KernelOnHost, StoresEveryFormatAsTheCpuDoes) {
  Random random(6);
  for (const DType dtype : {DType::of<float>(), DType{FLOWRUN_FLOAT, 16}, DType{FLOWRUN_BFLOAT, 16}, DType{}}) {
    for (const bool channels_last : {false, true}) {
      for (const int width : {3, 77}) {
        std::deque<runtime::Record> samples;
        runtime::Record& sample = samples.emplace_back(noise_image(random, {width, 5}));
        if (dtype.bits > 8) runtime::normalize(sample, {{{123.675F, 116.28F, 103.53F}}, {{64, 32, 16}}});
        std::vector<std::uint8_t> on_host(std::size_t{15} * width * dtype.bytes());
        std::vector<std::uint8_t> on_cpu(on_host.size());
        paint_on_host(samples, {dtype, channels_last}, {on_host.data(), dtype, {1, std::int64_t{15} * width}});
        runtime::StoredField& field = sample.at("image");
        runtime::render(field.defer(), field.normalization, {dtype, channels_last}, on_cpu.data());
        EXPECT_EQ(on_host, on_cpu) << dtype.name() << (channels_last ? ", channels last" : "");
      }
    }
  }
}

}  // namespace
}  // namespace flowrun::test
