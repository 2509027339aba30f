// What a slice costs on its way to a simulated GPU: copies, waits, allocations and decoded pixels.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/device/uploader.hpp"
#include "runtime/image/source.hpp"
#include "runtime/sample/batch_images.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/simulation/stream.hpp"
#include "tests/support/pictures.hpp"
#include "tests/support/plans.hpp"

namespace flowrun::test {
namespace {

using simulation::counts;

// A JPEG file for the device, and OpenCV's decoding of it for the CPU.
class GeneratedPhoto final : public runtime::PixelSource {
 public:
  GeneratedPhoto(Size size, int seed)
      : file_(encode(scene({size.width, size.height}, seed), ".jpg")), pixels_(decode_with_opencv(file_)) {}

  int max_shrink() const override { return 1; }
  std::span<const std::uint8_t> jpeg() const override {
    return {reinterpret_cast<const std::uint8_t*>(file_.data()), file_.size()};
  }
  runtime::Pixels decode(int /*shrink*/, const flowrun_rect& window, runtime::Scratch& /*scratch*/) const override {
    return {pixels_.ptr(window.y, window.x), std::ptrdiff_t(pixels_.step[0]), {window.width, window.height}};
  }

 private:
  std::string file_;
  cv::Mat pixels_;
};

class Transfers : public GpuTest {
 protected:
  static constexpr Size photo_size{320, 240};
  static constexpr Size crop_size{64, 48};

  // Every other crop lies on the grid of JPEG's units, where only a margin keeps a region's edge out of it.
  void make_crops(int count) {
    samples.clear();
    for (int i = 0; i < count; ++i) {
      runtime::StoredField field{
          .name = "image", .meaning = Meaning::image, .shape = {photo_size.height, photo_size.width, 3}};
      field.plan.emplace(std::make_shared<GeneratedPhoto>(photo_size, i + 1), photo_size);
      runtime::Record& sample = samples.emplace_back();
      sample.insert(std::move(field));
      const double offset = 16 * (i % 8) + 5 * (i % 2);
      runtime::warp(sample, {sizeof(flowrun_warp), {1, 0, -offset, 0, 1, -offset}, crop_size.width, crop_size.height});
      runtime::recolor(sample, ColorOp::linear(0.9, i));
      runtime::normalize(sample, {{{124, 116, 104}}, {{64, 64, 64}}});
    }
  }

  // The samples' images, with the labels 0, 1, 2 and so on.
  runtime::Record make_slice(const runtime::DeviceUploader& uploader, runtime::ImageRoute route) {
    runtime::Record slice;
    slice.pool = uploader.pinned();
    slice.route = route;
    const std::int64_t count = std::ssize(samples);
    runtime::add_images(slice, "image", count, crop_size);
    for (std::int64_t i = 0; i < count; ++i) runtime::place_image(slice, "image", i, samples[i]);
    const std::span<std::int64_t> labels =
        slice.add("labels", Meaning::labels, DType::of<std::int64_t>(), {count}).tensor().values<std::int64_t>();
    std::iota(labels.begin(), labels.end(), 0);
    return slice;
  }

  static void upload_counting(runtime::DeviceUploader& uploader, runtime::Record& slice) {
    simulation::Counts& now = counts();
    now.uploads = now.downloads = now.pageable_downloads = now.fills = now.waits = now.allocations = 0;
    now.decoded_pixels = 0;
    uploader.upload(slice);
  }

  // The simulated nvJPEG gives OpenCV's pixels. One black row or column of a crop is about 2 levels.
  void expect_whole_on_device(runtime::Record& slice) {
    std::vector<std::int64_t> labels(samples.size());
    slice.at("labels").on_device->fetch(std::as_writable_bytes(std::span(labels)));
    EXPECT_EQ(labels, slice.labels());
    EXPECT_EQ(labels.back(), std::ssize(samples) - 1);
    for (std::int64_t i = 0; i < std::ssize(samples); ++i) {
      EXPECT_LT(distance_from_cpu(samples[i], slice.open("image").tensor().row(i)).mean, 0.1) << "image " << i;
    }
  }

  std::deque<runtime::Record> samples;
};

// The first slice finds no block, and the first 40 images as floats outgrow theirs. Freeing that one waits too.
TEST_F(Transfers, ASliceTakesOneCopyAndOneWaitWhateverItsSize) {
  for (const runtime::ImageRoute route : {runtime::ImageRoute::windows, runtime::ImageRoute::floats}) {
    runtime::DeviceUploader uploader(all(), all().own()[0]);
    for (const int count : {3, 3, 40, 40, 1}) {
      make_crops(count);
      runtime::Record slice = make_slice(uploader, route);
      upload_counting(uploader, slice);
      EXPECT_EQ(counts().uploads.load(), 1) << count;
      EXPECT_EQ(counts().downloads.load(), 0) << count;
      if (counts().allocations == 0) {
        EXPECT_EQ(counts().waits.load(), 1) << count;
      }
      expect_whole_on_device(slice);
    }
  }
}

TEST_F(Transfers, AfterTheFirstSliceWindowsAreMadeInOnePinnedBlockThatIsReused) {
  runtime::DeviceUploader uploader(all(), all().own()[0]);
  make_crops(8);
  const auto is_pinned = [](const std::optional<runtime::StagedImage>& image) {
    const runtime::StagedLayer& layer = image.value().canvases.at(0).layers.at(0);
    return simulation::is_pinned(layer.memory.get(), layer.memory_bytes());
  };
  std::vector<runtime::Record> held;  // as a replica holds them
  held.push_back(make_slice(uploader, runtime::ImageRoute::windows));
  uploader.upload(held.back());
  const std::int64_t pinned_bytes = counts().pinned_bytes;
  for (int round = 0; round < 3; ++round) {
    held.push_back(make_slice(uploader, runtime::ImageRoute::windows));
    EXPECT_TRUE(std::ranges::all_of(held.back().at("image").staged, is_pinned));
    upload_counting(uploader, held.back());
    EXPECT_EQ(counts().waits.load(), 1);
    EXPECT_EQ(counts().pinned_bytes.load(), pinned_bytes);
  }
  for (runtime::Record& slice : held) expect_whole_on_device(slice);
}

TEST_F(Transfers, BlocksThatAreOutgrownAreFreed) {
  const std::int64_t before = counts().pinned_bytes;
  runtime::DeviceUploader uploader(all(), all().own()[0]);
  constexpr std::int64_t mebibyte = 1 << 20;
  for (const std::int64_t bytes : {mebibyte, 2 * mebibyte, 3 * mebibyte, 6 * mebibyte}) {
    runtime::Record slice;
    slice.pool = uploader.pinned();
    std::ranges::fill(slice.add("data", Meaning::data, DType::of<std::uint8_t>(), {bytes}).tensor().bytes(),
                      std::byte{1});
    uploader.upload(slice);
  }
  // 6 MiB and a quarter to spare, rounded up to a power of two.
  EXPECT_EQ(counts().pinned_bytes - before, 8 * mebibyte);
}

// Besides the slice's own copy and wait, the search for skipped files has a copy each way and a wait. The engines
// wait once more, before they start.
TEST_F(Transfers, DecodingCostsTheSameCopiesAndWaitsForAnyNumberOfFiles) {
  for (const int device : {0, 1}) {
    const bool has_engines = device == 0;
    runtime::DeviceUploader uploader(all(), all().own()[device]);
    for (const int count : {16, 16, 2}) {
      make_crops(count);
      runtime::Record slice = make_slice(uploader, runtime::ImageRoute::jpeg);
      upload_counting(uploader, slice);
      EXPECT_EQ(counts().uploads.load(), 2);
      EXPECT_EQ(counts().downloads.load(), 1);
      EXPECT_EQ(counts().pageable_downloads.load(), 0);
      EXPECT_EQ(counts().fills.load(), 1);
      EXPECT_EQ(counts().waits.load(), has_engines ? 3 : 2);
      // A region reaches at most one unit of 16 pixels beyond each side of these crops.
      const Size most = has_engines ? Size{crop_size.width + 32, crop_size.height + 32} : photo_size;
      EXPECT_LE(counts().decoded_pixels.load(), count * most.width * most.height);
      EXPECT_GE(counts().decoded_pixels.load(), count * crop_size.width * crop_size.height);
      expect_whole_on_device(slice);
    }
  }
}

TEST_F(Transfers, OfABatchOnlyTheFileThatWasPassedOverIsGivenBack) {
  const GeneratedPhoto photo(photo_size, 1);
  const auto port = std::make_shared<runtime::Port>(all(), all().own()[0]);
  constexpr int stride = 256;
  const std::vector<flowrun_rect> regions(3, flowrun_rect{16, 32, 64, 48});
  const runtime::Buffer memory = port->allocate(false, regions.size() * stride * 48);
  std::vector<flowrun_jpeg> files(regions.size());
  for (std::size_t i = 0; i < files.size(); ++i) {
    auto* room = reinterpret_cast<std::uint8_t*>(memory.get()) + i * stride * 48;
    files[i] = {photo.jpeg().data(), photo.jpeg().size(), room, photo_size.width, photo_size.height, stride, 0};
  }
  const auto taken = [&] {
    port->decode(files, regions);
    return std::vector{files[0].taken, files[1].taken, files[2].taken};
  };
  EXPECT_THAT(taken(), ::testing::ElementsAre(1, 1, 1));
  // The room now holds a photo, as it does in a run.
  ::setenv("SIMULATED_NVJPEG_SKIPS", "1", 1);
  EXPECT_THAT(taken(), ::testing::ElementsAre(1, 0, 1));
  ::unsetenv("SIMULATED_NVJPEG_SKIPS");
}

}  // namespace
}  // namespace flowrun::test
