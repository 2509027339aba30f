// Masks and keypoints from COCO's and YOLO's files, and through the decoder. tools/verify compares with pycocotools.
#include "tests/support/image_files.hpp"
#include "tests/support/instance_readers.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class CocoInstances : public BoxReaderTest {
 protected:
  CocoInstances() : BoxReaderTest("coco_reader") { folder.write("a.jpg", jpeg_of(8, 6)); }

  // The objects are on the lines from 2 on. They are cats, unless they give a `category_id`.
  void write(Names objects, const std::string& keypoints = R"("nose", "left_ear", "right_ear")",
             const std::string& size = R"("width": 8, "height": 6)", const std::string& file = "a.json") const {
    for (std::string& object : objects) object = R"({"image_id": 1, "category_id": 1, )" + object + "}";
    folder.write(file, formatted(R"({{"images": [{{"id": 1, "file_name": "a.jpg", {}}}], "annotations": [
{}], "categories": [{{"id": 1, "name": "cat", "keypoints": [{}]}},
{{"id": 2, "name": "dog", "keypoints": ["tail", "nose"]}}]}})",
                                 size, join(objects, ",\n"), keypoints));
  }

  std::string mirror_of(const std::string& names, const std::string& keys = "") const {
    write({R"("bbox": [1, 1, 4, 4], "keypoints": [1, 1, 2, 2, 2, 2, 3, 3, 2])"}, names);
    return about_keypoints(open("keypoints = true\nclasses = ['cat']\n" + keys), "mirror");
  }

  const std::string patch = R"("bbox": [1, 2, 3, 2], "segmentation": [[1, 2, 4, 2, 4, 4, 1, 4]])";
};

TEST_F(CocoInstances, PolygonsAndBothKindsOfRleBecomeMasks) {
  write({patch, R"("segmentation": [[0, 0, 4, 0, 4, 4, 0, 4], [2, 2, 9, 2, 9, 9, 2, 9], [1, 1]])",
         R"("segmentation": {"counts": [8, 2, 4, 2, 32], "size": [6, 8]})",
         R"("segmentation": {"size": [6, 8], "counts": "824Om0"}, "area": 7.5)",
         R"("segmentation": [5, 0, 8, 0, 8, 1, 5, 1])"});
  const Harness reader = open_in_chain(true, "masks = true");
  const OwnedSample sample = reader.read(0);
  EXPECT_THAT(masks_in(sample), ElementsAre("1 2 4 4: 6", "0 0 8 6: 36", "1 2 3 4: 4", "1 2 3 4: 3", "5 0 8 1: 3"));
  EXPECT_EQ(objects(reader)[2], "a cat 1 2 3 4");
  EXPECT_THAT(sample.read("area").values<float>(), ElementsAre(6, 36, 4, 7.5, 3));
  EXPECT_FALSE(open().read(0).find("masks"));
}

TEST_F(CocoInstances, RowsStayWithTheirBoxesWhateverIsLeftOut) {
  const std::string ears = R"(, "keypoints": [0, 0, 0, 1, 2, 1, 3, NaN, 2])";
  write({R"("bbox": [1, 1, 0, 4], "segmentation": [[0, 0, 4, 0, 4, 4]])", patch + R"(, "category_id": 2)",
         patch + R"(, "iscrowd": 1)", patch + ears, patch + ears,
         R"("bbox": [1, 2, 3, 2], "segmentation": [[1, 2, 2, 2, 2, 4, 1, 4]])",
         R"("bbox": [1, 1, 4, 4], "segmentation": [[1, 1, 5, 5]])"});
  const Harness reader =
      open_in_chain(false, "masks = true\nkeypoints = true\nclasses = ['cat']\nother_classes = 'ignore'");
  EXPECT_THAT(masks_in(reader.read(0)), ElementsAre("1 2 4 4: 6", "1 2 2 4: 2"));
  EXPECT_THAT(keypoints_in(reader.read(0)), ElementsAre("0 0 0, 1 2 1, 0 0 0", "0 0 0, 0 0 0, 0 0 0"));
  EXPECT_THAT(findings(reader), ::testing::IsSupersetOf({"box_twice:6", "keypoint_not_a_number:5", "mask_missing:8"}));
}

TEST_F(CocoInstances, AnObjectWithoutAMaskIsRefusedUnlessAKeyDecides) {
  for (const std::string none :
       {"[]", "null", R"({"counts": [8, 2], "size": [6, 8]})", R"({"counts": "8~", "size": [6, 8]})"}) {
    write({patch, R"("bbox": [4, 1, 2, 3], "segmentation": )" + none});
    EXPECT_THAT(refusal("masks = true"), mentions("a.json:3", "has no mask", "without_mask")) << none;
    EXPECT_THAT(masks_in(open("masks = true\nwithout_mask = 'skip'").read(0)), ElementsAre("1 2 4 4: 6"));
    EXPECT_EQ(masks_in(open("masks = true\nwithout_mask = 'box'").read(0)).back(), "4 1 6 4: 6");
  }
  write({R"("bbox": [4, 1, 2, 3])"});
  EXPECT_THAT(refusal("masks = true\nwithout_mask = 'skip'"), mentions("no object has masks"));
  EXPECT_THAT(refusal("keypoints = true"), mentions("no object has keypoints"));
}

TEST_F(CocoInstances, AnRleOfAnotherSizeMakesItsImageUnreadable) {
  write({R"("segmentation": {"counts": [8, 2, 38], "size": [8, 6]}, "bbox": [1, 1, 3, 3])"});
  EXPECT_THAT(message_of<Unreadable>([&] { open("masks = true").read(0); }), mentions("6 by 8", "8 by 6"));
}

TEST_F(CocoInstances, CategoriesShareTheKeypointsThatTheyBothName) {
  write({patch + R"(, "category_id": 2, "keypoints": [1, 1, 2, 5, 5, 1])"});
  EXPECT_EQ(about_keypoints(open("keypoints = true"), "names"), R"(["nose","left_ear","right_ear","tail"])");
  EXPECT_THAT(keypoints_in(open("keypoints = true").read(0)), ElementsAre("5 5 1, 0 0 0, 0 0 0, 1 1 2"));
  write({patch + R"(, "keypoints": [1, 1, 2, 5, 5, 1])"});
  EXPECT_THAT(refusal("keypoints = true"), mentions("a.json:2", "2 keypoints where 3"));
}

TEST_F(CocoInstances, SidesComeFromTheNamesOrTheKeyAndAreOtherwiseUnknown) {
  EXPECT_EQ(mirror_of(R"("Right Eye", "nose", "left_eye")"), "[2,1,0]");
  EXPECT_EQ(mirror_of(R"("paw_FL", "paw_FR", "tail")"), "[1,0,2]");
  EXPECT_EQ(mirror_of(R"("left_eye", "right_eye", "left_ear")"), "[]");
  EXPECT_EQ(mirror_of(R"("a", "b", "c")"), "[]");
  EXPECT_EQ(mirror_of(R"("a", "b", "c")", "keypoint_pairs = {}"), "[0,1,2]");
  EXPECT_EQ(mirror_of(R"("a", "b", "c")", "keypoint_pairs = { c = 'b' }"), "[0,2,1]");
  EXPECT_THAT(message_of([&] { mirror_of(R"("a", "b", "c")", "keypoint_pairs = { a = 'b', c = 'b' }"); }),
              mentions("second twin"));
  EXPECT_THAT(message_of([&] { mirror_of(R"("a", "b", "c")", "keypoint_pairs = { a = 'd' }"); }),
              mentions("\"d\"", "a, b, c"));
  EXPECT_EQ(about_keypoints(open("keypoints = true"), "sigmas"), "[]");
  EXPECT_EQ(about_keypoints(open("keypoints = true\nclasses = ['cat']\nkeypoint_sigmas = [0.5]"), "sigmas"),
            "[0.5,0.5,0.5]");
  EXPECT_THAT(refusal("keypoints = true\nkeypoint_sigmas = [0.5, 0.1]"), mentions("keypoint_sigmas", "2 values"));
}

TEST_F(CocoInstances, TheFingerprintCoversWhatIsAskedFor) {
  const auto fingerprints = [&](const std::string& more) {
    write({R"("bbox": [1, 1, 4, 4], )" + more});
    return std::array{open().stream()["fingerprint"], open("masks = true\nkeypoints = true").stream()["fingerprint"]};
  };
  const auto first = fingerprints(R"("segmentation": [[1, 1, 5, 1, 5, 5]], "keypoints": [1, 1, 2, 0, 0, 0, 0, 0, 0])");
  for (const char* other : {R"("segmentation": [[1, 1, 5, 2, 5, 5]], "keypoints": [1, 1, 2, 0, 0, 0, 0, 0, 0])",
                            R"("segmentation": [[1, 1, 5, 1, 5, 5]], "keypoints": [1, 2, 2, 0, 0, 0, 0, 0, 0])"}) {
    EXPECT_EQ(fingerprints(other)[0], first[0]);
    EXPECT_NE(fingerprints(other)[1], first[1]);
  }
}

TEST_F(CocoInstances, InitIsToldOfThemAndTakesTheFileOfKeypoints) {
  write({patch}, "", R"("width": 8, "height": 6)", "instances_all.json");
  write({patch + R"(, "keypoints": [2, 3, 2])"}, R"("nose")", R"("width": 8, "height": 6)",
        "person_keypoints_all.json");
  const Value plain = proposal_of(open(), folder.path());
  EXPECT_FALSE(plain.contains("task"));
  EXPECT_THAT(to_json(plain["notes"]), mentions("--set masks=true", "--set keypoints=true"));
  const Value asked = proposal_of(open(), folder.path(), Value::table({{"keypoints", "true"}}));
  EXPECT_EQ(asked["task"], Value("instances"));
  EXPECT_EQ(asked["image_side"], Value(7));
  EXPECT_THAT(keypoints_in(open("keypoints = true").read(0)), ElementsAre("2 3 2, 0 0 0"));
}

// The image is 64 by 48 as it is stored. Its white patch, which the object outlines, has its keypoint near a corner.
class FittedInstances : public CocoInstances {
 protected:
  OwnedSample decoded(int orientation, Size stated, double factor, const std::string& keys = "") const {
    cv::Mat image = cv::Mat::zeros(48, 64, CV_8UC3);
    image({40, 8, 16, 32}) = cv::Scalar::all(255);
    folder.write("a.jpg", with_orientation(encode(image, ".jpg"), orientation));
    write({formatted(
              R"("segmentation": [[{0}, {1}, {2}, {1}, {2}, {3}, {0}, {3}]], "keypoints": [{4}, {5}, 2, 900, 1, 2])",
              40 * factor, 8 * factor, 56 * factor, 40 * factor, 42 * factor, 10 * factor)},
          R"("in", "out")", formatted(R"("width": {}, "height": {})", stated.width, stated.height));
    OwnedSample sample = open("masks = true\nkeypoints = true\nclasses = ['cat']\n" + keys).read(0);
    Harness("decoder").apply(sample);
    cv::Mat red;
    cv::extractChannel(pixels_of(sample), red, 0);
    EXPECT_EQ(largest_difference(mask_of(sample, 0) > 0, red > 128), 0);
    return sample;
  }
};

TEST_F(FittedInstances, FollowTheirBoxesWhereThoseAreScaledTurnedOrStay) {
  EXPECT_THAT(keypoints_in(decoded(1, {128, 96}, 2)), ElementsAre("42 10 2, 0 0 0"));
  EXPECT_THAT(keypoints_in(decoded(1, {32, 24}, 0.5)), ElementsAre("42 10 2, 0 0 0"));
  EXPECT_THAT(keypoints_in(decoded(1, {32, 24}, 1)), ElementsAre("42 10 2, 0 0 0"));
  EXPECT_THAT(keypoints_in(decoded(1, {0, 0}, 1)), ElementsAre("42 10 2, 0 0 0"));
  EXPECT_THAT(keypoints_in(decoded(6, {64, 48}, 1)), ElementsAre("38 42 2, 0 0 0"));
  EXPECT_THAT(keypoints_in(decoded(6, {128, 96}, 2)), ElementsAre("38 42 2, 0 0 0"));
  EXPECT_THAT(keypoints_in(decoded(6, {48, 64}, 1, "boxes_on = 'stored'")), ElementsAre("38 42 2, 0 0 0"));
  EXPECT_THAT(message_of<Unreadable>([&] { decoded(1, {200, 48}, 1); }), mentions("another shape"));
}

TEST(FittedClassMap, IsTurnedOrScaledWithAFindingOrIsUnreadable) {
  const auto fitted = [](int orientation, Size size) {
    OwnedSample sample = encoded_sample(with_orientation(jpeg_of(8, 4), orientation));
    const auto classes = sample.add<std::int16_t>("mask", Meaning::class_map, {size.height, size.width});
    for (int pixel = 0; std::int16_t& number : classes) number = pixel++ % size.width < size.width / 2 ? 0 : 1;
    const Harness decoder("decoder");
    decoder.apply(sample);
    const Field map = sample.read("mask");
    const Value findings = decoder.findings();
    return formatted("{} top right {} {}", map.shape.text(), map.row(0).values<std::int16_t>().back(),
                     findings.size() > 0 ? findings.items()[0]["kind"].text() : "");
  };
  EXPECT_EQ(fitted(1, {8, 4}), "[4, 8] top right 1 ");
  EXPECT_EQ(fitted(6, {4, 8}), "[8, 4] top right 1 ");
  EXPECT_EQ(fitted(6, {8, 4}), "[8, 4] top right 0 mask_turned");
  EXPECT_EQ(fitted(1, {16, 8}), "[4, 8] top right 1 mask_scaled");
  EXPECT_THAT(message_of<Unreadable>([&] { fitted(1, {8, 8}); }), mentions("8 by 4", "8 by 8"));
}

class YoloInstances : public BoxReaderTest {
 protected:
  YoloInstances() : BoxReaderTest("yolo_reader") { folder.write("images/a.jpg", jpeg_of(20, 10)); }

  void write(const std::string& description, const std::string& lines) const {
    folder.write("data.yaml", "names: [cat, dog]\n" + description);
    folder.write("labels/a.txt", lines);
  }
};

TEST_F(YoloInstances, PolygonsAreRelativeToTheUprightImage) {
  write("", "0 0.1 0.2 0.5 0.2 0.5 0.6 0.1 0.6\n1 0.5 0.5 0.2 0.2\n");
  folder.write("images/b.jpg", jpeg_of(4, 3));
  EXPECT_THAT(refusal("masks = true"), mentions("a.txt:2", "without_mask"));
  const Harness reader = open("masks = true\nwithout_mask = 'box'");
  EXPECT_THAT(masks_in(reader.read(0)), ElementsAre("2 2 10 6: 32", "8 4 12 6: 8"));
  EXPECT_EQ(reader.read(1).read("masks").shape, (Shape{0, 3, 4}));
  EXPECT_THAT(to_json(proposal_of(reader, folder.path())["notes"]), mentions("--set masks=true"));
  EXPECT_EQ(proposal_of(reader, folder.path(), Value::table({{"masks", "true"}}))["task"], Value("instances"));
  folder.write("images/a.jpg", with_orientation(jpeg_of(20, 10), 6));
  EXPECT_THAT(masks_in(open("masks = true\nwithout_mask = 'skip'").read(0)), ElementsAre("1 4 5 12: 32"));
}

TEST_F(YoloInstances, KeypointsHaveTwoNumbersOrThree) {
  write("kpt_shape: [2, 3]\nflip_idx: [1, 0]\nkpt_names: {0: [a, b], 1: [a, b]}\n",
        "0 .5 .5 .5 .5 .5 .5 1 .25 .5 0\n1 .5 .5 .2 .2\n");
  EXPECT_THAT(keypoints_in(open("keypoints = true").read(0)), ElementsAre("10 5 1, 0 0 0", "0 0 0, 0 0 0"));
  EXPECT_EQ(about_keypoints(open("keypoints = true"), "mirror"), "[1,0]");
  EXPECT_EQ(about_keypoints(open("keypoints = true"), "names"), R"(["a","b"])");
  write("kpt_shape: [2, 2]\n", "0 .5 .5 .5 .5 0 0 .25 .5\n");
  EXPECT_THAT(keypoints_in(open("keypoints = true").read(0)), ElementsAre("0 0 0, 5 5 2"));
  EXPECT_EQ(about_keypoints(open("keypoints = true"), "mirror"), "[]");
  EXPECT_EQ(about_keypoints(open("keypoints = true\nkeypoint_pairs = { 0 = '1' }"), "mirror"), "[1,0]");
  write("", "0 .5 .5 .5 .5 0 0 .25 .5\n");
  EXPECT_THAT(refusal("keypoints = true"), mentions("kpt_shape", "keypoint_names"));
  EXPECT_EQ(about_keypoints(open("keypoints = true\nkeypoint_names = ['left', 'right']"), "mirror"), "[1,0]");
}

TEST_F(YoloInstances, ADescriptionThatDoesNotFitIsRefusedOnlyForKeypoints) {
  for (const auto& [description, fault] : {std::pair{"kpt_shape: [3, 2]", "a.txt:1"},
                                           {"kpt_shape: 2", "`kpt_shape`"},
                                           {"kpt_shape: [2, 2]\nflip_idx: [1, 1]", "`flip_idx`"}}) {
    write(description, "0 .5 .5 .5 .5 .3 .3 .25 .5\n");
    EXPECT_THAT(refusal("keypoints = true"), mentions(fault));
    EXPECT_THAT(findings(open()), IsEmpty());
  }
}

TEST(RealCoco, HasAllItsKeypointsWithTheirSidesAndSigmas) {
  REQUIRE_DATA("coco50");
  const Harness reader("coco_reader", formatted("root = '{}'\nkeypoints = true", real_data("coco50").string()));
  int labelled = 0;
  for (std::int64_t i = 0; i < reader.count(); ++i) {
    const OwnedSample sample = reader.read(i);
    const std::span<const float> numbers = sample.read("keypoints").values<const float>();
    for (std::size_t at = 2; at < numbers.size(); at += 3) labelled += numbers[at] > 0 ? 1 : 0;
  }
  EXPECT_EQ(labelled, 468);
  EXPECT_EQ(about_keypoints(reader, "mirror"), "[0,2,1,4,3,6,5,8,7,10,9,12,11,14,13,16,15]");
  EXPECT_THAT(about_keypoints(reader, "sigmas"), mentions("[0.026,0.025,0.025,0.035,", ",0.087,0.089,0.089]"));
}

}  // namespace
}  // namespace flowrun::test
