#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/npy.hpp"
#include "tests/support/files.hpp"
#include "tests/support/image_files.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;

OwnedSample raster_from(const std::string& file, const std::string& keys) {
  OwnedSample sample = encoded_sample(file);
  Harness("raster_decoder", keys).apply(sample);
  return sample;
}

std::vector<double> raster_values(const Sample& sample) {
  const std::string file = to_npy(sample.read("input"));
  return NpyArray(file).numbers();
}

template <class Exception = Unreadable>
std::string raster_fault(const std::string& file, const std::string& keys) {
  return message_of<Exception>([&] { raster_from(file, keys); });
}

std::string foreign_tiff(const std::string& name) {
  return read_file(project_folder() / "tests/fixtures/tiff" / (name + ".tif"));
}

// As tests/fixtures/tiff/write.py has them.
std::vector<double> tiff_values(const std::vector<int>& channels, int modulus, double offset = 0, double gain = 1) {
  std::vector<double> values;
  for (const int channel : channels) {
    for (int at = 0; at < 17 * 19; ++at) {
      values.push_back(((1009 * channel + 131 * (at / 19) + 7 * (at % 19)) % modulus + offset) * gain);
    }
  }
  return values;
}

TEST(RasterDecoder, ReadsWhatTifffileWritesValueForValue) {
  struct Case {
    const char* name;
    const char* dtype;
    std::vector<double> values;
  };
  for (const auto& [name, dtype, values] :
       std::vector<Case>{{"uint8-bands-packbits", "uint8", tiff_values({0, 1, 2}, 256)},
                         {"uint16-big-endian-strips", "uint16", tiff_values({0, 1}, 2048)},
                         {"uint16-interleaved-tiles-lzw", "uint16", tiff_values({0, 1, 2, 3, 4}, 2048)},
                         {"uint16-planar-tiles-zstd", "uint16", tiff_values({0, 1, 2, 3, 4}, 2048)},
                         {"int16-bigtiff", "int16", tiff_values({0}, 2048, -1000)},
                         {"int32-deflate", "float32", tiff_values({0}, 2048, -1000)},
                         {"float16", "float32", tiff_values({0}, 2048, -1000, 0.25)},
                         {"float32-planar-rgb", "float32", tiff_values({0, 1, 2}, 2048, -1000, 0.25)},
                         {"float64-deflate", "float32", tiff_values({0, 1}, 2048, -1000, 0.25)},
                         {"uint12-packed", "uint16", tiff_values({0}, 2048)},
                         {"uint4-packed", "uint8", tiff_values({0}, 16)}}) {
    const std::int64_t channels = std::ssize(values) / 17 / 19;
    for (const std::string type : {dtype, "any"}) {
      const OwnedSample sample = raster_from(foreign_tiff(name), formatted("channels={}\ndtype='{}'", channels, type));
      EXPECT_EQ(sample.read("input").shape, (Shape{channels, 17, 19})) << name;
      EXPECT_EQ(sample.read("input").dtype.name(), type == "any" ? "float32" : type) << name;
      EXPECT_EQ(raster_values(sample), values) << name;
    }
  }
  EXPECT_EQ(raster_values(raster_from(foreign_tiff("palette"), "channels=3\npick=[1]")),
            tiff_values({0}, 256, -255, -1));
}

TEST(RasterDecoder, PicksChannelsAndTellsTheStream) {
  const std::string keys = "channels = 5\npick = [4, 1]\ndtype = 'uint16'";
  EXPECT_EQ(raster_values(raster_from(foreign_tiff("uint16-interleaved-tiles-lzw"), keys)), tiff_values({4, 1}, 2048));
  const Value field = Harness("raster_decoder", keys).stream()["fields"]["input"];
  EXPECT_EQ(field["shape"], Value::list({2, 0, 0}));
  EXPECT_EQ(field["dtype"], Value("uint16"));
  EXPECT_THAT(raster_fault<Refusal>("", "channels = 5\npick = [5]"), mentions("from 0"));
}

TEST(RasterDecoder, PagesAreChannelsOnlyIfAKeySaysSo) {
  const std::string file = foreign_tiff("uint16-pages");
  EXPECT_THAT(raster_fault<Refusal>(file, "channels = 1"), mentions("several pages", "pages = \"channels\""));
  EXPECT_EQ(raster_values(raster_from(file, "channels = 1\npages = 'first'")), tiff_values({0}, 2048));
  EXPECT_EQ(raster_values(raster_from(file, "channels = 3\npages = 'channels'")), tiff_values({0, 1, 2}, 2048));
}

TEST(RasterDecoder, ATiffThatIsCutShortIsNeverPadded) {
  for (const char* name : {"uint16-planar-tiles-zstd", "uint16-big-endian-strips", "uint12-packed", "palette"}) {
    const std::string file = foreign_tiff(name);
    for (const std::size_t length : {std::size_t{12}, file.size() / 2, file.size() - 3}) {
      EXPECT_THAT(raster_fault(file.substr(0, length), "channels = 9"), mentions("damaged")) << name << length;
    }
  }
}

TEST(RasterDecoder, KeepsTheBitsAndChannelsOfPictures) {
  const cv::Mat deep(1, 1, CV_16UC3, cv::Scalar(1, 258, 65535));
  for (const char* extension : {".png", ".ppm", ".tiff"}) {
    EXPECT_THAT(raster_values(raster_from(encode(deep, extension), "channels = 3\ndtype = 'uint16'")),
                ElementsAre(1, 258, 65535));
  }
  EXPECT_THAT(raster_values(raster_from(encode(cv::Mat(1, 1, CV_16U, cv::Scalar(4095)), ".png"), "channels = 1")),
              ElementsAre(4095));
  const std::string bgra = encode(cv::Mat(1, 1, CV_8UC4, cv::Scalar(1, 2, 3, 4)), ".png");
  EXPECT_THAT(raster_values(raster_from(bgra, "channels = 4")), ElementsAre(3, 2, 1, 4));

  const std::string grey = encode(cv::Mat(1, 2, CV_8U, cv::Scalar(80)), ".jpg");
  EXPECT_THAT(raster_values(raster_from(grey, "channels = 1")), ElementsAre(80, 80));
  const std::string photo = with_orientation(encode(scene({24, 16}), ".jpg"), 6);
  const OwnedSample turned = raster_from(photo, "channels = 3\npick = [2]\ndtype = 'uint8'");
  cv::Mat blue;
  cv::extractChannel(pixels_of(decoded_sample(photo)), blue, 2);
  ASSERT_EQ(turned.size(), (Size{16, 24}));
  EXPECT_EQ(largest_difference(cv::Mat(blue.size(), CV_8U, turned.read("input").data), blue), 0);
  EXPECT_THAT(raster_fault(photo, "channels = 1"), mentions("3 channels"));
  EXPECT_THAT(raster_fault(photo.substr(0, photo.size() - 40), "channels = 3"), mentions("JPEG"));
}

TEST(RasterDecoder, FindsTheChannelsOfAnArrayAtEitherEnd) {
  std::array<std::int16_t, 8> numbers{0, 1, 2, 3, 4, 5, 6, -7};
  const auto saved = [&](const Shape& shape) { return to_npy({numbers.data(), DType::of<std::int16_t>(), shape}); };
  EXPECT_THAT(raster_values(raster_from(saved({1, 4, 2}), "channels = 2")), ElementsAre(0, 2, 4, 6, 1, 3, 5, -7));
  EXPECT_THAT(raster_values(raster_from(saved({2, 4, 1}), "channels = 2\npick = [1]")), ElementsAre(4, 5, 6, -7));
  EXPECT_EQ(raster_from(saved({2, 4}), "channels = 1").size(), (Size{4, 2}));
  EXPECT_THAT(raster_fault<Refusal>(saved({2, 2, 2}), "channels = 2"), mentions("either end", "axes"));
  EXPECT_THAT(raster_values(raster_from(saved({2, 2, 2}), "channels = 2\naxes = 'hwc'\npick = [0]")),
              ElementsAre(0, 2, 4, 6));
  EXPECT_THAT(message_of<Unreadable>([&] { decoded_sample(saved({2, 4})); }), mentions("raster_decoder"));
}

// A MAT-file of version 4 with the doubles [1 3 5; 2 4 last], whose columns come one after another.
TEST(RasterDecoder, TakesMatlabsNumbersByTheirValues) {
  const auto decoded = [](double last) {
    OwnedSample sample = encoded_sample(std::string(characters(std::array{0, 2, 3, 0, 2})) + std::string("x\0", 2) +
                                        std::string(characters(std::array<double, 6>{1, 2, 3, 4, 5, last})));
    sample.identify("a", "a.mat");
    Harness("raster_decoder", "channels = 1\ndtype = 'uint16'").apply(sample);
    return raster_values(sample);
  };
  EXPECT_THAT(decoded(60000), ElementsAre(1, 3, 5, 2, 4, 60000));
  for (const double last : {0.5, -1.0, 65536.0}) {
    EXPECT_THAT(message_of<Unreadable>([&] { decoded(last); }), mentions("do not fit")) << last;
  }
}

TEST(RasterDecoder, NoValueChangesSilently) {
  const std::string holes = tiff_of(cv::Mat_<double>({1, 3}, {NAN, 2.5, 1e300}));
  EXPECT_THAT(raster_fault(holes, "channels = 1"), mentions("2 of its values are NaN", "replace_nan"));
  const auto finding_in = [](const std::string& file, const std::vector<double>& expected) {
    const Harness decoder("raster_decoder", "channels = 1\nreplace_nan = -1");
    OwnedSample sample = encoded_sample(file);
    decoder.apply(sample);
    EXPECT_EQ(raster_values(sample), expected);
    return decoder.findings().items().at(0)["kind"].text();
  };
  EXPECT_EQ(finding_in(holes, {-1, 2.5, -1}), "nan_replaced");
  EXPECT_EQ(finding_in(tiff_of(cv::Mat(1, 1, CV_32S, cv::Scalar((1 << 25) + 1))), {1 << 25}), "values_rounded");
  EXPECT_THAT(raster_fault(foreign_tiff("uint8-bands-packbits"), "channels = 3\ndtype = 'uint16'"),
              mentions("are uint8", "says uint16"));
}

TEST(RasterDecoder, TheLimitCountsChannelsAndComesFromTheHeader) {
  const cv::Mat pixel = cv::Mat::zeros(1, 1, CV_16U);
  EXPECT_THAT(raster_fault<Refusal>(tiff_of(pixel, {{256, 2000}, {257, 2000}, {277, 300}}), "channels = 300"),
              mentions("300 channels", "max_megapixels"));
}

}  // namespace
}  // namespace flowrun::test
