#include <flowrun/testing.hpp>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

class FolderReader : public ::testing::Test {
 protected:
  testing::Harness open(const std::string& parameters = "") const {
    return testing::Harness("folder_reader", formatted("root = '{}'\n{}", folder.path().string(), parameters));
  }

  static std::vector<std::string> contents(const testing::Harness& reader) {
    std::vector<std::string> lines;
    for (std::int64_t i = 0; i < reader.count(); ++i) {
      const testing::OwnedSample sample = reader.read(i);
      lines.push_back(formatted("{} {}", sample.key(), sample.read("labels").values<std::int64_t>()[0]));
    }
    return lines;
  }

  TemporaryFolder folder;
};

TEST_F(FolderReader, EachFolderIsAClassAndLitterIsNone) {
  for (const char* name :
       {"cat/10.JPG", "cat/2.png", "cat/deep/é 1.x.jpeg", "cat/._2.png", "cat/Thumbs.db", "Dog/1.jpg", "dog /2.jpg",
        "__MACOSX/cat/1.jpg", ".ipynb_checkpoints/1.jpg", "notes/a.txt", "stray.jpg"}) {
    folder.write(name, "x");
  }
  fs::create_directory_symlink("..", folder / "cat/deep/circle");
  const testing::Harness reader = open("fold_case = true");
  EXPECT_THAT(reader.stream()["classes"].texts(), ::testing::ElementsAre("cat", "Dog"));
  EXPECT_THAT(contents(reader), ::testing::ElementsAre("Dog/1.jpg 1", "cat/2.png 0", "cat/10.JPG 0",
                                                       "cat/deep/é 1.x.jpeg 0", "dog /2.jpg 1"));
  EXPECT_THAT(to_json(reader.findings()), mentions("class_spelling", "class_without_images", "stray.jpg"));
}

TEST_F(FolderReader, AHoldoutSplitsByNameAndStaysAsFilesAreAdded) {
  for (int i = 0; i < 200; ++i) folder.write(formatted("{}/{}.jpg", i % 2, i), "x");
  const std::vector<std::string> held = contents(open("split = 'val'\nholdout = 0.25"));
  const std::vector<std::string> rest = contents(open("split = 'train'\nholdout = 0.25"));
  EXPECT_NEAR(double(held.size()), 50, 20);
  EXPECT_EQ(held.size() + rest.size(), 200);
  EXPECT_EQ(std::ranges::find_first_of(held, rest), held.end());
  folder.write("0/a.jpg", "x");
  EXPECT_THAT(contents(open("split = 'val'\nholdout = 0.25")), ::testing::IsSupersetOf(held));
}

TEST_F(FolderReader, AClassCalledTrainIsNoSplit) {
  for (int i = 0; i < 20; ++i) folder.write(formatted("{}/{}.jpg", i % 2 == 0 ? "bus" : "train", i), "x");
  EXPECT_THAT(open("split = 'train'\nholdout = 0.2").stream()["classes"].texts(),
              ::testing::ElementsAre("bus", "train"));
}

TEST_F(FolderReader, WhatIsMissingIsRefusedWithARemedy) {
  EXPECT_THAT(message_of([&] { open(); }), mentions("no images in folders"));
  folder.write("train/cat/1.jpg", "x");
  EXPECT_THAT(message_of([&] { open(); }), mentions("set `split`", "train"));
  EXPECT_THAT(message_of([&] { open("split = 'val'"); }), mentions("no split \"val\"", "holdout"));
  EXPECT_THAT(message_of([&] { open("split = 'train'\nclasses = ['cats']"); }), mentions("did you mean \"cats\""));
  for (const char* name : {"test/images/cat/1.jpg", "test/images/dog/1.jpg"}) folder.write(name, "x");
  EXPECT_THAT(message_of([&] { open("split = 'test'"); }), mentions("test/images", "the only class"));
  folder.write("Validation/cat/1.jpg", "x");
  EXPECT_EQ(open("split = 'val'").count(), 1);
}

TEST_F(FolderReader, FoldersThatDifferInCaseAreClassesOfTheirOwn) {
  for (const char* name : {"A/1.png", "B/1.png", "a/1.png", "b/1.png", "b /2.png"}) folder.write(name, "x");
  const testing::Harness reader = open();
  EXPECT_THAT(reader.stream()["classes"].texts(), ::testing::ElementsAre("A", "a", "B", "b"));
  EXPECT_THAT(contents(reader),
              ::testing::ElementsAre("A/1.png 0", "B/1.png 2", "a/1.png 1", "b/1.png 3", "b /2.png 3"));
  EXPECT_THAT(to_json(reader.findings()), mentions("class_name_twice", "fold_case"));
}

TEST_F(FolderReader, ASplitThatWasUnpackedIntoAFolderOfItsNameIsNoClass) {
  for (const char* name : {"seg_train/seg_train/sea/1.jpg", "seg_train/seg_train/street/1.jpg"}) {
    folder.write(name, "x");
  }
  for (const char* split : {"split = 'train'", "split = 'seg_train'"}) {
    EXPECT_THAT(contents(open(split)), ::testing::ElementsAre("sea/1.jpg 0", "street/1.jpg 1"));
  }
}

TEST_F(FolderReader, ImagesAndTheirMasksAreNoClassesButFacesWithMasksAre) {
  for (const char* name : {"train/image/1.png", "train/label/1.png", "val/scans/1.jpg", "val/gt/1_mask.png",
                           "test/mask/1.png", "test/face/1.png"}) {
    folder.write(name, "x");
  }
  for (const char* split : {"split = 'train'", "split = 'val'"}) {
    EXPECT_THAT(message_of([&] { open(split); }), mentions("mask_reader", "allow_masks"));
  }
  EXPECT_EQ(open("split = 'train'\nallow_masks = true").count(), 2);
  EXPECT_EQ(open("split = 'test'").count(), 2);
}

}  // namespace
}  // namespace flowrun::test
