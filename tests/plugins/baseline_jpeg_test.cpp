// Our own JPEG decoder against OpenCV's, which is libjpeg-turbo, on every instruction set that the machine has.
#include <hwy/highway.h>

#include "formats/files.hpp"
#include "plugins/decode/baseline/window.hpp"
#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace flowrun::test {
namespace {

constexpr std::array samplings{cv::IMWRITE_JPEG_SAMPLING_FACTOR_420, cv::IMWRITE_JPEG_SAMPLING_FACTOR_422,
                               cv::IMWRITE_JPEG_SAMPLING_FACTOR_444};

// Empty if the file is declined or damaged.
cv::Mat decode_window(const std::string& file, cv::Size size, const cv::Rect& window, int shrink = 1,
                      decode::EntryPoints* entries = nullptr) {
  const auto stride = int(decode::baseline_stride(window.width));
  cv::Mat rows(window.height, stride / 3, CV_8UC3);
  const decode::Decoding outcome = decode::decode_baseline(
      {reinterpret_cast<const std::uint8_t*>(file.data()), file.size()}, {size.width, size.height}, shrink,
      {window.x, window.y, window.width, window.height}, rows.data, entries);
  return outcome == decode::Decoding::done ? rows.colRange(0, window.width) : cv::Mat();
}

cv::Rect random_window(Random& random, cv::Size size) {
  return cv::Rect{random.integer(0, size.width - 1), random.integer(0, size.height - 1), random.integer(1, size.width),
                  random.integer(1, size.height)} &
         cv::Rect({}, size);
}

// Noise makes long codes, and blocks that are full to their last coefficient.
cv::Mat noisy_scene(cv::Size size, int noise, Random& random) {
  cv::Mat grain(size, CV_16SC3);
  cv::RNG(random.integer(1, 1000)).fill(grain, cv::RNG::UNIFORM, -noise, noise + 1);
  cv::Mat image;
  cv::add(scene(size, std::uint64_t(random.integer(1, 1000))), grain, image, cv::noArray(), CV_8UC3);
  return image;
}

template <class Test>
void on_every_instruction_set(const Test& test) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(BaselineJpeg, EqualsLibjpegForAnySizeQualitySamplingAndWindow) {
  on_every_instruction_set([] {
    Random random(1);
    for (int trial = 0; trial < 300; ++trial) {
      const cv::Size size{random.integer(5, 150), random.integer(1, 70)};
      cv::Mat image = noisy_scene(size, std::array{0, 10, 255}[random.integer(0, 2)], random);
      if (random.chance(0.15)) cv::cvtColor(image, image, cv::COLOR_RGB2GRAY);
      const std::string file =
          encode(image, ".jpg",
                 {cv::IMWRITE_JPEG_SAMPLING_FACTOR, samplings[trial % 3], cv::IMWRITE_JPEG_QUALITY,
                  std::min(100, random.integer(5, 120)), cv::IMWRITE_JPEG_OPTIMIZE, random.integer(0, 1),
                  cv::IMWRITE_JPEG_RST_INTERVAL, std::max(0, random.integer(-12, 12))});
      const cv::Mat whole = decode_with_opencv(file);
      // Entry points are noted, then used and added to, then all known.
      decode::EntryPoints entries;
      for (const cv::Rect& window : {random_window(random, size), random_window(random, size), cv::Rect({}, size),
                                     random_window(random, size)}) {
        const cv::Mat ours = decode_window(file, size, window, 1, trial % 5 > 0 ? &entries : nullptr);
        ASSERT_FALSE(ours.empty()) << trial;
        ASSERT_EQ(largest_difference(ours, whole(window)), 0) << trial << " " << size << window;
      }
    }
  });
}

// Only a decoder that jumps can get past the damage that is done here after the first decoding.
TEST(BaselineJpeg, EntryPointsSpareTheDataBeforeAWindow) {
  Random random(4);
  const cv::Size size{640, 480};
  std::string file = encode(noisy_scene(size, 10, random), ".jpg");
  const cv::Rect window{300, 400, 100, 80};
  decode::EntryPoints entries;
  const cv::Mat first = decode_window(file, size, window, 1, &entries);
  EXPECT_LE(entries.count() * sizeof(std::uint64_t), decode::EntryPoints::most_bytes);
  for (std::size_t at = file.size() / 4; at < file.size() / 2; ++at) {
    if (file[at] != '\xFF' && file[at - 1] != '\xFF') file[at] = '\x55';
  }
  const cv::Mat misread = decode_window(file, size, window);
  EXPECT_TRUE(misread.empty() || largest_difference(misread, first) > 0);
  EXPECT_EQ(largest_difference(decode_window(file, size, window, 1, &entries), first), 0);
}

TEST(BaselineJpeg, EqualsLibjpegOnRealPhotos) {
  REQUIRE_DATA("voc100");
  int photos = 0;
  for (const fs::path& path : fs::recursive_directory_iterator(real_data("voc100"))) {
    if (path.extension() != ".jpg") continue;
    const std::string file = read_file(path);
    const cv::Mat whole = decode_with_opencv(file);
    const cv::Mat ours = decode_window(file, whole.size(), {{}, whole.size()});
    ASSERT_FALSE(ours.empty()) << path;
    ASSERT_EQ(largest_difference(ours, whole), 0) << path;
    ++photos;
  }
  EXPECT_EQ(photos, 100);
}

TEST(BaselineJpeg, AShrunkPixelIsTheMeanOfThoseThatItStandsFor) {
  on_every_instruction_set([] {
    Random random(2);
    const cv::Size size{200, 88};
    for (const int sampling : samplings) {
      // Fine grain in the luma alone, since halved chroma is interpolated at full size.
      cv::Mat image(size, CV_8UC3);
      image.forEach<cv::Vec3b>([](cv::Vec3b& pixel, const int* at) {
        const int grain = int(Random(std::uint64_t(at[0]) * 1000 + std::uint64_t(at[1])).integer(0, 60));
        pixel = cv::Vec3i(40 + at[1] / 2 + grain, 150 - at[0] + grain, 90 + grain);
      });
      const std::string file = encode(image, ".jpg", {cv::IMWRITE_JPEG_SAMPLING_FACTOR, sampling});
      for (const int shrink : {2, 4, 8}) {
        cv::Mat means;
        cv::resize(decode_with_opencv(file), means, size / shrink, 0, 0, cv::INTER_AREA);
        const cv::Mat whole = decode_window(file, size, {{}, means.size()}, shrink);
        EXPECT_LE(largest_difference(whole, means), 2) << sampling << " " << shrink;
        for (int trial = 0; trial < 10; ++trial) {
          const cv::Rect window = random_window(random, means.size());
          ASSERT_EQ(largest_difference(decode_window(file, size, window, shrink), whole(window)), 0) << window;
        }
      }
    }
  });
}

TEST(BaselineJpeg, OtherKindsAndMissingDataAreLeftToLibjpeg) {
  const cv::Mat image = scene({64, 48});
  const auto declines = [&](const std::string& file) {
    return decode_window(file, image.size(), {{}, image.size()}).empty();
  };
  EXPECT_TRUE(declines(encode(image, ".jpg", {cv::IMWRITE_JPEG_PROGRESSIVE, 1})));
  EXPECT_TRUE(
      declines(encode(image, ".jpg", {cv::IMWRITE_JPEG_SAMPLING_FACTOR, cv::IMWRITE_JPEG_SAMPLING_FACTOR_411})));
  EXPECT_TRUE(declines(encode(scene({64, 40}), ".jpg")));
  for (const int restarts : {0, 2}) {
    const std::string file = encode(image, ".jpg", {cv::IMWRITE_JPEG_RST_INTERVAL, restarts});
    EXPECT_FALSE(declines(file));
    for (std::size_t length = 2; length < file.size() - 2; ++length) {
      ASSERT_TRUE(declines(file.substr(0, length) + "\xFF\xD9")) << length;
    }
  }
}

// A flipped bit often leaves a valid stream. The decoders differ over values beyond any image's range, and over faults
// in parts of a table that are never used.
TEST(BaselineJpeg, ADamagedFileIsDeclinedOrDecodedAsLibjpegDoes) {
  Random random(3);
  const cv::Mat image = noisy_scene({64, 48}, 10, random);
  int declined = 0;
  int equal = 0;
  int different = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string file = encode(image, ".jpg", {cv::IMWRITE_JPEG_RST_INTERVAL, trial % 2});
    char& byte = file[std::size_t(random.integer(2, int(file.size()) - 1))];
    byte = char(byte ^ 1 << random.integer(0, 7));
    const cv::Mat ours = decode_window(file, image.size(), {{}, image.size()});
    const cv::Mat theirs = decode_with_opencv(file);
    ++(ours.empty() ? declined : !theirs.empty() && largest_difference(ours, theirs) == 0 ? equal : different);
  }
  EXPECT_GT(declined, 200);
  EXPECT_GT(equal, 100 * different);
}

}  // namespace
}  // namespace flowrun::test
