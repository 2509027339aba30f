// The kernel, nvJPEG, and the order of the copy stream.
#include <deque>

#include "formats/formatted.hpp"
#include "formats/safetensors.hpp"
#include "runtime/device/uploader.hpp"
#include "runtime/sample/batch_images.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/support/pictures.hpp"
#include "tests/support/plans.hpp"

namespace flowrun::test {
namespace {

using runtime::Record;
using Kernel = GpuTest;

TEST_F(Kernel, MatchesTheCpuPathOverRandomPlansOnEveryGpu) {
  Random random(6);
  for (const runtime::Device& device : all().own()) {
    runtime::DeviceUploader uploader(all(), device);
    for (int round = 0; round < 8; ++round) {
      const Size size{random.integer(1, 90), random.integer(1, 90)};
      Record batch;
      batch.pool = uploader.pinned();
      batch.route = runtime::ImageRoute::windows;
      runtime::add_images(batch, "image", 12, size);
      std::deque<Record> samples;
      for (int i = 0; i < 12; ++i) {
        runtime::place_image(batch, "image", i, samples.emplace_back(planned_image(random, size)));
      }
      uploader.upload(batch);
      ASSERT_EQ(batch.at("image").buffer, nullptr);
      EXPECT_EQ(batch.at("image").on_device->device_id, device.number);
      for (int i = 0; i < 12; ++i) {
        EXPECT_LT(distance_from_cpu(samples[i], batch.open("image").tensor().row(i)).mean, 0.02);
      }
    }
  }
}

class Batches : public GpuTest {
 protected:
  // Generated photos of every kind that the decoder tells apart.
  Batches() {
    const std::vector<std::vector<int>> kinds{{},
                                              {cv::IMWRITE_JPEG_SAMPLING_FACTOR, cv::IMWRITE_JPEG_SAMPLING_FACTOR_444},
                                              {cv::IMWRITE_JPEG_SAMPLING_FACTOR, cv::IMWRITE_JPEG_SAMPLING_FACTOR_422},
                                              {cv::IMWRITE_JPEG_RST_INTERVAL, 3},
                                              {cv::IMWRITE_JPEG_PROGRESSIVE, 1}};
    for (int i = 0; i < 21; ++i) {
      cv::Mat image = scene({150 + 23 * i, 333 - 7 * i}, i + 1);
      if (i % 7 == 5) cv::cvtColor(image, image, cv::COLOR_RGB2GRAY);
      add(formatted("{:02}.{}", i, i % 7 == 6 ? "png" : "jpg"),
          i % 7 == 6 ? encode(image, ".png") : encode(image, ".jpg", kinds[i % 7 % 5]));
    }
  }

  void add(const std::string& name, const std::string& file) const {
    folder.write("data/" + name, file);
    folder.write("data/" + name.substr(0, 2) + ".xml",
                 "<annotation><object><name>disc</name><bndbox><xmin>20</xmin><ymin>30</ymin><xmax>120</"
                 "xmax><ymax>140</ymax></bndbox></object></annotation>");
  }

  Outcome dump(const std::string& out, int batches, const Arguments& flags) const {
    return flowrun(
        Arguments{"dump", "builtin:bench_ssd300", "--json", "--out", out, "--batches", std::to_string(batches)} +
        sets({"data=data", "train.batcher.size=6", "train.resize.size=96"}) + flags);
  }

  // The largest mean difference of an image from the CPU's, in levels of 255. All else must be identical.
  double levels_from_cpu(int batches, const Arguments& flags) {
    const std::string out = std::to_string(++dumps_);
    dump("cpu" + out, batches, {"--devices", "cpu"}).json();
    dump("gpu" + out, batches, flags).json();
    double worst = 0;
    for (int batch = 0; batch < batches; ++batch) {
      const std::string name = formatted("{}/batch-{:06}.safetensors", out, batch);
      const SafetensorsFile cpu(folder / ("cpu" + name));
      const SafetensorsFile gpu(folder / ("gpu" + name));
      EXPECT_EQ(cpu.metadata(), gpu.metadata());
      for (std::size_t i = 0; i < cpu.entries().size(); ++i) {
        const cv::Mat expected = rows_of(cpu, i);
        const cv::Mat found = rows_of(gpu, i);
        if (cpu.entries()[i].name != "image") {
          EXPECT_TRUE(expected.size == found.size && std::equal(expected.datastart, expected.dataend, found.datastart));
          continue;
        }
        EXPECT_TRUE(cv::checkRange(found));
        for (int row = 0; row < expected.rows; ++row) {
          worst = std::max(worst, 58 * cv::norm(expected.row(row), found.row(row), cv::NORM_L1) / expected.cols);
        }
      }
    }
    return worst;
  }

 private:
  static cv::Mat rows_of(const SafetensorsFile& file, std::size_t index) {
    const SafetensorsFile::Entry& entry = file.entries().at(index);
    const bool floats = entry.dtype == DType::of<float>();
    cv::Mat rows(int(entry.shape[0]), int(entry.shape.elements(1) * (floats ? 1 : entry.dtype.bytes())),
                 floats ? CV_32F : CV_8U);
    file.read(entry, {rows.data, entry.dtype, entry.shape});
    return rows;
  }

  int dumps_ = 0;
};

using Streams = Batches;
using Nvjpeg = Batches;

// Buffers are reused many times over, so a copy or a kernel that ran late would leave another batch's numbers.
TEST_F(Streams, EveryBatchArrivesWholeWhileItsBuffersAreReused) {
  EXPECT_EQ(levels_from_cpu(30, on_gpus(gpus()) + sets({"run.images=floats"})), 0);
  EXPECT_LT(levels_from_cpu(30, on_gpus(gpus())), 0.02);
  EXPECT_LT(levels_from_cpu(8, on_gpus() + sets({"train.batcher.queue=1"})), 0.02);
}

TEST_F(Nvjpeg, TakesABaselineFileAndDecodesItAsOpenCvDoes) {
  const std::string file = encode(scene({203, 120}), ".jpg");
  const auto port = std::make_shared<runtime::Port>(all(), all().own()[0]);
  cv::Mat rows(120, 256, CV_8UC3);
  const runtime::Buffer memory = port->make_pool(false)->acquire(rows.total() * 3);
  std::array files{flowrun_jpeg{reinterpret_cast<const std::uint8_t*>(file.data()), file.size(),
                                reinterpret_cast<std::uint8_t*>(memory.get()), 203, 120, 768, 0}};
  port->decode(files);
  ASSERT_EQ(files[0].taken, 1);
  port->copy(rows.data, memory.get(), rows.total() * 3);
  port->wait();
  EXPECT_LT(cv::norm(rows.colRange(0, 203), decode_with_opencv(file), cv::NORM_L1) / (203 * 120 * 3), 2);

  files[0].height = 100;
  port->decode(files);
  EXPECT_EQ(files[0].taken, 0) << "it would write past its room";
}

TEST_F(Nvjpeg, MakesTheCpusBatchesAndLeavesItWhatItCannotRead) {
  EXPECT_LT(levels_from_cpu(8, on_gpus(gpus()) + sets({"run.images=jpeg"})), 2);
}

TEST_F(Streams, ADamagedPhotoIsSkippedAsOnTheCpu) {
  const std::string file = encode(scene({300, 300}), ".jpg");
  add("99.jpg", file.substr(0, 900) + "\xFF\xD9");
  EXPECT_LT(levels_from_cpu(4, on_gpus()), 0.02);
  EXPECT_THAT(dump("skipped", 4, on_gpus()).err, mentions("skipping", "99.jpg"));
  if (platform().kind == "cuda") return;  // whose nvJPEG may not notice
  const Outcome late = dump("refused", 4, on_gpus() + sets({"run.images=jpeg"}));
  EXPECT_EQ(late.status, 2);
  EXPECT_THAT(late.err, mentions("99.jpg", "damaged", "run.images = \"windows\""));
}

TEST_F(Streams, MemoryThatRunsOutSaysWhatToLower) {
  const auto port = std::make_shared<runtime::Port>(all(), all().own()[0]);
  EXPECT_THAT(message_of<Error>([&] { port->make_pool(false)->acquire(std::size_t{1} << 42U); }),
              mentions("no room", "`size`"));
}

using BatchStagesOnGpu = GpuTest;

TEST_F(BatchStagesOnGpu, TheCpuMakesTheirImagesAndTheDeviceGetsWhatTheyLeave) {
  const Arguments command = Arguments{"dump", "builtin:ssd_voc", "--json", "--batches", "3"} +
                            sets({"size=32", "train.batch_probe={stage='batch_probe', after='batcher'}"});
  flowrun(command + Arguments{"--out", "cpu", "--devices", "cpu"}).json();
  const Outcome outcome = flowrun(command + Arguments{"--out", "gpu"} + on_gpus());
  EXPECT_THAT(outcome.err, mentions("train.batch_probe needs its batches in main memory"));
  EXPECT_TRUE(read("gpu/batch-000002.safetensors") == read("cpu/batch-000002.safetensors"));
}

}  // namespace
}  // namespace flowrun::test
