#include <numeric>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/tar.hpp"
#include "tests/support/packs.hpp"
#include "tests/support/process.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class WebDataset : public ::testing::Test {
 protected:
  fs::path shard(const std::vector<std::pair<std::string, std::string>>& members,
                 const std::string& name = "a.tar") const {
    std::string archive;
    for (const auto& [member, contents] : members) append_tar_member(archive, member, "", contents);
    return folder.write(name, archive + std::string(tar_end_size, '\0'));
  }

  TemporaryFolder folder;
};

TEST_F(WebDataset, ReadsWhatShardWriterWrote) {
  const Harness reader = open_pack(foreign("classes"), "split = 'train'");
  EXPECT_THAT(keys_of(reader), ElementsAre("n00/photo_0", "n01/photo_1", "n00/photo_2", "n01/photo_3"));
  EXPECT_THAT(reader.stream()["fields"].keys(), ElementsAre("encoded", "labels"));
  for (int number = 0; number < 4; ++number) {
    auto sample = reader.read(number);
    EXPECT_EQ(sample.read("labels").shape, Shape{});
    EXPECT_THAT(values_of<std::int64_t>(sample, "labels"), ElementsAre(number % 3));
    EXPECT_THAT(told_labels(reader, number), ElementsAre(number % 3));
    expect_picture(sample, number);
  }
  EXPECT_THAT(finding_kinds(reader), ElementsAre("members_unread", "members_unread"));
}

TEST_F(WebDataset, MembersTakesFieldsFromJsonAndAttributesFromText) {
  const Harness reader = open_pack(
      foreign("classes/val-000000.tar"),
      "members = { labels = 'json:label', score = 'json:score', caption = 'txt', meta = 'json', encoded = '' }");
  const auto sample = reader.read(0);
  EXPECT_THAT(values_of<std::int64_t>(sample, "labels"), ElementsAre(14));
  EXPECT_THAT(values_of<double>(sample, "score"), ElementsAre(1));
  EXPECT_EQ(sample.attributes()["caption"], Value("picture number 4"));
  EXPECT_EQ(sample.attributes()["meta"]["label"], Value(14));
  EXPECT_FALSE(sample.find("encoded"));

  EXPECT_THAT(refusal_of(foreign("classes/val-000000.tar"), "members = { labels = 'jsno:label' }"),
              mentions("members.labels", "did you mean \"json\"?"));
  EXPECT_THAT(problem_of(open_pack(foreign("classes/val-000000.tar"), "members = { labels = 'json:lable' }"), 0),
              mentions("did you mean \"label\"?"));
}

TEST_F(WebDataset, MasksAndKeypointsAreNeverLeftBehindByTheirImage) {
  const fs::path file = shard({{"a.jpg", "A"}, {"a.json", R"({"m": [[0, 1], [1, 1]], "k": [[1, 2]]})"}});
  EXPECT_EQ(open_pack(file, "members = { masks = 'json:m' }").read(0).read("masks").meaning, Meaning::mask);
  EXPECT_THAT(refusal_of(file, "members = { keypoints = 'json:k' }"), mentions("`keypoints`", "points = \"json:k\""));
  EXPECT_EQ(open_pack(file, "members = { points = 'json:k' }").read(0).read("points").meaning, Meaning::points);

  const auto plain = open_pack(file, "members = { masks = 'json:m', keypoints = 'json:k', encoded = '' }").read(0);
  for (const char* name : {"masks", "keypoints"}) EXPECT_EQ(plain.read(name).meaning, Meaning::data) << name;
}

TEST_F(WebDataset, LongKeysAndArraysComeOutOfEveryDialectOfTar) {
  std::string key;
  for (int i = 0; i < 14; ++i) key += "deep.er/";
  std::vector<std::int16_t> grid(24);
  std::iota(grid.begin(), grid.end(), 0);
  for (const std::string dialect : {"ustar", "pax", "gnu"}) {
    const Harness reader = open_pack(foreign("arrays/" + dialect + ".tar"));
    ASSERT_THAT(keys_of(reader), ElementsAre(key + "größe")) << dialect;
    const auto sample = reader.read(0);
    EXPECT_EQ(sample.read("grid").shape, (Shape{2, 3, 4}));
    EXPECT_EQ(values_of<std::int16_t>(sample, "grid"), grid);
    EXPECT_THAT(values_of<float>(sample, "boxes"), ElementsAre(2, 3, 12, 13, 4, 5, 20, 15));
    EXPECT_THAT(values_of<std::int64_t>(sample, "labels"), ElementsAre(1, 0));
    EXPECT_THAT(finding_kinds(reader), ElementsAre("box_corners_swapped", "box_without_area"));
  }
}

TEST_F(WebDataset, ReadsWhatTarMadeOfAFolder) {
  for (const char* name : {"b.JPG", "a.jpg", "._a.jpg", "__MACOSX/c.jpg", "Thumbs.db", "README"}) {
    folder.write(std::string("in/") + name, name);
  }
  folder.write("in/a.cls", "1\r\n");
  folder.write("in/b.cls", " 0 ");
  fs::create_symlink("a.jpg", folder / "in/link.jpg");
  ASSERT_EQ(Process({"/bin/sh", "-c", "tar -cf a.tar --sort=name -C in ."}, folder.path()).wait().status, 0);
  const Harness reader = open_pack(folder.path());
  EXPECT_THAT(keys_of(reader), ElementsAre("./a", "./b"));
  EXPECT_EQ(bytes_of(reader.read(1)), "b.JPG");
  EXPECT_THAT(told_labels(reader, 0), ElementsAre(1));
  EXPECT_THAT(finding_kinds(reader), ElementsAre("member_not_a_file", "member_without_suffix"));
}

TEST_F(WebDataset, MembersAreJoinedByNameAndASampleThatLacksOneIsUnreadable) {
  const Harness reader = open_pack(shard({{"a.jpg", "A"},
                                          {"b.jpg", "B"},
                                          {"c.jpg", "C"},
                                          {"b.cls", "2"},
                                          {"a.cls", "1"},
                                          {"d.cls", "0"},
                                          {"e.jpg", "E"},
                                          {"e.cls", "dog"}}));
  EXPECT_EQ(bytes_of(reader.read(0)), "A");
  EXPECT_THAT(told_labels(reader, 0), ElementsAre(1));
  EXPECT_THAT(told_labels(reader, 1), ElementsAre(2));
  EXPECT_THAT(problem_of(reader, 2), mentions("no member cls"));
  EXPECT_THAT(problem_of(reader, 3), mentions("no member jpg"));
  EXPECT_THAT(problem_of(reader, 4), mentions("cls", "\"dog\" is not a number"));
}

TEST_F(WebDataset, AKeyThatComesAgainIsAnotherSampleWithAKeyOfItsOwn) {
  const Harness reader = open_pack(shard({{"a.jpg", "1"}, {"b.jpg", "2"}, {"a.jpg", "3"}}));
  EXPECT_THAT(keys_of(reader), ElementsAre("a", "b", "a.2"));
  EXPECT_EQ(bytes_of(reader.read(2)), "3");
  EXPECT_THAT(refusal_of(shard({{"a.jpg", "1"}, {"a.JPG", "2"}})), mentions("a.tar", "a.JPG twice"));
}

TEST_F(WebDataset, ItDoesNotGuessAmongImages) {
  EXPECT_THAT(refusal_of(shard({{"a.jpg", "1"}, {"a.png", "2"}})), mentions("a.tar#a", "two images", "members"));
  const fs::path stereo = shard({{"a.left.png", "L"}, {"a.right.png", "R"}});
  EXPECT_THAT(refusal_of(stereo), mentions("left.png", "right.png", "members"));
  EXPECT_EQ(bytes_of(open_pack(stereo, "members = { encoded = 'right.png' }").read(0)), "R");
  EXPECT_THAT(refusal_of(shard({{"a.wav", "1"}})), mentions("no image"));
}

TEST_F(WebDataset, BoxesInJsonAreChecked) {
  const std::string members = "members = { boxes = 'json:boxes', labels = 'json:ids' }";
  const Harness reader =
      open_pack(shard({{"a.json", R"({"boxes": [[1, 2, 30, 40], [1, 2, 30, 40], [0, 0, 0, 0]], "ids": [3, 3, -1]})"},
                       {"b.json", R"({"boxes": [], "ids": []})"},
                       {"c.json", R"({"boxes": [[1, 2, 30, 40]], "ids": [1, 2]})"},
                       {"d.json", R"({"boxes": [[1, 2, 30, 40], [1]], "ids": [1, 2]})"},
                       {"e.json", R"({"boxes": [[1, 2, 30, 40, 1]], "ids": [1]})"},
                       {"f.json", "{"}}),
                members);
  EXPECT_THAT(values_of<float>(reader.read(0), "boxes"), ElementsAre(1, 2, 30, 40));
  EXPECT_THAT(values_of<float>(reader.read(1), "boxes"), IsEmpty());
  EXPECT_THAT(problem_of(reader, 2), mentions("2 labels for 4 coordinates"));
  EXPECT_THAT(problem_of(reader, 3), mentions("differ in length"));
  EXPECT_THAT(problem_of(reader, 4), mentions("[1, 5]"));
  EXPECT_THAT(problem_of(reader, 5), mentions("not valid JSON"));
  EXPECT_THAT(finding_kinds(reader), ElementsAre("box_twice"));

  const fs::path relative = shard({{"a.json", R"({"boxes": [[0.1, 0.2, 0.5, 1]], "ids": [0]})"}});
  EXPECT_THAT(refusal_of(relative, members), mentions("a.tar#a", "coordinates = \"relative\""));
  EXPECT_THAT(refusal_of(relative, "members = { boxes = 'json:boxes' }"), mentions("boxes, but no list"));
}

TEST_F(WebDataset, SplitsAreChosenByNameOrFolderAndNeverMixedUnasked) {
  for (const char* name : {"train-10", "train-9", "val-00001-of-00001", "test/0", "test/1"}) {
    shard({{std::string(name) + ".jpg", ""}}, std::string(name) + ".tar");
  }
  folder.write("train-9.index", "another tool's");
  folder.write("train-9.tar.gz", "unpacked already");
  folder.write("._train-9.tar", "litter");
  EXPECT_THAT(keys_of(open_pack(folder.path(), "split = 'train'")), ElementsAre("train-9", "train-10"));
  EXPECT_THAT(keys_of(open_pack(folder.path(), "split = 'val'")), ElementsAre("val-00001-of-00001"));
  EXPECT_THAT(keys_of(open_pack(folder.path(), "split = 'test'")), ElementsAre("test/0", "test/1"));
  EXPECT_EQ(open_pack(folder.path(), "split = 'all'").count(), 3);
  EXPECT_THAT(refusal_of(folder.path()), mentions("several splits", "train, val"));
  EXPECT_THAT(refusal_of(folder.path(), "split = 'trian'"), mentions("did you mean \"train\"?"));
  EXPECT_THAT(refusal_of(folder / "train-9.tar", "split = 'val'"), mentions("no split \"val\""));
  EXPECT_THAT(refusal_of(folder / "absent"), mentions("does not exist"));
}

TEST_F(WebDataset, ShardsThatItCannotUnpackAreRefusedWithTheRemedy) {
  shard({{"a.jpg", ""}}, "a-0.tar");
  folder.write("a-1.tar.xz", "");
  EXPECT_THAT(refusal_of(folder.path()), mentions("a-1.tar.xz is compressed", "unpack it first"));
  EXPECT_THAT(refusal_of(folder.write("b.tar", "\x1F\x8B\x08")), mentions("b.tar is compressed", "gunzip"));
}

TEST_F(WebDataset, ACutOrDamagedShardIsRefusedWithThePlace) {
  const std::string whole = read_file(shard({{"a.jpg", "A"}, {"b.jpg", std::string(600, 'B')}}));
  EXPECT_THAT(refusal_of(folder.write("a.tar", whole.substr(0, 1600))), mentions("a.tar", "cut short", "byte 1536"));
  EXPECT_THAT(refusal_of(folder.write("a.tar", std::string(whole).replace(1024, 1, "c"))),
              mentions("a.tar", "header at byte 1024"));
  EXPECT_THAT(refusal_of(folder.write("a.tar", "")), mentions("a.tar", "empty"));
  EXPECT_THAT(finding_kinds(open_pack(folder.write("a.tar", whole.substr(0, 1024)))), ElementsAre("shard_without_end"));
}

TEST_F(WebDataset, TheFingerprintFollowsLabelsAndNotThePlace) {
  const auto fingerprint = [&](const std::string& name, const std::string& label) {
    return open_pack(shard({{"a.jpg", "A"}, {"a.cls", label}}, name)).stream()["fingerprint"].text();
  };
  EXPECT_EQ(fingerprint("a.tar", "1"), fingerprint("moved/b.tar", "1"));
  EXPECT_NE(fingerprint("a.tar", "1"), fingerprint("a.tar", "2"));
}

TEST(ShardNumbers, AMissingShardIsRefusedOrWarnedOf) {
  const TemporaryFolder folder;
  for (const char* name :
       {"a-00000-of-00003.tar", "a-00002-of-00003.tar", "b2014.tar", "b2017.tar", "c-8.tar", "c-9.tar"}) {
    fs::copy_file(foreign("classes/val-000000.tar"), folder / name);
  }
  EXPECT_THAT(refusal_of(folder.path(), "split = 'a'"), mentions("one of 3 files", "only 2"));
  EXPECT_THAT(open_pack(folder.path(), "split = 'b'").stream()["warnings"].texts(),
              ::testing::ElementsAre(mentions("b2014.tar", "b2017.tar")));
  EXPECT_FALSE(open_pack(folder.path(), "split = 'c'").stream().contains("warnings"));
  EXPECT_GT(open_pack(folder.path(), "split = 'a-00002-of-00003'").count(), 0);
}

TEST_F(WebDataset, AMembersNameIsAKeyAndNeverAPath) {
  const std::string outside = (folder / "x").string();
  folder.write("x.jpg", "outside");
  const Harness reader = open_pack(shard({{"../x.jpg", "one"}, {outside + ".jpg", "two"}}, "in/a.tar"));
  EXPECT_THAT(keys_of(reader), ElementsAre("../x", outside));
  auto sample = reader.read(1);
  EXPECT_THAT(values_of<std::uint8_t>(sample, "encoded"), ElementsAre('t', 'w', 'o'));
  EXPECT_EQ(read_file(folder / "x.jpg"), "outside");
  EXPECT_EQ(std::distance(fs::recursive_directory_iterator(folder.path()), {}), 3);
}

TEST_F(WebDataset, BracesNameShards) {
  for (const char* name : {"train-008", "train-009", "train-010", "train-011", "val-9", "val-10"}) {
    shard({{std::string(name) + ".cls", "0"}}, std::string(name) + ".tar");
  }
  EXPECT_THAT(keys_of(open_pack(folder / "train-{008..010}.tar")), ElementsAre("train-008", "train-009", "train-010"));
  EXPECT_THAT(keys_of(open_pack(folder / "val-{9..10}.tar", "split = 'val'")), ElementsAre("val-9", "val-10"));
  EXPECT_THAT(keys_of(open_pack(folder / "{val-,train-0}1{0..0}.tar")), ElementsAre("val-10", "train-010"));
  EXPECT_THAT(refusal_of(folder / "train-{009..012}.tar"), mentions("train-012.tar, which does not exist"));
  EXPECT_THAT(refusal_of(folder / "train-{008..009}.tar", "split = 'val'"), mentions("remove `split`"));
  EXPECT_THAT(refusal_of(folder / "train-{0..999999999}.tar"), mentions("over 1,000,000 files"));
}

TEST_F(WebDataset, AHeldOutSampleStaysOnItsSideAsShardsAreAdded) {
  const auto add_shard = [&](int number) {
    std::vector<std::pair<std::string, std::string>> members(30);
    for (int i = 0; auto& member : members) member = {formatted("s{}_{}.cls", number, i++), "0"};
    shard(members, formatted("train-{}.tar", number));
  };
  const auto side = [&](const char* name) {
    return open_pack(folder.path(), formatted("holdout = 0.3\nsplit = '{}'", name));
  };
  add_shard(1);
  const Names before = keys_of(side("val"));
  add_shard(0);
  EXPECT_THAT(keys_of(side("val")), ::testing::IsSupersetOf(before));
  EXPECT_EQ(side("train").count() + side("val").count(), 60);
  EXPECT_NE(side("train").stream()["fingerprint"], side("val").stream()["fingerprint"]);

  shard({{"v.cls", "0"}}, "val-0.tar");
  EXPECT_THAT(keys_of(side("val")), ElementsAre("v"));
  EXPECT_EQ(side("train").count(), 60);
  EXPECT_THAT(refusal_of(folder.path(), "holdout = 0.3"), mentions("several splits"));
}

TEST_F(WebDataset, ClassesKeepTheirNumbersAndEqualNamesStayApart) {
  const Harness reader = open_pack(shard({{"a.cls", "3"}}), "classes = ['zebra', 'crane', 'Zebra', 'crane']");
  EXPECT_THAT(reader.stream()["classes"].texts(), ElementsAre("zebra", "crane", "Zebra", "crane"));
  EXPECT_THAT(told_labels(reader, 0), ElementsAre(3));
  EXPECT_THAT(finding_kinds(reader), ElementsAre("class_name_twice", "class_name_twice"));
}

}  // namespace
}  // namespace flowrun::test
