#include <flowrun/testing.hpp>
#include <opencv2/imgcodecs.hpp>
#include <set>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "tests/support/files.hpp"
#include "tests/support/image_files.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class MaskReader : public ::testing::Test {
 protected:
  using Numbers = std::vector<int>;

  static std::string file_of(const cv::Mat& pixels, const char* extension = ".png", const Numbers& options = {}) {
    std::vector<std::uint8_t> bytes;
    cv::imencode(extension, pixels, bytes, options);
    return {bytes.begin(), bytes.end()};
  }

  // One row.
  static std::string grey(const Numbers& levels, int depth = CV_8U) {
    cv::Mat row;
    cv::Mat(levels).reshape(1, 1).convertTo(row, depth);
    return file_of(row);
  }

  // Four pixels in one row.
  static std::string packed(int bits, const Numbers& bytes, const Numbers& palette = {}) {
    const std::string row = '\0' + std::string(bytes.begin(), bytes.end());
    std::string rows(100, '\0');
    uLongf size = rows.size();
    ::compress(reinterpret_cast<Bytef*>(rows.data()), &size, reinterpret_cast<const Bytef*>(row.data()), row.size());
    const std::string form{char(bits), char(palette.empty() ? 0 : 3), 0, 0, 0};
    return "\x89PNG\r\n\x1A\n" + png_chunk("IHDR", big_endian(4) + big_endian(1) + form) +
           (palette.empty() ? "" : png_chunk("PLTE", {palette.begin(), palette.end()})) +
           png_chunk("IDAT", rows.substr(0, 3)) + png_chunk("IDAT", rows.substr(3, size - 3)) + png_chunk("IEND", "");
  }

  static std::string photo(int width = 4, int height = 1) { return file_of(cv::Mat3b::zeros(height, width), ".jpg"); }

  void add(const std::string& name, const std::string& mask, const std::string& image = photo()) const {
    folder.write("images/" + name + ".jpg", image);
    folder.write("masks/" + name + ".png", mask);
  }

  testing::Harness open(const std::string& parameters = "") const {
    return testing::Harness("mask_reader", formatted("root = '{}'\n{}", folder.path().string(), parameters));
  }

  std::string refusal(const std::string& parameters = "") const {
    return message_of([&] { open(parameters); });
  }

  static Numbers numbers(const Sample& sample) {
    const auto values = sample.read("mask").values<const std::int16_t>();
    return {values.begin(), values.end()};
  }

  static std::vector<std::string> classes(const testing::Harness& reader) { return reader.stream()["classes"].texts(); }

  TemporaryFolder folder;
};

TEST_F(MaskReader, FindsTheUsualLayouts) {
  const std::vector<std::array<std::string, 4>> layouts{
      {"a.bmp", "a.png", "all", "a"},
      {"a.npy", "a.png", "all", "a"},
      {"é 1.x.JPG", "é 1.x_mask.png", "all", "é 1.x"},
      {"a.jpg", "masks/a.png", "all", "a"},
      {"patient/a.tif", "patient/a_mask.tif", "all", "patient/a"},
      {"train/7_sat.jpg", "train/7_mask.png", "train", "7"},
      {"valid/image/a.png", "valid/label/a.png", "val", "a"},
      {"images/training/a.jpg", "annotations/training/a.png", "train", "a"},
      {"images/a.jpg", "annotations/trimaps/a.png", "all", "a"},
      {"train/a.jpg", "train_masks/a_mask.png", "train", "a"},
      {"scans/a.jpg", "gt/a.png", "all", "a"},
      {"leftImg8bit/val/ulm/ulm_1_leftImg8bit.png", "gtFine/val/ulm/ulm_1_gtFine_labelIds.png", "val", "ulm/ulm_1"}};
  for (const auto& [image, mask, split, key] : layouts) {
    const TemporaryFolder root;
    root.write(image, photo());
    root.write(mask, grey({0, 1, 1, 0}));
    root.write("__MACOSX/._a.png", "x");
    const testing::Harness reader("mask_reader", formatted("root = '{}'\nsplit = '{}'", root.path().string(), split));
    ASSERT_EQ(reader.count(), 1) << mask;
    EXPECT_EQ(reader.read(0).key(), key);
    EXPECT_EQ(reader.read(0).file(), (root / image).string());
    EXPECT_THAT(numbers(reader.read(0)), ElementsAre(0, 1, 1, 0)) << mask;
  }
}

TEST_F(MaskReader, VocHasListsItsOwnNamesAndOutlinesThatAreIgnored) {
  Numbers palette(768);
  palette[3] = 128;
  std::ranges::copy(Numbers{224, 224, 192}, palette.end() - 3);
  for (const std::string name : {"2007_000001", "2007_000002"}) {
    folder.write("JPEGImages/" + name + ".jpg", photo());
    folder.write("SegmentationClass/" + name + ".png", packed(8, {0, 1, 255, 0}, palette));
    folder.write("SegmentationObject/" + name + ".png", grey({9, 9, 9, 9}));
  }
  folder.write("JPEGImages/2007_000003.jpg", photo());
  folder.write("ImageSets/Segmentation/train.txt",
               "\xEF\xBB\xBF"
               "2007_000002.jpg\r\n\r\n");
  const testing::Harness reader = open("split = 'train'");
  ASSERT_EQ(reader.count(), 1);
  EXPECT_EQ(reader.read(0).key(), "2007_000002");
  EXPECT_THAT(numbers(reader.read(0)), ElementsAre(0, 1, -1, 0));
  EXPECT_EQ(classes(reader).size(), 21);
  EXPECT_EQ(classes(reader).at(1), "aeroplane");
  EXPECT_THAT(to_json(reader.stream()["notes"]), mentions("255 is ignored"));
  EXPECT_THAT(reader.findings().items(), IsEmpty());
}

TEST_F(MaskReader, ASplitThatLacksALevelHasTheSameClasses) {
  add("train/a", grey({0, 128, 255, 0}));
  add("val/b", grey({0, 255, 255, 0}));
  const testing::Harness reader = open("split = 'val'");
  EXPECT_THAT(classes(reader), ElementsAre("0", "128", "255"));
  EXPECT_THAT(numbers(reader.read(0)), ElementsAre(0, 2, 2, 0));
  EXPECT_EQ(reader.stream()["fields"]["mask"]["levels"]["128"], Value::list({128}));
  EXPECT_THAT(numbers(open("split = 'val'\nclasses = ['a', 'b', 'c']").read(0)), ElementsAre(0, 2, 2, 0));
  EXPECT_THAT(to_json(open("split = 'train'").stream()["notes"]), mentions("255 is a class"));
}

TEST_F(MaskReader, WhetherTheTopLevelIsAClassIsNotGuessed) {
  add("a", grey({0, 1, 2, 255}));
  EXPECT_THAT(refusal(), mentions("a.png", "ignore = [255]", "ignore = []"));
  EXPECT_THAT(refusal("classes = ['a', 'b', 'c', 'd']"), mentions("ignore = [255]"));
  EXPECT_THAT(numbers(open("ignore = [255]").read(0)), ElementsAre(0, 1, 2, -1));
  EXPECT_THAT(numbers(open("ignore = []").read(0)), ElementsAre(0, 1, 2, 3));
  add("a", grey({0, 300, 1, 65535}, CV_16U));
  EXPECT_THAT(refusal(), mentions("ignore = [65535]"));
  EXPECT_THAT(numbers(open("ignore = [65535]").read(0)), ElementsAre(0, 2, 1, -1));
}

TEST_F(MaskReader, GivenLevelsMayShareAClassAndOthersAreFindings) {
  add("a", grey({7, 9, 3, 5}));
  const std::string keys = "classes = ['x', 'y', 'x']\nlevels = [9, 7, 3]\n";
  EXPECT_THAT(refusal(keys), mentions("a.png", "level 5", "other_levels"));
  const testing::Harness reader = open(keys + "other_levels = 'ignore'");
  EXPECT_THAT(classes(reader), ElementsAre("x", "y"));
  EXPECT_THAT(numbers(reader.read(0)), ElementsAre(1, 0, 0, -1));
  EXPECT_THAT(to_json(reader.findings()), mentions("level_ignored"));
  EXPECT_THAT(refusal("classes = ['x']\nlevels = [1, 2]"), mentions("1 name for 2 levels"));
  EXPECT_THAT(refusal("levels = [1, 1]"), mentions("two classes have the level 1"));
}

TEST_F(MaskReader, EveryFormOfOneMaskReadsTheSame) {
  const cv::Mat1b levels = (cv::Mat1b(1, 4) << 0, 255, 255, 0);
  const auto merged = [](const std::vector<cv::Mat>& channels) {
    cv::Mat pixels;
    cv::merge(channels, pixels);
    return pixels;
  };
  const cv::Mat1b black(1, 4, std::uint8_t{0});
  const cv::Mat1b white(1, 4, 255);
  cv::Mat floats;
  levels.convertTo(floats, CV_32F);
  const std::vector<std::string> forms{file_of(levels),
                                       file_of(levels, ".bmp"),
                                       file_of(floats, ".tiff"),
                                       file_of(merged({levels, levels, levels})),
                                       file_of(merged({black, black, black, levels})),
                                       file_of(merged({white, white, white, levels})),
                                       packed(1, {0b01100000}),
                                       packed(2, {0b00111100}),
                                       packed(4, {0x10, 0x01}, {255, 255, 255, 0, 0, 0})};
  for (std::size_t i = 0; i < forms.size(); ++i) add(std::to_string(i), forms[i]);
  const testing::Harness reader = open();
  EXPECT_THAT(classes(reader), ElementsAre("0", "255"));
  ASSERT_EQ(reader.count(), forms.size());
  for (std::int64_t i = 0; i < reader.count(); ++i) EXPECT_THAT(numbers(reader.read(i)), ElementsAre(0, 1, 1, 0)) << i;
}

TEST_F(MaskReader, EveryFilterOfAPngIsUndone) {
  cv::Mat1b truth(23, 150, std::uint8_t{0});
  cv::RNG random(1);
  for (int i = 0; i < 12; ++i) {
    truth(cv::Rect(random.uniform(0, 80), random.uniform(0, 15), random.uniform(1, 71), random.uniform(1, 9))) = i % 3;
  }
  cv::Mat deep;
  truth.convertTo(deep, CV_16U, 300);
  cv::Mat colored;
  cv::merge(std::vector<cv::Mat>{truth * 7, truth * 50, truth * 100}, colored);
  for (const cv::Mat& pixels : std::vector<cv::Mat>{truth, deep, colored}) {
    for (const int filter : {cv::IMWRITE_PNG_FILTER_NONE, cv::IMWRITE_PNG_FILTER_SUB, cv::IMWRITE_PNG_FILTER_UP,
                             cv::IMWRITE_PNG_FILTER_AVG, cv::IMWRITE_PNG_FILTER_PAETH}) {
      add("a", file_of(pixels, ".png", {cv::IMWRITE_PNG_FILTER, filter}), photo(truth.cols, truth.rows));
      EXPECT_TRUE(numbers(open().read(0)) == Numbers(truth.begin(), truth.end())) << pixels.type() << " " << filter;
    }
  }
}

TEST_F(MaskReader, PalettesGoByIndexUnlessTheFilesDifferInIt) {
  add("a", packed(8, {0, 1, 1, 0}, {200, 0, 0, 0, 0, 9}));
  EXPECT_THAT(classes(open()), ElementsAre("0", "1"));
  add("b", packed(8, {0, 1, 1, 0}, {0, 0, 9, 200, 0, 0}));
  const testing::Harness reader = open();
  EXPECT_THAT(classes(reader), ElementsAre("#000009", "#c80000"));
  EXPECT_THAT(numbers(reader.read(0)), ElementsAre(1, 0, 0, 1));
  EXPECT_THAT(numbers(reader.read(1)), ElementsAre(0, 1, 1, 0));
  EXPECT_THAT(numbers(open("palette = 'index'").read(0)), ElementsAre(0, 1, 1, 0));
  EXPECT_THAT(numbers(open("colors = [[200, 0, 0]]\nignore_colors = [[0, 0, 9]]").read(0)), ElementsAre(0, -1, -1, 0));
}

TEST_F(MaskReader, AllSplitsDecideWhetherPalettesGoByIndex) {
  for (const char* split : {"train", "val"}) folder.write(formatted("{}/images/a.jpg", split), photo());
  folder.write("train/masks/a.png", packed(8, {0, 1, 1, 0}, {0, 0, 0, 1, 1, 1}));
  folder.write("val/masks/a.png", packed(8, {0, 1, 1, 0}, {1, 1, 1, 0, 0, 0}));
  EXPECT_THAT(numbers(open("levels = [0, 1]\nsplit = 'train'").read(0)), ElementsAre(0, 1, 1, 0));
  EXPECT_THAT(numbers(open("levels = [0, 1]\nsplit = 'val'").read(0)), ElementsAre(1, 0, 0, 1));
}

TEST_F(MaskReader, AnImageWithASecondMaskIsNotTrainedOnItsFirstAlone) {
  for (const char* name : {"a (1)", "a (2)", "a (3)"}) {
    folder.write(formatted("{}.jpg", name), photo());
    folder.write(formatted("{}_mask.png", name), grey({0, 255, 0, 0}));
  }
  folder.write("a (2)_mask_1.png", grey({0, 0, 0, 255}));
  const testing::Harness reader = open();
  EXPECT_EQ(reader.count(), 2);
  ASSERT_EQ(reader.findings().size(), 1);
  EXPECT_THAT(reader.findings().items()[0]["message"].text(), mentions("a (2)_mask_1.png", "one file"));
}

TEST_F(MaskReader, ClassFilesNameTheLevels) {
  add("a", packed(8, {0, 1, 1, 0}, {0, 0, 0, 200, 0, 0}));
  for (const auto& [name, text] : std::map<std::string, std::string>{
           {"labelmap.txt", "# label:color_rgb:parts:actions\nsky:0,0,0::\nbus 1:200,0,0::\n"},
           {"class_dict.csv", "Colours\r\nname;r;g;b\r\n\"sky\";0;0;0\r\n;;;\r\nbus 1; 200;0;0\r\n"},
           {"label_colors.txt", "0 0 0\tsky\n200 0 0 bus 1"},
           {"_classes.csv", "Pixel Value, Class\n0, sky\n1, bus 1\n"},
           {"class_names.txt", "__ignore__\nsky\nbus 1\n"}}) {
    const fs::path file = folder.write(name, text);
    const testing::Harness reader = open();
    EXPECT_THAT(classes(reader), ElementsAre("sky", "bus 1")) << name;
    EXPECT_THAT(numbers(reader.read(0)), ElementsAre(0, 1, 1, 0)) << name;
    fs::remove(file);
  }
  for (const char* text : {"\"name,r,g,b\"\n\"sky,0,0,0\"\n\"\"\"bus 1\"\",200,0,0\"\n",
                           "\"sky\",\"0\"\n\"bus 1\",\"1\"\nTotal,1\n", "sky,0\nbus 1,1\nTotal,2\n"}) {
    folder.write("class_dict.csv", text);
    EXPECT_THAT(classes(open()), ElementsAre("sky", "bus 1")) << text;
  }
  folder.write("class_dict.csv", "paper,0\ntotal,1\n");
  EXPECT_THAT(classes(open()), ElementsAre("paper", "total"));
  const fs::path table = folder.write("class_dict.csv", "van:a,0,0,0\nvan:b,200,0,0\n");
  EXPECT_THAT(classes(open()), ElementsAre("van:a", "van:b"));
  fs::remove(table);
  folder.write("classes.txt", "bus\n");
  EXPECT_THAT(to_json(open().stream()["notes"]), mentions("classes.txt does not fit"));
  folder.write("labelmap.txt", "sky:0,0,0::\nbus:200,0::\n");
  EXPECT_THAT(refusal(), mentions("labelmap.txt:2"));
}

TEST_F(MaskReader, FaultyPairsAreSkippedAndCounted) {
  add("a", grey({0, 1, 1, 0}));
  add("cut", grey({0, 1, 1, 0}).substr(0, 45));
  add("wide", grey({0, 1, 1, 0, 0}));
  folder.write("images/unmasked.jpg", photo());
  folder.write("masks/alone.png", grey({0, 1, 1, 0}));
  const testing::Harness reader = open();
  EXPECT_EQ(reader.count(), 1);
  EXPECT_EQ(reader.stream()["unreadable"]["count"], Value(3));
  EXPECT_THAT(to_json(reader.findings()), mentions("cut short", "mask_size", "5 by 1", "unmasked.jpg", "alone.png"));
  EXPECT_THAT(refusal("max_megapixels = 1e-6"), mentions("over the limit"));
  folder.write("images/a.png", photo());
  EXPECT_THAT(refusal(), mentions("a.jpg", "a.png", "unclear"));
}

TEST_F(MaskReader, SeveralKindsOfMaskNeedAKey) {
  folder.write("images/a.jpg", photo());
  folder.write("masks/a_ids.png", grey({0, 1, 1, 0}));
  folder.write("masks/a_objects.png", grey({0, 1, 2, 0}));
  EXPECT_THAT(refusal(), mentions("_ids", "_objects", "mask_suffix"));
  EXPECT_THAT(numbers(open("mask_suffix = '_ids'").read(0)), ElementsAre(0, 1, 1, 0));
  folder.write("labels/a.png", grey({1, 0, 0, 0}));
  EXPECT_THAT(refusal(), mentions("labels", "set `masks`"));
  EXPECT_THAT(numbers(open(formatted("masks = '{}'", (folder / "labels").string())).read(0)), ElementsAre(1, 0, 0, 0));
}

TEST_F(MaskReader, JpegAndAntialiasedMasksNeedAThreshold) {
  add("a", grey({0, 0, 10, 40, 90, 130, 200, 240, 255, 255}), photo(10));
  EXPECT_THAT(refusal(), mentions("antialiased", "threshold = 128"));
  EXPECT_THAT(numbers(open("threshold = 128").read(0)), ElementsAre(0, 0, 0, 0, 0, 1, 1, 1, 1, 1));
  add("a", file_of((cv::Mat1b(1, 4) << 0, 0, 255, 255), ".jpg"));
  EXPECT_THAT(refusal(), mentions("a.png", "JPEG", "threshold = 128"));
  EXPECT_THAT(numbers(open("threshold = 128").read(0)), ElementsAre(0, 0, 1, 1));
}

TEST_F(MaskReader, MasksOfTurnedPhotosComeOutUprightOrAreRefused) {
  const testing::Harness decoder(
      "decoder", "", Value::table({{"fields", Value::table({{"encoded", Value::table({{"meaning", "encoded"}})}})}}));
  const auto decoded = [&](std::int64_t index, const std::string& keys = "") {
    testing::OwnedSample sample = open(keys).read(index);
    decoder.apply(sample);
    return numbers(sample);
  };
  add("half", grey({1, 0, 0, 0}), with_orientation(photo(), 3));
  EXPECT_THAT(refusal(), mentions("half.jpg", "masks_on"));
  EXPECT_THAT(decoded(0, "masks_on = 'upright'"), ElementsAre(1, 0, 0, 0));
  // Orientation 8 turns the left end of a row to the bottom.
  add("quarter", grey({1, 0, 0, 0}), with_orientation(photo(), 8));
  EXPECT_THAT(decoded(0), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(decoded(1), ElementsAre(0, 0, 0, 1));
  add("quarter", file_of((cv::Mat1b(4, 1) << 1, 0, 0, 0)), with_orientation(photo(), 8));
  EXPECT_THAT(decoded(0), ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(decoded(1), ElementsAre(1, 0, 0, 0));
  add("quarter", grey({1, 0, 0, 0}).insert(33, png_chunk("eXIf", exif_of(8))), with_orientation(photo(), 8));
  EXPECT_THAT(decoded(1, "masks_on = 'stored'"), ElementsAre(0, 0, 0, 1));
}

TEST_F(MaskReader, AHoldoutDividesTheSamplesAndTheFingerprintFollowsThePixels) {
  for (int i = 0; i < 20; ++i) add(std::to_string(i), grey({0, 1, 1, 0}));
  EXPECT_EQ(open("split = 'train'\nholdout = 0.3").count() + open("split = 'val'\nholdout = 0.3").count(), 20);
  const Value before = open().stream()["fingerprint"];
  add("7", grey({1, 0, 0, 1}));
  EXPECT_NE(open().stream()["fingerprint"], before);
}

TEST_F(MaskReader, ARandomScaleKeepsTheAspectAndMovesTheMask) {
  const Value stream = Value::table({{"fields", Value::table({{"image", Value::table({{"meaning", "image"}})}})}});
  const testing::Harness resize("resize", "shorter_side = 20\nscale = [0.5, 2]", stream);
  std::set<int> heights;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    testing::OwnedSample sample = testing::image_sample({2, 1}, [](int, int, int) { return 0; });
    std::ranges::copy(std::array<std::int16_t, 2>{3, 5},
                      sample.add<std::int16_t>("mask", Meaning::class_map, {1, 2}).begin());
    resize.apply(sample, seed);
    heights.insert(sample.height());
    EXPECT_NEAR(sample.width(), 2 * sample.height(), 1);
    EXPECT_NEAR(double(std::ranges::count(numbers(sample), 5)), sample.width() * sample.height() / 2.0,
                sample.height());
  }
  EXPECT_NEAR(*heights.begin(), 11, 1);
  EXPECT_NEAR(*heights.rbegin(), 39, 1);
  EXPECT_THAT(message_of([&] { testing::Harness("resize", "size = 8\nscale = [1, 2]", stream); }),
              mentions("random_crop"));
}

}  // namespace
}  // namespace flowrun::test
