#include "tests/support/instance_readers.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// Grey, 3 by 2. Its upper row and its last column are 1, and the rest is 0.
const std::string corner_png =
    "iVBORw0KGgoAAAANSUhEUgAAAAMAAAACCAAAAAC4HznGAAAAEElEQVR4nGNgZGRkYGBgBAAAGwAF+PgxvQAAAABJRU5ErkJggg==";

std::string labelme_shape(const std::string& label, const std::string& type, const std::string& points,
                          const std::string& group = "null", const std::string& mask = "null") {
  return formatted(
      R"({{"label": "{}", "points": [{}], "group_id": {}, "shape_type": "{}", "flags": {{}}, "mask": {}}})", label,
      points, group, type, mask);
}

// The shapes are on the lines from 2 on.
std::string labelme_file(const Names& shapes, const std::string& path = "a.jpg", const std::string& data = "null") {
  return formatted(R"({{"version": "5.4.1", "flags": {{}}, "shapes": [
{}], "imagePath": "{}", "imageData": {}}})",
                   join(shapes, ",\n"), path, data);
}

class LabelmeReader : public BoxReaderTest {
 protected:
  LabelmeReader() : BoxReaderTest("labelme_reader") { folder.write("a.jpg", jpeg_of(100, 80)); }

  void write(const Names& shapes) const { folder.write("a.json", labelme_file(shapes)); }

  const std::string cat = labelme_shape("cat", "rectangle", "[30, 40], [10, 20.5]");
};

TEST_F(LabelmeReader, EachShapeOrGroupIsABoxAndAMask) {
  write({labelme_shape("dog", "polygon", "[0, 0], [4, 0], [4, 2], [0, 2]", "1"),
         labelme_shape("ball", "circle", "[50, 40], [50, 43]"),
         labelme_shape("dog", "polygon", "[10, 10], [12, 10], [12, 12], [10, 12]", "1"),
         labelme_shape("bone", "mask", "[20, 30], [22, 31]", "1", '"' + corner_png + '"'),
         labelme_shape("lead", "line", "[0, 0], [9, 9]"),
         labelme_shape("__ignore__", "polygon", "[0, 0], [9, 9], [0, 9]"), cat});
  EXPECT_THAT(objects(open()),
              ElementsAre("a dog 0 0 12 12", "a ball 47 37 53 43", "a bone 20 30 23 32", "a cat 10 20.5 30 40"));
  EXPECT_THAT(findings(open()), ElementsAre("shape_unread:6", "shape_unread:7"));
  EXPECT_THAT(refusal("masks = true"), mentions("a.json:8", "without_mask"));
  const OwnedSample sample = open("masks = true\nwithout_mask = 'skip'").read(0);
  EXPECT_THAT(masks_in(sample), ElementsAre("0 0 12 12: 12", ::testing::StartsWith("47 37 53 43"), "20 30 23 32: 4"));
  EXPECT_EQ(mask_of(sample, 2).at<std::uint8_t>(31, 22), 1);
}

TEST_F(LabelmeReader, PointsGoByTheirGroupOrElseByTheOnlyBoxAroundThem) {
  const std::string dog = labelme_shape("dog", "rectangle", "[20, 30], [60, 60]", "7");
  write({labelme_shape("right eye", "point", "[12, 22]", "7"), cat, dog, labelme_shape("left eye", "point", "[11, 21]"),
         labelme_shape("left eye", "point", "[90, 70]")});
  const Harness reader = open("keypoints = true");
  EXPECT_THAT(keypoints_in(reader.read(0)), ElementsAre("11 21 2, 0 0 0", "0 0 0, 12 22 2"));
  EXPECT_EQ(about_keypoints(reader, "mirror"), "[1,0]");
  EXPECT_THAT(findings(reader), ElementsAre("keypoint_without_object:6"));
  EXPECT_THAT(findings(open()), IsEmpty());
  EXPECT_THAT(refusal("keypoints = true\nkeypoint_names = ['left eye']"), mentions("a.json:2", "right eye"));
  write({cat, dog, labelme_shape("nose", "point", "[25, 35]")});
  EXPECT_THAT(refusal("keypoints = true"), mentions("a.json:4", "cat", "dog", "group_id"));
  write({cat, labelme_shape("nose", "point", "[25, 35]"), labelme_shape("nose", "point", "[26, 35]")});
  EXPECT_THAT(refusal("keypoints = true"), mentions("a.json:4", "two points"));
}

TEST_F(LabelmeReader, AllSplitsHaveTheSameKeypoints) {
  for (const std::string name : {"train", "val"}) {
    folder.write("images/" + name + "/0.jpg", jpeg_of(100, 80));
    folder.write("annotations/" + name + "/0.json", labelme_file({cat, labelme_shape(name, "point", "[15, 25]")}));
  }
  const Harness reader = open("split = 'val'\nkeypoints = true");
  EXPECT_THAT(reader.read(0).file(), mentions("images/val/0.jpg"));
  EXPECT_THAT(keypoints_in(reader.read(0)), ElementsAre("0 0 0, 15 25 2"));
  const Value proposal = proposal_of(reader, folder.path());
  EXPECT_EQ(proposal["val"]["split"], Value("val"));
  EXPECT_THAT(to_json(proposal["notes"]), mentions("--set keypoints=true"));
}

TEST_F(LabelmeReader, TheImageIsFoundByNameByItsPathOrInTheFile) {
  folder.write("a.json", labelme_file({cat}, R"(C:\\Users\\ann\\other.jpg)"));
  folder.write("shots/b.jpg", "b");
  folder.write("b.json", labelme_file({cat}, R"(shots\\b.jpg)"));
  folder.write("c.json", labelme_file({}, "c.png", '"' + corner_png + '"'));
  folder.write("d.json", labelme_file({cat}, "a.jpg"));
  folder.write("e.jpg", "e");
  folder.write("settings.json", "{}");
  const Harness reader = open();
  EXPECT_THAT(keys(reader), ElementsAre("a", "b", "c"));
  EXPECT_THAT(findings(reader), ElementsAre("file_unread:0", "image_without_label:0", "label_without_image:0"));
  OwnedSample embedded = reader.read(2);
  Harness("decoder").apply(embedded);
  EXPECT_EQ(embedded.size(), (Size{3, 2}));
  folder.write("a.png", "a");
  EXPECT_THAT(refusal(), mentions("a.jpg", "a.png", "imagePath"));
  folder.write("a.json", labelme_file({cat}, R"(D:\\a.png)"));
  EXPECT_THAT(open().read(0).file(), mentions("a.png"));
}

TEST_F(LabelmeReader, OtherSavingsReadTheSameAndADamagedFileIsUnreadable) {
  for (const std::string& saving : other_savings(labelme_file({cat}) + "\n")) {
    folder.write("a.json", saving);
    EXPECT_THAT(objects(open()), ElementsAre("a cat 10 20.5 30 40"));
  }
  folder.write("a.json", labelme_file({cat}).substr(0, 90));
  EXPECT_THAT(message_of<Unreadable>([&] { open().read(0); }), mentions("line 2", "not valid JSON"));
  folder.write("a.json", labelme_file({cat}, "a.png", R"("no base64!")"));
  EXPECT_THAT(message_of<Unreadable>([&] { open().read(0); }), mentions("imageData", "base64"));
}

}  // namespace
}  // namespace flowrun::test
