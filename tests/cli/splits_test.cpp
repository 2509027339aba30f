// What `init` and a run make of splits that share samples, and of the classes of several readers.
#include "formats/formatted.hpp"
#include "formats/npy.hpp"
#include "formats/safetensors.hpp"
#include "tests/support/data_sets.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Not;

class Splits : public DataSetTest {
 protected:
  Outcome dump(const Arguments& more) const {
    fs::remove_all(folder / "b");
    return flowrun(Arguments{"dump", "g.toml", "--out", "b", "--json"} + more);
  }

  // "class ..." of the first batch's samples.
  Names dumped_classes(const Arguments& more) const {
    dump(more).json();
    const SafetensorsFile file(folder / "b/batch-000000.safetensors");
    const Names classes = from_json(file.metadata()["classes"].text()).texts();
    const auto entry = std::ranges::find(file.entries(), "labels", &SafetensorsFile::Entry::name);
    std::vector<std::int64_t> labels(entry->shape.elements());
    file.read(*entry, {labels.data(), DType::of<std::int64_t>(), entry->shape});
    Names result;
    for (const std::int64_t label : labels) result.push_back(formatted("{} {}", label, classes.at(label)));
    return result;
  }

  void write_graph(const std::string& train, const std::string& val) const {
    const char* rest = "{stage='decoder'}, {stage='resize', size=8}, {stage='batcher', size=8}";
    folder.write("g.toml", formatted("train = [{0}, {2}]\nval = [{1}, {2}]\n", train, val, rest));
  }
};

TEST_F(Splits, ARunWarnsBeforeItsFirstStepOfSamplesThatBothSplitsHave) {
  REQUIRE_STAGE("trainer");
  for (const char* name : {"a", "b", "c"}) add(name);
  folder.write("d/trainval.txt", "a\nb\n");
  folder.write("d/test.txt", "c\nb\n");
  const Outcome run = flowrun(Arguments{"builtin:ssd_voc"} + sets({"data=d", "size=64", "run.steps=1"}));
  const std::size_t warning = run.err.find("1 of the 2 samples of val.voc_reader are also in training");
  EXPECT_LT(warning, run.err.find("training in")) << run.err;
  EXPECT_THAT(run.err, mentions("such as b\n"));
}

TEST_F(Splits, AValidationFolderInsideTheTrainingFolderIsFoundWhateverItsKeys) {
  for (const std::string name : {"a", "val/b"}) {
    folder.write("d/images/" + name + ".jpg", jpeg_of(16, 16));
    folder.write("d/labels/" + name + ".txt", "0 0.5 0.5 0.5 0.5");
  }
  folder.write("d/data.yaml", "train: images\nval: images/val\nnames: [a]");
  write_graph("{stage='yolo_reader', root='d', split='train'}", "{stage='yolo_reader', root='d', split='val'}");
  EXPECT_THAT(dump({"--chain", "val"}).err, mentions("1 of the 1 sample", "also in training"));
}

TEST_F(Splits, OtherFilesWithTheSameKeysAreToldApartFromALeak) {
  for (const char* name : {"train/a", "val/a"}) add(name);
  write_data_graph();
  EXPECT_THAT(dump({"--chain", "val"}).err, mentions("share their keys with other files"));
  fs::remove_all(folder / "d/val");
  add("val/b");
  EXPECT_THAT(dump({"--chain", "val"}).err, Not(mentions("warning")));
}

TEST_F(Splits, ArraysWithOneNameAreSuspectOnlyWithTheSameTargets) {
  const auto add_array = [&](const std::string& split, float level, int target) {
    std::vector<float> values(4, level);
    folder.write("d/" + split + "/s1.npy", to_npy({values.data(), DType::of<float>(), {2, 2}}));
    folder.write("d/" + split + "/labels.csv", formatted("name,y\ns1,{}\n", target));
  };
  folder.write("g.toml", R"(train = [{stage='mat_reader', root='d', split='train'}, {stage='batcher', size=1}]
val = [{stage='mat_reader', root='d', split='val'}, {stage='batcher', size=1}])");
  add_array("train", 1, 5);
  add_array("val", 2, 6);
  const Outcome apart = flowrun({"check", "g.toml", "--json"});
  EXPECT_EQ(apart.status, 0) << apart.err;
  EXPECT_THAT(apart.err, Not(mentions("share their keys")));
  EXPECT_THAT(apart.out, Not(mentions("_in_training")));
  add_array("val", 1, 5);
  const Outcome copied = flowrun({"check", "g.toml", "--json"});
  EXPECT_THAT(copied.err, mentions("share their keys"));
  EXPECT_THAT(copied.out, mentions("same_contents_in_training"));
}

TEST_F(Splits, EqualNamesStayApartInBothChains) {
  for (const std::string split : {"train", "val"}) {
    folder.write("d/images/" + split + "/a.jpg", jpeg_of(16, 16));
    folder.write("d/labels/" + split + "/a.txt", "3 0.5 0.5 0.5 0.5\n2 0.5 0.5 0.5 0.5\n1 0.5 0.5 0.5 0.5\n");
  }
  folder.write("d/data.yaml", "train: images/train\nval: images/val\nnames: [A, a, crane, crane]");
  write_graph("{stage='yolo_reader', root='d', split='train'}", "{stage='yolo_reader', root='d', split='val'}");
  for (const char* chain : {"train", "val"}) {
    EXPECT_THAT(dumped_classes({"--chain", chain}), ElementsAre("3 crane", "2 crane", "1 a"));
  }
  const Outcome fewer = dump({"--chain", "val", "--set", "val.yolo_reader.classes=['A', 'a', 'crane']"});
  EXPECT_THAT(fewer.err, mentions("the run has several classes called \"crane\""));
  const Outcome more = dump({"--chain", "val", "--set", "train.yolo_reader.classes=['A', 'a', 'crane']"});
  EXPECT_THAT(more.err, mentions("this reader has several classes called \"crane\""));
}

TEST_F(Splits, CaseTellsTrainingFoldersApartButValidationMeansATrainedClass) {
  for (const char* name : {"upper/A", "upper/Dog", "lower/a", "val/a", "val/dog"}) {
    folder.write(formatted("d/{}/1.jpg", name), jpeg_of(16, 16));
  }
  write_graph(
      "{stage='folder_reader', name='u', root='d/upper'}, {stage='folder_reader', name='l', root='d/lower'}, "
      "{stage='select', from=['u', 'l']}",
      "{stage='folder_reader', root='d/val'}");
  EXPECT_THAT(dumped_classes({"--chain", "train"}), ::testing::UnorderedElementsAre("0 A", "1 Dog", "2 a"));
  EXPECT_THAT(dumped_classes({"--chain", "val"}), ElementsAre("2 a", "1 Dog"));
}

TEST_F(Splits, LabelsWhosePhotosAreMissingCountAgainstMaxSkipped) {
  std::string images;
  for (int i = 0; i < 8; ++i) {
    images += formatted(R"({}{{"id": {}, "file_name": "{}.jpg"}})", i > 0 ? "," : "", i, i);
    folder.write(formatted("d/Annotations/{}.xml", i), voc_file(voc_object("dog")));
    folder.write(formatted("d/labels/{}.txt", i), "0 0.5 0.5 0.5 0.5");
    if (i < 4) folder.write(formatted("d/images/{}.jpg", i), jpeg_of(64, 48));
  }
  folder.write("d/all.json", formatted(R"({{"images": [{}], "categories": [], "annotations": []}})", images));
  for (const std::string stage : {"voc_reader", "coco_reader", "yolo_reader"}) {
    const std::string reader = formatted("{{stage='{}', root='d'}}", stage);
    write_graph(reader, reader);
    const Outcome outcome = dump({});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, mentions("4 of the 8 samples", "max_skipped"));
    EXPECT_EQ(dump(sets({"train." + stage + ".max_skipped=0.5"})).status, 0);
  }
}

TEST_F(Splits, TrainingOnOneClassAfterAnotherMustBeAskedFor) {
  for (int i = 0; i < 12; ++i) folder.write(formatted("d/{}/{}.jpg", i % 2 == 0 ? "a" : "b", i), jpeg_of(16, 16));
  folder.write("g.toml", R"(run.steps = 1
train = [{stage='folder_reader', root='d'}, {stage='decoder'}, {stage='batcher', size=4},
  {stage='simulated_trainer', samples_per_second=1e4}])");
  const Outcome unasked = flowrun({"g.toml"});
  EXPECT_EQ(unasked.status, 2);
  EXPECT_THAT(unasked.err, mentions("g.toml:2", "one class after another", "shuffle = true"));
  for (const char* choice : {"train.folder_reader.shuffle=true", "train.folder_reader.shuffle=false"}) {
    EXPECT_EQ(flowrun({"g.toml", "--set", choice}).status, 0);
  }
}

}  // namespace
}  // namespace flowrun::test
