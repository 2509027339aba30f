#include <set>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/npy.hpp"
#include "tests/support/data_sets.hpp"
#include "tests/support/hub.hpp"

namespace flowrun::test {
namespace {

class Init : public DataSetTest {
 protected:
  void SetUp() override {
    REQUIRE_STAGE("trainer");
    ::setenv("HF_HUB_OFFLINE", "1", 1);
    ::setenv("HF_HOME", (folder / "hub").c_str(), 1);
  }

  Value init(const std::string& data, const Arguments& flags = {}) const {
    fs::remove(folder / "g.toml");
    return flowrun(Arguments{"init", data, "--out", "g.toml", "--json", "--no-timing"} + flags).json();
  }

  // "format task train val"
  static std::string outline(const Value& result) {
    return formatted("{} {} {} {}", result["format"].text(), result["task"].text(),
                     result["samples"]["train"].integer(), result["samples"]["val"].integer());
  }

  // Two photos to train on and one to validate on, each with a square of that side.
  void add_squares(int photo, int side) const {
    const std::string end = std::to_string(side);
    for (std::uint64_t seed = 0; const std::string name : {"d/train/a", "d/train/b", "d/val/c"}) {
      folder.write(name + ".xml", voc_file(voc_object("dog", {"1", "1", end, end})));
      folder.write(name + ".jpg", jpeg_of(photo, photo, ++seed));
    }
  }

  void use_hub(const LoopbackPort& hub) const {
    ::unsetenv("HF_HUB_OFFLINE");
    ::unsetenv("HF_HUB_CACHE");
    ::setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
    ::setenv("HF_ENDPOINT", hub.endpoint.c_str(), 1);
    ::setenv("no_proxy", "127.0.0.1", 1);
  }

  std::string refusal(const Arguments& arguments) const {
    const Outcome outcome = flowrun(Arguments{"init"} + arguments);
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  }

  void expect_to_train(const Arguments& more = {}) const {
    const Value summary = flowrun(Arguments{"g.toml", "--set", "run.steps=2", "--json"} + more).json();
    EXPECT_EQ(summary["status"].text(), "done");
    EXPECT_TRUE(std::isfinite(summary["metrics"]["val"]["loss"].real()));
  }

  void expect_real(const std::string& name, const std::string& expected, const Arguments& more) const {
    const auto listing = [&] {
      std::map<fs::path, fs::file_time_type> files;
      for (const fs::directory_entry& entry : fs::recursive_directory_iterator(real_data(name))) {
        files[entry] = entry.last_write_time();
      }
      return files;
    };
    const auto before = listing();
    EXPECT_THAT(outline(init(real_data(name))), ::testing::MatchesRegex(expected));
    expect_to_train(more);
    EXPECT_EQ(listing(), before);
  }
};

TEST_F(Init, WithoutListsItWritesAStableSplitByKey) {
  for (int i = 0; i < 30; ++i) add(std::to_string(i));
  const auto keys_of = [&](const std::string& chain) {
    const Harness reader("voc_reader",
                         formatted("root = '{}'\nsplit = '{}'\nholdout = 0.2", (folder / "d").string(), chain));
    std::set<std::string> keys;
    for (std::int64_t i = 0; i < reader.count(); ++i) keys.insert(reader.read(i).key());
    return keys;
  };
  const std::set<std::string> held = keys_of("val");
  EXPECT_EQ(outline(init("d")), formatted("voc detector {} {}", 30 - held.size(), held.size()));
  EXPECT_THAT(read("g.toml"),
              mentions("# A detector for Pascal VOC", "vars.data = \"./d\"", "split = \"val\", holdout = 0.2"));
  EXPECT_THAT(findings_in(flowrun({"check", "g.toml", "--json"}).json()), ::testing::IsEmpty());
  for (int i = 30; i < 40; ++i) add(std::to_string(i));
  EXPECT_THAT(keys_of("val"), ::testing::IsSupersetOf(held));
}

TEST_F(Init, FindsOtherTagsTwoLevelsDownAndTrainsOnAClassThatOneSplitLacks) {
  const std::string plane =
      "<object><bndbox2D><xmin>2</xmin><ymin>3</ymin><xmax>28</xmax><ymax>29</ymax></bndbox2D></object>";
  for (const char* name : {"kit/it's ${a}/train/a", "kit/it's ${a}/valid/b"}) add(name, plane);
  EXPECT_EQ(to_json(init("d")["classes"]), R"(["object"])");
  expect_to_train(sets({"size=64"}));
  fs::remove_all(folder / "d");
  add("train/a", "");
  add("train/c");
  add("val/b", voc_object("eel"));
  EXPECT_EQ(to_json(init("d")["classes"]), R"(["dog","eel"])");
  expect_to_train(Arguments{"--out", "r"} + sets({"size=64", "train.batcher.size=1"}));
  for (const Value& line : metrics("r")) EXPECT_TRUE(line["loss"].is_number());  // one batch is a background alone
}

TEST_F(Init, RecognisesArraysAndPassesOnTheReadersKeys) {
  std::string table = "name,height,weight\n";
  for (int i = 0; i < 30; ++i) {
    std::vector<float> values(64, float(i));
    folder.write(formatted("d/{}.npy", i), to_npy({values.data(), DType::of<float>(), {8, 8}}));
    table += formatted("{}.npy,{},1\n", i, 2 * i);
  }
  folder.write("d/measured.csv", table);
  EXPECT_THAT(refusal({"d"}), mentions("`labels`", "--set KEY=VALUE"));
  EXPECT_THAT(outline(init("d", {"--set", "labels=measured.csv", "--set", "target_columns=['height']"})),
              ::testing::StartsWith("mat regressor"));
  expect_to_train();
}

TEST_F(Init, RecognisesPacksWebDatasetAndRecordIo) {
  const fs::path foreign = project_folder() / "tests/fixtures/foreign";
  EXPECT_THAT(outline(init(foreign / "classes")), ::testing::StartsWith("pack classifier"));
  fs::create_directory(folder / "records");
  fs::copy(foreign / "recordio/classes.rec", folder / "records");
  EXPECT_THAT(outline(init("records", {"--holdout", "0.5"})), ::testing::StartsWith("pack classifier"));
  expect_to_train(sets({"size=32"}));
  for (const char* name : {"train/a", "train/b", "val/c"}) add(name);
  init("d");
  flowrun({"pack", "g.toml", "--out", "packed", "--json"}).json();
  EXPECT_EQ(outline(init("packed")), "pack detector 2 1");
  expect_to_train(sets({"size=64"}));
}

TEST_F(Init, TextWithoutASplitIsHeldOutByItsLines) {
  std::string text;
  for (int i = 0; i < 100; ++i) text += formatted("word {} .\n", i % 50);
  for (const char* name : {"d/news.en", "d/news.fr", "d/news.de"}) folder.write(name, text);
  EXPECT_THAT(refusal({"d"}), mentions("de, en, fr", "--languages"));
  const Value result = init("d", {"--languages", "en,fr"});
  EXPECT_EQ(result["samples"]["train"].integer() + result["samples"]["val"].integer(), 100);
  EXPECT_EQ(result["samples"]["val"].integer() % 2, 0);
  EXPECT_THAT(read("g.toml"), mentions("source = \"${data}/news.en\", target = \"${data}/news.fr\"", "\"words\""));
  init("d", {"--languages", "en,fr", "--model", "lstm"});
  EXPECT_THAT(read("g.toml"), mentions("source = \"${data}/news.en\"", "type = \"lstm\""));
}

TEST_F(Init, WhereItCannotTellItSaysWhatItSawAndWhichFlagDecides) {
  folder.write("photos/a.jpg", "");
  folder.write("photos/notes/a.doc", "");
  EXPECT_THAT(refusal({"photos"}), mentions("1 .jpg file", "the folder notes", "voc"));
  for (const char* name : {"one/train2014/a", "one/train2017/b", "one/val/c"}) add(name);
  EXPECT_THAT(refusal({"d/one"}), mentions("train2014, train2017", "--train"));
  EXPECT_EQ(outline(init("d/one", {"--train", "train2017"})), "voc detector 1 1");
  EXPECT_THAT(refusal({"d/one", "--train", "train2017", "--holdout", "0.1"}),
              mentions("--holdout would have no effect"));
  EXPECT_THAT(refusal({"d/one", "--format", "cocco"}), mentions("did you mean \"coco\""));
  add("two/a");
  EXPECT_THAT(refusal({"d"}), mentions("d/one", "d/two", "name one of these folders"));
  EXPECT_THAT(refusal({"d/two", "--out", "g.toml"}), mentions("g.toml is there already"));
  EXPECT_THAT(refusal({"."}), mentions("--out"));
}

TEST_F(Init, ADetectorStartsFromTheHubsWeightsAndKeepsTheirFirstLayers) {
  const Arguments quick = sets({"weights=", "size=32", "run.steps=1", "val.folder_reader.enabled=false"});
  flowrun(Arguments{"builtin:finetune", "--out", "published", "--json"} + quick).json();
  const std::string weights = read("published/checkpoints/last/model.safetensors");
  const MockHub hub([&](const std::string& request) -> std::string {
    if (!request.starts_with("GET /timm/resnet18.a1_in1k/resolve/main/model.safetensors ")) {
      return "404 Not Found\r\n\r\n";
    }
    return "200 OK\r\nX-Repo-Commit: c0ffee\r\n\r\n" + weights;
  });
  use_hub(hub);
  add_squares(64, 40);
  EXPECT_EQ(init("d")["model"].text(), "resnet18");
  const Outcome run = flowrun(Arguments{"g.toml", "--json"} + sets({"size=64", "run.steps=1"}));
  EXPECT_EQ(run.json()["pretrained"]["source"].text(), "hf:timm/resnet18.a1_in1k");
  EXPECT_THAT(run.err, mentions("15 of", "are frozen"));
}

TEST_F(Init, OfflineTheDefaultDetectorGivesWayAndANamedOneIsRefused) {
  add_squares(64, 40);
  const Value result = init("d");
  EXPECT_EQ(result["model"].text(), "small");
  EXPECT_THAT(to_json(result["notes"]), mentions("random weights", "HF_HUB_OFFLINE is set", "run init again"));
  EXPECT_THAT(refusal({"d", "--model", "resnet18"}), mentions("hf:timm/resnet18.a1_in1k", "--model small"));
}

TEST_F(Init, AHubThatFailsForNowLeavesNoWeakerGraph) {
  const MockHub hub([](const std::string& /*request*/) { return "503 Busy\r\nRetry-After: 9000\r\n\r\n"; });
  use_hub(hub);
  add_squares(64, 40);
  const Outcome outcome = flowrun({"init", "d", "--out", "g.toml"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, mentions("cannot fetch", "--model small"));
  EXPECT_FALSE(fs::exists(folder / "g.toml"));
  EXPECT_EQ(init("d", {"--model", "small"})["model"].text(), "small");
}

TEST_F(Init, SmallBoxesGetLargerImagesAndSmallerPriors) {
  const auto graph_for = [&](int photo, int side) {
    add_squares(photo, side);
    init("d", {"--model", "small"});
    return read("g.toml");
  };
  const std::string for_large_boxes = graph_for(600, 300);
  EXPECT_THAT(for_large_boxes, mentions("vars.size = 256"));
  EXPECT_THAT(for_large_boxes, ::testing::Not(mentions("priors")));
  // 24 pixels for a fifteenth of the side need 360, which is rounded up.
  EXPECT_THAT(graph_for(600, 40), mentions("vars.size = 384", "smallest = 0.053"));
  EXPECT_THAT(graph_for(288, 16), mentions("vars.size = 288"));
}

TEST_F(Init, AModelThatDoesNotFitTheTaskIsRefusedWithThoseThatDo) {
  add_squares(64, 40);
  for (const char* model : {"lstm", "timm:convnext_tiny", "resnet"}) {
    EXPECT_THAT(refusal({"d", "--model", model}), mentions("needs a detector", "resnet50, vgg16", "torchvision:NAME"));
  }
  EXPECT_THAT(refusal({"d", "--model", "net.py:build"}), mentions("there is no file net.py"));
  EXPECT_FALSE(fs::exists(folder / "d.toml"));
}

TEST_F(Init, ItSaysHowLongTheRunWillTakeUnlessToldNotTo) {
  add_squares(64, 40);
  const Outcome outcome = flowrun({"init", "d", "--model", "small", "--threads", "1"});
  EXPECT_THAT(outcome.out, ::testing::ContainsRegex("its 600 steps will take about [1-9][0-9]* .* on 1 CPU thread,"));
  EXPECT_THAT(read("d.toml"), ::testing::Not(mentions("threads")));
  EXPECT_TRUE(init("d", {"--model", "small"})["seconds"].is_null());
}

TEST_F(Init, RealBloodCellsTrainAsTheyLie) {
  REQUIRE_DATA("bccd");
  expect_real("bccd", "voc detector 292 72", sets({"size=64"}));
}

TEST_F(Init, RealPhotosInThreeFormatsTrainAsTheyLie) {
  REQUIRE_DATA("voc100");
  expect_real("voc100", "voc detector [78]. [12].", sets({"size=64"}));
  const Value voc = init(real_data("voc100"));
  EXPECT_THAT(to_json(voc["notes"]), mentions("--format coco", "--format yolo"));
  for (const char* format : {"coco", "yolo"}) {
    for (const Value& other : {init(real_data("voc100") / format), init(real_data("voc100"), {"--format", format})}) {
      EXPECT_EQ(other["format"].text(), format);
      EXPECT_EQ(other["samples"], voc["samples"]);
      EXPECT_THAT(other["classes"].texts(), ::testing::UnorderedElementsAreArray(voc["classes"].texts()));
    }
  }
}

TEST_F(Init, RealFlowersTrainAsTheyLieAndWithoutTheHubItSaysSo) {
  REQUIRE_DATA("flowers");
  expect_real("flowers", "folder classifier 250 150", sets({"size=32"}));
  EXPECT_THAT(to_json(init(real_data("flowers"))["notes"]), mentions("random weights"));
}

TEST_F(Init, RealSentencesTrainAsTheyLie) {
  REQUIRE_DATA("multi30k");
  expect_real(
      "multi30k", "text translator 29000 1014",
      sets({"train.trainer.model.width=16", "train.trainer.model.layers=1", "train.trainer.model.feedforward=16"}));
}

TEST_F(Init, OneClassTableIsStoredAndItsNamesStayText) {
  add("train/a", voc_object("=1+1,\"x\""));
  add("val/b", voc_object("red\x1b[31m"));
  EXPECT_THAT(flowrun({"init", "d", "--out", "g.toml"}).out, mentions("red\\x1b[31m"));
  expect_to_train(Arguments{"--out", "r"} + sets({"size=64", "train.csv={stage='csv', after='all_reduce'}"}));
  EXPECT_THAT(from_json(read("r/checkpoints/last/state.json"))["attributes"]["stream"]["classes"].texts(),
              ::testing::ElementsAre("=1+1,\"x\"", "red\x1b[31m"));
  EXPECT_THAT(read("r/metrics.csv"), mentions("val.ap50.red\\x1b[31m"));
  flowrun({"g.toml", "--out", "s", "--json", "--set", "val.voc_reader.split=train", "--set", "size=64", "--set",
           "run.steps=1", "--set", "train.csv={stage='csv', after='all_reduce'}"})
      .json();
  EXPECT_THAT(read("s/metrics.csv"), mentions(R"(,"val.ap50.=1+1,""x""")"));
}

TEST_F(Init, AChainWithoutAnyBoxIsRefusedWithTheCause) {
  add("train/a");
  add("val/b", voc_object("dog", {"5", "5", "5", "5"}));
  EXPECT_THAT(refusal({"d"}), mentions("no sample of val has a labelled box", "b.xml:2", "has no area"));
}

TEST_F(Init, ItSaysWhichSplitsAndFoldersItPassesOver) {
  for (const std::string name : {"train", "valid", "test"}) {
    folder.write("d/set/" + name + "/images/a.jpg", jpeg_of(64, 48, name.size()));
    folder.write("d/set/" + name + "/labels/a.txt", "0 0.5 0.5 0.4 0.4\n");
  }
  folder.write("d/set/data.yaml", "train: ../train/images\nval: ../val/images\ntest: ../test/images\nnames: [a]\n");
  folder.write("d/more/notes.txt", "");
  EXPECT_THAT(to_json(init("d")["notes"]),
              mentions("../val/images, which is not there", "validates on valid", "leaves out more"));
}

TEST_F(Init, ATrainvalThatLiesInTheTestSplitGivesWayToTrainAndVal) {
  for (const char* name : {"a", "b", "c", "d"}) add(name);
  for (const auto& [name, list] : std::map<std::string, std::string>{
           {"train", "a\nb\n"}, {"val", "c\n"}, {"trainval", "c\n"}, {"test", "c\nd\n"}}) {
    folder.write("d/ImageSets/Main/" + name + ".txt", list);
  }
  const Value result = init("d");
  EXPECT_EQ(outline(result), "voc detector 2 1");
  EXPECT_THAT(to_json(result["notes"]), mentions("trainval and test, which share samples"));
}

TEST_F(Init, ItTakesACompleteFormatBeforeABrokenOneAndSaysWhyItHoldsOut) {
  for (int i = 0; i < 10; ++i) {
    folder.write(formatted("d/images/train/{}.jpg", i), jpeg_of(64, 48));
    folder.write(formatted("d/labels/train/{}.txt", i), "0 0.5 0.5 0.4 0.4\n");
  }
  folder.write("d/data.yaml", "train: images/train\nval: images/train\nnames: [a]\n");
  folder.write("d/Annotations/0.xml", voc_file(voc_object("dog")));
  const Value result = init("d");
  EXPECT_EQ(result["format"].text(), "yolo");
  EXPECT_EQ(result["samples"]["train"].integer() + result["samples"]["val"].integer(), 10);
  EXPECT_THAT(to_json(result["notes"]), mentions("`val` names the training images", "passes over the Pascal VOC"));
}

TEST_F(Init, ImagesWithMasksAreNeverAClassifierAndTheGraphSaysWhatTheLevelsAre) {
  const auto add = [&](const std::string& split, int level) {
    cv::Mat1b mask(16, 16, std::uint8_t{0});
    mask.row(0) = 255;
    mask.row(1) = std::uint8_t(level);
    folder.write("d/" + split + "/image/" + split + ".jpg", jpeg_of(16, 16, split.size()));
    fs::create_directories(folder / "d" / split / "label");
    cv::imwrite((folder / "d" / split / "label" / (split + ".png")).string(), mask);
  };
  add("train", 128);
  add("val", 0);
  EXPECT_EQ(outline(init("d")), "mask segmenter 1 1");
  EXPECT_THAT(read_file(folder / "g.toml"), mentions("levels = [0, 128, 255]", "ignore = []"));
  EXPECT_THAT(refusal({"d", "--format", "folder"}), mentions("train/label", "allow_masks"));
  add("train", 1);
  EXPECT_THAT(refusal({"d"}), mentions("ignore = [255]"));
  EXPECT_THAT(init("d", {"--set", "ignore=[255]"})["classes"].texts(), ::testing::ElementsAre("0", "1"));
}

TEST_F(Init, ItDoesNotGuessWhatYoloNumbersInPixelsMean) {
  for (const std::string name : {"train", "val"}) {
    folder.write("d/images/" + name + "/a.jpg", jpeg_of(64, 48, name.size()));
    folder.write("d/labels/" + name + "/a.txt", "0 20 20 10 10\n");
  }
  EXPECT_THAT(refusal({"d"}), mentions("coordinates = \"pixels\"", "a centre and a size"));
  EXPECT_EQ(outline(init("d", {"--set", "coordinates=pixels"})), "yolo detector 1 1");
}

}  // namespace
}  // namespace flowrun::test
