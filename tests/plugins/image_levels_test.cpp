// How the decoder brings deep, transparent and odd files to 8-bit RGB.

#include <flowrun/canvases.h>

#include "formats/formatted.hpp"
#include "plugins/decode/image_header.hpp"
#include "tests/support/files.hpp"
#include "tests/support/image_files.hpp"
#include "tests/support/process.hpp"

namespace flowrun::test {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;

cv::Mat decoded_with(const std::string& keys, const std::string& file) {
  OwnedSample sample = encoded_sample(file);
  Harness("decoder", keys).apply(sample);
  return pixels_of(sample);
}

std::vector<int> reds(const std::string& file, const std::string& keys = "") {
  cv::Mat red;
  cv::extractChannel(decoded_with(keys, file), red, 0);
  return {red.begin<std::uint8_t>(), red.end<std::uint8_t>()};
}

template <class T>
cv::Mat row_of(std::initializer_list<T> values) {
  return cv::Mat(std::vector(values), true).reshape(0, 1);
}

template <class Exception = Refusal>
std::string decoding_fault(const std::string& file, const std::string& keys = "") {
  return message_of<Exception>([&] { decoded_with(keys, file); });
}

TEST(ImageLevels, ContrastGivesTheLevelsOfTheTableThatDevicesUse) {
  const auto level = [](int x, int y, int channel) { return (7 * x + 31 * y) % (256 - 70 * channel); };
  for (int step = 0; step < 40; ++step) {
    OwnedSample sample = testing::image_sample({37 + step, 9}, level);
    const auto stored = sample.read("image").values<const std::uint8_t>();
    std::vector<std::uint8_t> expected(stored.begin(), stored.end());
    std::array<std::uint32_t, FLOWRUN_TABLE_LENGTH> histogram{};
    for (std::size_t i = 0; i < expected.size(); ++i) ++histogram[256 * (i % 3) + expected[i]];
    const ColorOp contrast = ColorOp::contrast(0.07 * step);
    std::array<std::uint8_t, 256> table{};
    flowrun_table_of(histogram.data(), &contrast, 0, table.data());
    for (std::uint8_t& each : expected) each = table[each];
    sample.recolor(contrast);
    EXPECT_TRUE(std::ranges::equal(sample.read("image").values<const std::uint8_t>(), expected)) << step;
  }
}

TEST(ImageLevels, TwelveBitsInSixteenAreRefusedUntilTheirRangeIsGiven) {
  for (const char* extension : {".png", ".tiff", ".pgm"}) {
    const std::string file = encode(row_of<std::uint16_t>({0, 819, 4095}), extension);
    EXPECT_THAT(decoding_fault(file), mentions("photo.jpg", "0 to 4095", "value_range")) << extension;
    EXPECT_THAT(reds(file, "value_range = [0, 4095]"), ElementsAre(0, 51, 255)) << extension;
    EXPECT_THAT(reds(file, "value_range = [0, 65535]"), ElementsAre(0, 3, 16)) << extension;
    EXPECT_THAT(reds(encode(row_of<std::uint16_t>({0, 257, 51400}), extension)), ElementsAre(0, 1, 200)) << extension;
  }
  EXPECT_THAT(reds(encode(row_of<std::uint8_t>({0, 9}), ".png"), "value_range = [0, 4095]"), ElementsAre(0, 9));
  EXPECT_THAT(message_of([] { Harness("decoder", "value_range = [5, 5]"); }), mentions("`value_range` is empty"));
}

class DeepImages : public CommandTest {};

TEST_F(DeepImages, PredictDecodesAsARunWithoutValidationDid) {
  REQUIRE_STAGE("trainer");
  for (const int level : {1000, 4000}) {
    folder.write(formatted("d/{}/a.png", level), encode(cv::Mat(32, 32, CV_16U, cv::Scalar(level)), ".png"));
  }
  folder.write("g.toml", R"(run.steps = 1
train = [{ stage = "folder_reader", root = "d" }, { stage = "decoder", value_range = [0, 4095] },
  { stage = "batcher", size = 2 }, { stage = "trainer", model = { type = "classifier" } }, { stage = "checkpointer" }])");
  flowrun({"g.toml", "--out", "r", "--json"}).json();
  const Outcome prediction = flowrun({"predict", "r", "d/1000/a.png"});
  EXPECT_EQ(prediction.status, 0) << prediction.err;
  EXPECT_THAT(prediction.out, mentions("\"score\""));
}

TEST(ImageLevels, AFileThatStatesItsRangeNeedsNoKey) {
  EXPECT_THAT(reds("P5 2 1 4095\n\x03\x33\x0F\xFF"), ElementsAre(51, 255));
  EXPECT_THAT(reds("P2 2 1 4095\n819 4095\n"), ElementsAre(51, 255));
  EXPECT_THAT(reds("P5 2 1 15\n\x03\x0F"), ElementsAre(51, 255));
  EXPECT_THAT(reds("P2 2 1 15\n3 15\n"), ElementsAre(51, 255));
  const std::string avif = encode(cv::Mat(8, 8, CV_16UC3, {819, 819, 819}), ".avif",
                                  {cv::IMWRITE_AVIF_DEPTH, 12, cv::IMWRITE_AVIF_QUALITY, 100});
  EXPECT_NEAR(reds(avif)[0], 51, 1);
}

TEST(ImageLevels, FloatsAndSignedNumbersInATiffAreDecodedByTheirRange) {
  EXPECT_THAT(reds(tiff_of(row_of<float>({0, 0.2F, 1}))), ElementsAre(0, 51, 255));
  EXPECT_THAT(reds(tiff_of(row_of<double>({0, 0.2, 1}))), ElementsAre(0, 51, 255));
  EXPECT_EQ(decoded_with("", tiff_of(cv::Mat(2, 2, CV_32FC3, {0.2, 0.4, 1}))).at<cv::Vec3b>(0),
            cv::Vec3b(51, 102, 255));
  EXPECT_THAT(reds(tiff_of(row_of<std::uint16_t>({0, 51400}), {{262, 0}})), ElementsAre(255, 55));

  for (const std::string& file :
       {tiff_of(row_of<float>({-100, 0, 400})), tiff_of(row_of<std::int16_t>({-100, 0, 400}))}) {
    EXPECT_THAT(decoding_fault(file), mentions("-100 to 400", "value_range"));
    EXPECT_THAT(reds(file, "value_range = [-100, 400]"), ElementsAre(0, 51, 255));
  }
  EXPECT_THAT(decoding_fault(tiff_of(row_of<float>({0, 0.004F}))), mentions("value_range"));
  EXPECT_THAT(decoding_fault<Unreadable>(tiff_of(row_of<float>({0.5F, NAN}))), mentions("NaN"));

  const Harness decoder("decoder", "value_range = [0, 10]");
  OwnedSample sample = encoded_sample(tiff_of(row_of<float>({-3e38F, 2, 3e38F})));
  decoder.apply(sample);
  EXPECT_THAT(sample.read("image").values<std::uint8_t>(), ElementsAre(0, 0, 0, 51, 51, 51, 255, 255, 255));
  EXPECT_EQ(decoder.findings().items().at(0)["kind"].text(), "values_clipped");
}

TEST(ImageLevels, ASoundFileOfAKindThatIsNotDecodedIsCalledByItsKind) {
  const std::string bands = tiff_of(cv::Mat(2, 2, CV_8UC3, {7, 8, 9}), {{262, 1}});
  for (const auto& [file, kind] : std::vector<std::pair<std::string, const char*>>{
           {tiff_of(cv::Mat::zeros(2, 2, CV_16UC(5))), "5 channels"},
           {tiff_of(cv::Mat::zeros(2, 2, CV_16U), {{339, 3}}), "float16"},
           {tiff_of(cv::Mat::zeros(2, 2, CV_32FC3), {{284, 2}}), "not interleaved"},
           {bands, "3 channels"},
           {"\0\0\0\x0CjP  \r\n\x87\n"s, "JPEG 2000"},
           {encode(cv::Mat::zeros(2, 2, CV_32FC3), ".pfm"), "PFM"}}) {
    EXPECT_THAT(decoding_fault<Unreadable>(file), mentions(kind, "convert it"));
    EXPECT_THAT(decoding_fault<Unreadable>(file), ::testing::Not(mentions("damaged")));
  }
  EXPECT_EQ(reds(bands, "alpha = 'ignore'")[0], 7);
}

// A clear, a half clear and an opaque stripe of one colour, in BGRA.
cv::Mat stripes() {
  cv::Mat image(8, 24, CV_8UC4, {50, 100, 200, 255});
  image.colRange(0, 8) = cv::Scalar(50, 100, 200, 0);
  image.colRange(8, 16) = cv::Scalar(50, 100, 200, 102);
  return image;
}

TEST(ImageLevels, AlphaIsCompositedAlikeInEveryFormat) {
  cv::Mat deep;
  stripes().convertTo(deep, CV_16U, 257);
  cv::Mat rgba;
  cv::cvtColor(stripes(), rgba, cv::COLOR_BGRA2RGBA);
  cv::Mat multiplied;
  cv::cvtColor(rgba, multiplied, cv::COLOR_RGBA2mRGBA);
  const std::map<std::string, std::string> files{{"png", encode(stripes(), ".png")},
                                                 {"deep png", encode(deep, ".png")},
                                                 {"webp", encode(stripes(), ".webp")},
                                                 {"avif", encode(stripes(), ".avif", {cv::IMWRITE_AVIF_QUALITY, 100})},
                                                 {"bmp", encode(stripes(), ".bmp")},
                                                 {"OpenCV's tiff", encode(stripes(), ".tiff")},
                                                 {"deep tiff", encode(deep, ".tiff")},
                                                 {"tiff", tiff_of(rgba, {{338, 2}})},
                                                 {"premultiplied tiff", tiff_of(multiplied, {{338, 1}})}};
  const auto expected = [](const cv::Scalar& background) {
    const cv::Scalar colour(200, 100, 50);
    cv::Mat image(8, 24, CV_8UC3, colour);
    image.colRange(0, 8) = background;
    image.colRange(8, 16) = 0.4 * colour + 0.6 * background;
    return image;
  };
  for (const auto& [name, file] : files) {
    EXPECT_LE(largest_difference(decoded_with("", file), expected({255, 255, 255})), 1) << name;
    EXPECT_LE(largest_difference(decoded_with("background = [0, 50, 100]", file), expected({0, 50, 100})), 1) << name;
  }
  EXPECT_EQ(reds(encode(stripes(), ".gif"))[0], 255);
  EXPECT_THAT(reds(files.at("png"), "alpha = 'ignore'"), ::testing::Each(200));
}

TEST(ImageLevels, AFourthChannelThatIsNoAlphaHidesNothing) {
  EXPECT_THAT(reds(tiff_of(cv::Mat(2, 2, CV_8UC4, {200, 100, 50, 9}), {{338, 0}})), ::testing::Each(200));
  EXPECT_THAT(reds(encode(cv::Mat(2, 2, CV_8UC4, {50, 100, 200, 0}), ".bmp")), ::testing::Each(200));
}

TEST(ImageLevels, ADrawingInAlphaIsSeenOrRefused) {
  const auto drawn_in = [](std::uint8_t ink) {
    return encode(row_of<cv::Vec4b>({{ink, ink, ink, 0}, {ink, ink, ink, 255}}), ".png");
  };
  EXPECT_THAT(reds(drawn_in(0)), ElementsAre(255, 0));
  EXPECT_THAT(decoding_fault(drawn_in(255)), mentions("photo.jpg", "`background`"));
  EXPECT_THAT(reds(drawn_in(255), "background = 128"), ElementsAre(128, 255));
  const std::string hidden = encode(row_of<cv::Vec4b>({{9, 9, 9, 0}, {90, 90, 90, 0}}), ".png");
  EXPECT_THAT(message_of<Unreadable>([&] { reds(hidden); }), mentions("alpha is 0 everywhere", "alpha = \"ignore\""));

  constexpr std::size_t after_header = 33;
  const std::string keyed =
      encode(row_of<std::uint8_t>({7, 9}), ".png").insert(after_header, png_chunk("tRNS", "\0\7"s));
  EXPECT_THAT(reds(keyed), ElementsAre(255, 9));
}

TEST(ImageLevels, AnAvifIsTurnedByItsRotationAndMirror) {
  cv::Mat stored;
  cv::cvtColor(scene({48, 32}), stored, cv::COLOR_RGB2BGR);
  const auto with_exif = [&](const char* extension, int orientation) {
    const std::string exif = exif_of(orientation);
    const std::vector<std::vector<std::uint8_t>> metadata{{exif.begin(), exif.end()}};
    std::vector<std::uint8_t> bytes;
    cv::imencodeWithMetadata(
        extension, stored, {cv::IMAGE_METADATA_EXIF}, metadata, bytes,
        extension == ".avif"s ? std::vector<int>{cv::IMWRITE_AVIF_QUALITY, 100} : std::vector<int>{});
    return std::string(bytes.begin(), bytes.end());
  };
  for (int orientation = 1; orientation <= 8; ++orientation) {
    // libavif writes `irot` and `imir` for the orientation, which is then wiped from the EXIF data.
    std::string avif = with_exif(".avif", orientation);
    avif.replace(avif.find(exif_of(orientation)), exif_of(1).size(), exif_of(1));
    const cv::Mat expected = decode_with_opencv(with_exif(".png", orientation));
    const cv::Mat found = decoded_with("", avif);
    ASSERT_EQ(found.size(), (orientation < 5 ? cv::Size(48, 32) : cv::Size(32, 48)));
    EXPECT_LE(largest_difference(found, expected), 1) << orientation;
  }
}

TEST(ImageLevels, APngWhosePixelsClaimMoreThanItHoldsIsKnownBeforeDecoding) {
  const auto ends_in_pixels = [](const std::string& file) {
    return decode::png_ends_in_pixels({reinterpret_cast<const std::uint8_t*>(file.data()), file.size()});
  };
  std::string png = encode(scene({64, 48}), ".png");
  EXPECT_FALSE(ends_in_pixels(png));
  EXPECT_FALSE(ends_in_pixels(png + "\x7F\xFF\xFF\xFFIDAT"));  // after its end
  png[png.find("IDAT") - 4] = '\x7F';
  EXPECT_TRUE(ends_in_pixels(png));
  EXPECT_THAT(decoding_fault<Unreadable>(png), mentions("cut short"));
}

TEST(ImageLevels, AJpegThatLacksOnlyItsEndMarkerIsWhole) {
  for (const std::vector<int>& options :
       {std::vector<int>{}, {cv::IMWRITE_JPEG_PROGRESSIVE, 1}, {cv::IMWRITE_JPEG_RST_INTERVAL, 2}}) {
    const std::string whole = encode(scene({64, 48}), ".jpg", options);
    for (const std::size_t missing : {1U, 2U}) {
      const Harness decoder("decoder");
      OwnedSample sample = encoded_sample(whole.substr(0, whole.size() - missing));
      decoder.apply(sample);
      EXPECT_EQ(largest_difference(pixels_of(sample), decode_with_opencv(whole)), 0);
      EXPECT_EQ(decoder.findings().items().at(0)["kind"].text(), "end_marker_missing");
    }
    // This also cuts between two scans, and at restart markers.
    const Harness decoder("decoder");
    for (std::size_t length = whole.find("\xFF\xDA"); length < whole.size() - 3; ++length) {
      OwnedSample sample = encoded_sample(whole.substr(0, length));
      ASSERT_THAT(message_of<Unreadable>([&] { decoder.apply(sample); }), mentions("cut short")) << length;
    }
    EXPECT_THAT(decoding_fault<Unreadable>(whole.substr(0, whole.size() - 200) + std::string(9000, '\0')),
                mentions("cut short"));
  }
}

}  // namespace
}  // namespace flowrun::test
