#include <cstdio>
#include <format>

#include "formats/files.hpp"
#include "tests/support/files.hpp"
#include "tests/support/image_files.hpp"

// It needs <cstdio> first.
#include <jpeglib.h>

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;

std::string cmyk_jpeg(std::array<JSAMPLE, 4> stored, bool with_marker = true) {
  jpeg_compress_struct state{};
  jpeg_error_mgr errors{};
  state.err = jpeg_std_error(&errors);
  jpeg_create_compress(&state);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&state, &bytes, &size);
  state.image_width = state.image_height = 1;
  state.input_components = 4;
  state.in_color_space = JCS_CMYK;
  jpeg_set_defaults(&state);
  state.write_Adobe_marker = with_marker ? TRUE : FALSE;
  jpeg_set_quality(&state, 100, TRUE);
  jpeg_start_compress(&state, TRUE);
  JSAMPROW row = stored.data();
  jpeg_write_scanlines(&state, &row, 1);
  jpeg_finish_compress(&state);
  jpeg_destroy_compress(&state);
  std::string file(bytes, bytes + size);
  std::free(bytes);
  return file;
}

std::string unreadable(const std::string& file) {
  return message_of<Unreadable>([&] { pixels_of(decoded_sample(file)); });
}

TEST(Decoder, AnyWindowOfAJpegEqualsThatPartOfAFullDecode) {
  Random random(1);
  for (const int sampling : {cv::IMWRITE_JPEG_SAMPLING_FACTOR_420, cv::IMWRITE_JPEG_SAMPLING_FACTOR_422,
                             cv::IMWRITE_JPEG_SAMPLING_FACTOR_444, cv::IMWRITE_JPEG_SAMPLING_FACTOR_440,
                             cv::IMWRITE_JPEG_SAMPLING_FACTOR_411}) {
    for (const int progressive : {0, 1}) {
      const std::string file =
          encode(scene({203, 157}), ".jpg",
                 {cv::IMWRITE_JPEG_SAMPLING_FACTOR, sampling, cv::IMWRITE_JPEG_PROGRESSIVE, progressive});
      const cv::Mat whole = decode_with_opencv(file);
      for (int trial = 0; trial < 40; ++trial) {
        const cv::Rect window =
            cv::Rect{random.integer(0, 202), random.integer(0, 156), random.integer(1, 150), random.integer(1, 150)} &
            cv::Rect(0, 0, 203, 157);
        OwnedSample sample = decoded_sample(file);
        sample.crop(window.x, window.y, {window.width, window.height});
        ASSERT_EQ(largest_difference(pixels_of(sample), whole(window)), 0)
            << sampling << " " << progressive << " " << window;
      }
    }
  }
}

TEST(Decoder, EveryKindOfImageGivesTheRightRgb) {
  const auto first_pixel = [](const std::string& file) { return pixels_of(decoded_sample(file)).at<cv::Vec3b>(0); };
  EXPECT_EQ(first_pixel(encode(cv::Mat(1, 1, CV_8UC1, 77), ".jpg")), cv::Vec3b(77, 77, 77));
  EXPECT_EQ(first_pixel(cmyk_jpeg({255, 128, 0, 128})), cv::Vec3b(128, 64, 0));
  EXPECT_EQ(first_pixel(encode(cv::Mat(2, 2, CV_8UC3, {1, 2, 3}), ".png")), cv::Vec3b(1, 2, 3));
  EXPECT_EQ(first_pixel(encode(cv::Mat(2, 2, CV_8UC4, {3, 2, 1, 255}), ".png")), cv::Vec3b(1, 2, 3));
  EXPECT_EQ(first_pixel(encode(cv::Mat(2, 2, CV_16UC3, {257, 2570, 65535}), ".png")), cv::Vec3b(1, 10, 255));
  EXPECT_EQ(first_pixel(encode(cv::Mat(2, 2, CV_8UC3, {1, 2, 3}), ".webp")), cv::Vec3b(1, 2, 3));
}

TEST(Decoder, CmykWithoutAdobesMarkerIsInvertedAsOpenCvHasIt) {
  const std::string file = cmyk_jpeg({200, 100, 50, 255}, false);
  ASSERT_EQ(file.find("Adobe"), std::string::npos);
  EXPECT_EQ(pixels_of(decoded_sample(file)).at<cv::Vec3b>(0), cv::Vec3b(200, 100, 50));
  EXPECT_LE(largest_difference(pixels_of(decoded_sample(file)), decode_with_opencv(file)), 1);

  OwnedSample plain = encoded_sample(cmyk_jpeg({55, 155, 205, 0}, false));
  Harness("decoder", "unmarked_cmyk = 'plain'").apply(plain);
  EXPECT_EQ(pixels_of(plain).at<cv::Vec3b>(0), cv::Vec3b(200, 100, 50));
}

TEST(Decoder, ABrokenFileIsSkippedAndNeverPadded) {
  const std::string jpeg = encode(scene({200, 200}), ".jpg");
  const std::string png = encode(scene({200, 200}), ".png");
  EXPECT_THAT(unreadable(""), mentions("empty"));
  EXPECT_THAT(unreadable("<html>404</html>"), mentions("web page"));
  EXPECT_THAT(unreadable("PAR1...PAR1"), mentions("parquet_reader"));
  EXPECT_THAT(unreadable(png.substr(0, png.size() / 2)), mentions("damaged"));
  for (std::size_t length = 3; length < jpeg.size() - 3; length += 97) {
    ASSERT_THAT(unreadable(jpeg.substr(0, length)), mentions("cut short"));
  }
  EXPECT_THAT(unreadable(jpeg.substr(0, jpeg.size() / 2) + "\xFF\xD9"), mentions("damaged"));
  EXPECT_EQ(unreadable(jpeg + "a camera's trailer"), "nothing was thrown");
}

TEST(Decoder, AnImageOverTheLimitIsRefusedFromItsHeader) {
  for (const char* extension : {".jpg", ".png"}) {
    OwnedSample sample = encoded_sample(encode(scene({200, 100}), extension));
    EXPECT_THAT(message_of([&] { Harness("decoder", "max_megapixels = 0.01").apply(sample); }),
                mentions("photo.jpg", "200 by 100", "max_megapixels"));
  }
}

TEST(Decoder, EveryExifOrientationComesOutAsOpenCvTurnsIt) {
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const std::string file = with_orientation(encode(scene({70, 45}), ".jpg"), orientation);
    OwnedSample sample = decoded_sample(file);
    EXPECT_EQ(sample.width(), orientation < 5 ? 70 : 45);
    sample.crop(5, 7, {30, 31});
    EXPECT_EQ(largest_difference(pixels_of(sample), decode_with_opencv(file)({5, 7, 30, 31})), 0) << orientation;
  }
}

TEST(Decoder, RealPhotosInAllOrientationsShowTheSameScene) {
  REQUIRE_DATA("exif");
  std::vector<cv::Mat> upright;
  for (const fs::path& file : fs::directory_iterator(real_data("exif"))) {
    if (file.extension() != ".jpg") continue;
    OwnedSample sample = decoded_sample(read_file(file));
    EXPECT_EQ(sample.size(), (Size{1800, 1200}));
    sample.crop(0, 0, {600, 400});  // clear of the number that is drawn on each
    Harness("resize", "size = 100").apply(sample);
    upright.push_back(pixels_of(sample));
    EXPECT_GT(cv::PSNR(upright.back(), upright.front()), 35) << file;
  }
  EXPECT_EQ(upright.size(), 8);
}

TEST(Decoder, BoxesAreTurnedOnlyIfTheyWereDrawnOnTheUnrotatedImage) {
  const auto box_after = [](int stated_width, int stated_height) {
    OwnedSample sample = encoded_sample(with_orientation(encode(scene({70, 40}), ".jpg"), 6));
    sample.set_boxes(std::array{Box{0, 0, 20, 10}});
    sample.set_attribute("stated_size", Value::list({stated_width, stated_height}));
    Harness("decoder").apply(sample);
    return sample.boxes()[0];
  };
  EXPECT_EQ(box_after(40, 70), (Box{0, 0, 20, 10}));
  EXPECT_EQ(box_after(70, 40), (Box{30, 0, 40, 20}));
}

TEST(Cache, ChoosesTheFirstImagesThatFit) {
  const Value decoded = Value::table({{"meaning", "image"}, {"decoded_by", "d"}, {"changed_by", "d"}});
  const Harness cache("cache", "size = '700 B'", Value::table({{"fields", Value::table({{"image", decoded}})}}),
                      Value::table({{"memory", 1000}}));
  const auto keeps_300_bytes = [&] {
    OwnedSample sample = testing::image_sample({10, 10}, [](int, int, int) { return 1; });
    cache.apply(sample);
    return sample.attributes()["kept"].flag();
  };
  EXPECT_THAT((std::array{keeps_300_bytes(), keeps_300_bytes(), keeps_300_bytes(), keeps_300_bytes()}),
              ElementsAre(true, true, false, false));
  EXPECT_EQ(cache.findings().size(), 1);

  // The 100 bytes that are left would hold this image, but not the field that comes with it.
  OwnedSample sample = testing::image_sample({1, 1}, [](int, int, int) { return 0; });
  sample.add<std::uint8_t>("more", Meaning::data, {98});
  cache.apply(sample);
  EXPECT_FALSE(sample.attributes().contains("kept"));
}

TEST(Decoder, BoxesAreClippedToTheTrueSizeAndCounted) {
  const Harness decoder("decoder");
  OwnedSample sample = encoded_sample(encode(scene({70, 40}), ".jpg"));
  sample.set_boxes(std::array{Box{-1, 5, 80, 10}, Box{90, 0, 95, 5}, Box{1, 1, 2, 2}});
  decoder.apply(sample);
  EXPECT_THAT(sample.boxes(), ElementsAre(Box{0, 5, 70, 10}, Box{1, 1, 2, 2}));
  const Value findings = decoder.findings();
  ASSERT_EQ(findings.size(), 2);
  EXPECT_EQ(findings.items()[0]["kind"].text(), "box_clipped");
  EXPECT_EQ(findings.items()[1]["kind"].text(), "box_outside_image");
}

}  // namespace
}  // namespace flowrun::test
