#include <csignal>
#include <thread>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "tests/support/packs.hpp"
#include "tests/support/process.hpp"
#include "tests/support/proposals.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;

class Packs : public CommandTest {
 protected:
  // Writes g.toml: one reader with these keys, and a batcher.
  void graph(const std::string& reader) const {
    folder.write("g.toml", formatted("train = [{{ {} }}, {{ stage = 'batcher', size = 4 }}]", reader));
  }

  Value pack(const Arguments& flags = {}, const std::string& graph = "g.toml", const std::string& out = "p") const {
    return flowrun(Arguments{"pack", graph, "--out", out, "--json"} + flags).json();
  }

  // The bytes of the dumped files, which include keys and classes.
  std::string batches(const std::string& graph, const Arguments& flags) {
    const std::string out = "dump" + std::to_string(dumps_++);
    const Value result = flowrun(Arguments{"dump", graph, "--out", out, "--json"} + flags).json();
    std::string all;
    for (const std::string& file : result["files"].texts()) all += read(file);
    EXPECT_FALSE(all.empty());
    return all;
  }

  void expect_same_batches(const std::string& source, const Arguments& flags) {
    EXPECT_TRUE(batches(source, flags) == batches("p/graph.toml", flags));
  }

  Names files_in(const std::string& name) const {
    Names names;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder / name)) {
      names.push_back(entry.path().filename().string());
    }
    std::ranges::sort(names);
    return names;
  }

  Outcome interrupted(int signal) const {
    graph("stage = 'numbers', count = 100000, delay = 5");
    Process process(program() + Arguments{"pack", "g.toml", "--out", "p", "--shard-size", "16 KiB"}, folder.path());
    for (int tries = 0; tries < 6000 && !fs::exists(folder / "p/train-000002.tar"); ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    process.signal(signal);
    return process.wait();
  }

 private:
  int dumps_ = 0;
};

TEST_F(Packs, APackGivesTheBatchesOfItsSourceWhereverItIsMoved) {
  REQUIRE_STAGE("trainer");
  const Value result = pack({"--shard-size", "2 MiB", "--threads", "3"}, "builtin:ssd_voc", "first");
  EXPECT_EQ(result["splits"]["train"]["samples"], Value(500));
  EXPECT_GT(result["splits"]["train"]["shards"].integer(), 3);
  fs::rename(folder / "first", folder / "p");
  for (const std::string& name : files_in("p")) EXPECT_LE(fs::file_size(folder / "p" / name), 2U << 20U);
  EXPECT_THAT(read("p/graph.toml"), Not(::testing::ContainsRegex("demo:|threads")));
  expect_same_batches("builtin:ssd_voc", {"--batches", "34", "--set", "size=64"});
  expect_same_batches("builtin:ssd_voc", {"--batches", "7", "--set", "size=64", "--chain", "val"});
  expect_same_batches("builtin:ssd_voc", {"--batches", "4", "--set", "size=64", "--set", "train.voc_reader.balance=1"});
}

TEST_F(Packs, RealPhotosToo) {
  REQUIRE_DATA("voc100");
  folder.write("g.toml",
               formatted("extends = 'builtin:bench_ssd300'\n[vars]\ndata = '{}'", real_data("voc100").string()));
  pack();
  expect_same_batches("g.toml", {"--batches", "4"});
}

TEST_F(Packs, MergedReadersKeepTheirNamesClassesSharesAndHoles) {
  folder.write("g.toml", R"(train = [
    { stage = "numbers", name = "old", count = 30, classes = ["b", "a"], side = 2, unreadable = [3, 4], balance = 1 },
    { stage = "numbers", name = "new", count = 9, classes = ["c", "A"], side = 2, chunk = 3 },
    { stage = "batcher", size = 5, from = ["old", "new"], shares = [1, 2] }])");
  const Value result = pack();
  EXPECT_THAT(result["splits"].keys(), ElementsAre("train.old", "train.new"));
  EXPECT_EQ(result["splits"]["train.old"]["unreadable"], Value(2));
  EXPECT_EQ(result["findings"].size(), 2);
  expect_same_batches("g.toml", {"--batches", "24"});
  EXPECT_THAT(problem_of(open_pack(folder / "p", "split = 'train.old'"), 3), mentions("planted fault"));
  EXPECT_EQ(open_pack(folder / "p/train.new.index").stream()["samples_per_chunk"], Value(3));
  EXPECT_THAT(refusal_of(folder / "p"), mentions("several splits", "train.new, train.old"));
  EXPECT_THAT(refusal_of(folder / "p", "split = 'all'"), mentions("cannot be read as one"));
  EXPECT_THAT(refusal_of(folder / "p/train.new.index", "classes = 'a'"), mentions("`classes` has no meaning"));
}

TEST_F(Packs, APackKeepsTheOrderOfClassesAndTheHoldoutOfItsSource) {
  graph("stage = 'numbers', count = 3, classes = ['z', 'crane', 'Z', 'crane']");
  pack({}, "g.toml", "classes");
  EXPECT_THAT(open_pack(folder / "classes").stream()["classes"].texts(), ElementsAre("z", "crane", "Z", "crane"));

  for (int i = 0; i < 30; ++i) folder.write(formatted("d/{}/photo{}.jpg", i % 2, i), "bytes");
  graph("stage = 'folder_reader', root = 'd'");
  pack();
  const std::string share = "split = 'val'\nholdout = 0.3";
  const Names held_out =
      keys_of(Harness("folder_reader", formatted("root = '{}'\n{}", (folder / "d").string(), share)));
  EXPECT_EQ(keys_of(open_pack(folder / "p", share)), held_out);
  EXPECT_NE(keys_of(open_pack(folder / "p", share + "\nholdout_by = 'place'")), held_out);
}

TEST_F(Packs, OtherToolsFilesCanBePacked) {
  graph(formatted("stage = 'pack_reader', root = '{}'", foreign("recordio/boxes.rec").string()));
  pack();
  expect_same_batches("g.toml", {});
}

TEST_F(Packs, EveryKindOfFieldKeyAndAttributeComesBackExactly) {
  graph("stage = 'oddities'");
  EXPECT_EQ(pack()["splits"]["train"]["dropped"], Value(1));
  const Harness source((fixture_folder() / "oddities.so").string());
  const Harness packed = open_pack(folder / "p");
  EXPECT_EQ(packed.stream()["vocabulary"], source.stream()["vocabulary"]);
  const auto contents = [](const Sample& sample) {
    Names result{sample.key()};
    for (const Field& field : sample.fields()) {
      result.insert(result.end(), {field.name, name_of(field.meaning), field.dtype.name(), field.shape.text(),
                                   bytes_of(sample, field.name)});
    }
    return result;
  };
  for (const int index : {0, 1, 3}) {
    EXPECT_EQ(contents(packed.read(index)), contents(source.read(index)));
    EXPECT_EQ(packed.read(index).attributes(), source.read(index).attributes());
  }
  const auto [reader, instance] = packed.ability<flowrun_reader>(FLOWRUN_READER);
  EXPECT_EQ(reader->read(instance, 2, testing::OwnedSample().handle()), FLOWRUN_DROPPED);

  const Outcome lossy = flowrun({"pack", "g.toml", "--out", "q", "--set", "train.oddities.infinite=true"});
  EXPECT_EQ(lossy.status, 2);
  EXPECT_THAT(lossy.err, mentions("train.oddities", "the attributes", "not finite"));
}

TEST_F(Packs, TarReadsAShard) {
  graph("stage = 'numbers', count = 2, classes = ['a', 'b']");
  pack();
  const Outcome listing =
      Process({"/bin/sh", "-c", "tar -xvf p/train-000000.tar && cat 000000001.cls"}, folder.path()).wait();
  EXPECT_EQ(listing.err, "");
  EXPECT_THAT(listing.out,
              ::testing::EndsWith("000000001.json\n000000001.index.npy\n000000001.labels.npy\n000000001.cls\n1"));
}

TEST_F(Packs, MasksAndKeypointsComeBackWithTheirSides) {
  graph(
      "stage = 'coco_reader', root = 'demo:poses', split = 'val', masks = true, keypoints = true, "
      "keypoint_sigmas = [0.07] }, { stage = 'decoder' }, { stage = 'flip' }, { stage = 'resize', size = 32");
  EXPECT_LT(pack()["splits"]["train"]["bytes"].integer(), 24 * 160 * 144);  // less than one plain mask for each
  expect_same_batches("g.toml", {"--batches", "3"});
  const Harness reader = open_pack(folder / "p");
  EXPECT_THAT(to_json(reader.stream()["fields"]["keypoints"]), mentions("left_hand", "[0,4,3,2,1]", "[0.07,0.07,"));
  const Value proposal = proposal_of(reader, folder / "p");
  EXPECT_EQ(proposal["task"], Value("instances"));
  EXPECT_NEAR(proposal["image_side"].real(), 172, 12);
  EXPECT_THAT(refusal_of(folder / "p", "classes = ['slim']"), mentions("`classes`", "the reader that you pack"));
}

TEST_F(Packs, RastersClassMapsSeveralLabelsAndTargetsComeBackWithTheirDescriptions) {
  for (const auto& [with, task, description] :
       {std::array<const char*, 3>{"class_map", "segmentation", R"("sand":[128])"},
        {"several", "multilabel", R"("several":true)"},
        {"targets", "regression", R"("names":["depth"])"}}) {
    fs::remove_all(folder / "p");
    graph(formatted("stage = 'strata', with = '{}'", with));
    pack();
    expect_same_batches("g.toml", {"--batches", "2"});
    const Harness reader = open_pack(folder / "p");
    EXPECT_THAT(to_json(reader.stream()["fields"]), mentions(description, "[2,32,48]", "uint16"));
    EXPECT_EQ(proposal_of(reader, folder / "p")["task"], Value(task));
  }
}

TEST_F(Packs, GzipReadsAClassMapAndOnlyItsPackNeedsTheSecondFormat) {
  graph("stage = 'strata'");
  pack();
  const std::string command = "tar -xOf p/train-000000.tar 000000001.mask.npy.gz | gzip -d";
  EXPECT_THAT(Process({"/bin/sh", "-c", command}, folder.path()).wait().out, mentions("NUMPY", "'<i2'"));
  EXPECT_EQ(read("p/train.index")[8], 2);
  pack({"--set", "train.strata.with=several"}, "g.toml", "q");
  EXPECT_EQ(read("q/train.index")[8], 1);
}

TEST_F(Packs, APackOfTheFirstFormatIsStillRead) {
  const Harness reader = open_pack(project_folder() / "tests/compat/pack-1");
  EXPECT_THAT(reader.stream()["classes"].texts(), ElementsAre("a", "b", "c"));
  EXPECT_THAT(keys_of(reader), ElementsAre("100", "99", "98"));
  EXPECT_THAT(told_labels(reader, 1), ElementsAre(0, 2));
  auto sample = reader.read(1);
  EXPECT_THAT(values_of<float>(sample, "boxes"), ElementsAre(7, 5, 14, 15, 0, 0, 14, 10));
  expect_picture(sample, 1);
}

TEST_F(Packs, APackOfTheSecondFormatIsStillRead) {
  const Harness reader = open_pack(project_folder() / "tests/compat/pack-2");
  EXPECT_THAT(keys_of(reader), ElementsAre("0", "1"));
  EXPECT_EQ(to_json(reader.stream()["fields"]["mask"]["levels"]), R"({"sea":[0],"sand":[128]})");
  auto sample = reader.read(1);
  Harness("decoder").apply(sample);
  EXPECT_THAT(values_of<std::int16_t>(sample, "mask"), ElementsAre(0, 0, 1, 1, -1, 1, 0, 0));
  EXPECT_THAT(values_of<std::uint8_t>(sample, "image"), ::testing::Each(20));
}

TEST_F(Packs, TheFilesDependOnTheSamplesAloneAndTheFingerprintNotOnTheShards) {
  graph("stage = 'numbers', count = 200");
  pack({"--threads", "1"});
  pack({"--threads", "4"}, "g.toml", "again");
  pack({"--shard-size", "8 KiB"}, "g.toml", "small");
  pack({"--set", "train.numbers.side=1"}, "g.toml", "other");
  for (const std::string& name : files_in("p")) EXPECT_TRUE(read("p/" + name) == read("again/" + name)) << name;
  const auto fingerprint = [&](const char* name) { return open_pack(folder / name).stream()["fingerprint"].text(); };
  EXPECT_EQ(fingerprint("p"), fingerprint("small"));
  EXPECT_NE(fingerprint("p"), fingerprint("other"));
}

TEST_F(Packs, ThereMayBeMoreShardsThanOpenFiles) {
  graph("stage = 'numbers', count = 200, shuffle = true");
  EXPECT_EQ(pack({"--shard-size", "1 B"})["splits"]["train"]["shards"], Value(200));
  const Arguments limited{"/bin/sh", "-c", "ulimit -n 48 && exec \"$@\"", "sh"};
  const Value result = Process(limited + program() + Arguments{"p/graph.toml", "--json"}, folder.path()).wait().json();
  EXPECT_EQ(result["samples"], Value(200));
  EXPECT_EQ(result["findings"].size(), 0);
}

TEST_F(Packs, AChangedByteCostsItsSampleAndAWrongShardIsRefused) {
  graph("stage = 'numbers', count = 3, side = 20");
  pack();
  std::string shard = read("p/train-000000.tar");
  shard[shard.find(std::string(100, '\1'))] = 0;
  folder.write("p/train-000000.tar", shard);
  const Outcome run = flowrun({"p/graph.toml", "--json"});
  EXPECT_EQ(run.json()["samples"], Value(2));
  EXPECT_THAT(run.err, mentions("train-000000.tar#000000001", "checksum"));

  folder.write("p/train-000000.tar", shard.substr(512));
  EXPECT_THAT(refusal_of(folder / "p"), mentions("train-000000.tar has", "train.index says"));
  fs::remove(folder / "p/train-000000.tar");
  EXPECT_THAT(refusal_of(folder / "p"), mentions("train-000000.tar", "there is no file"));
}

TEST_F(Packs, AStoppedPackLeavesNothing) {
  EXPECT_EQ(interrupted(SIGTERM).status, 128 + SIGTERM);
  EXPECT_THAT(files_in("p"), IsEmpty());
}

TEST_F(Packs, AKilledPackIsNotTakenForAWholeOne) {
  EXPECT_EQ(interrupted(SIGKILL).status, -SIGKILL);
  EXPECT_THAT(refusal_of(folder / "p"), mentions("train-000000.tar", "cut off"));
}

TEST_F(Packs, TooManyUnreadableSamplesStopThePack) {
  graph("stage = 'numbers', count = 20, unreadable = [5, 6, 7, 8]");
  const Outcome outcome = flowrun({"pack", "g.toml", "--out", "p"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, mentions("4 of the 20 samples", "train.numbers.max_skipped"));
  EXPECT_THAT(files_in("p"), IsEmpty());
}

TEST_F(Packs, OneChainCanBePackedAndAReadersConcurrencyHolds) {
  folder.write("g.toml", R"(
    train = [{ stage = "numbers" }, { stage = "batcher", size = 4 }]
    val = [{ stage = "numbers", delay = 5, most_at_once = 1, concurrency = 1 }, { stage = "batcher", size = 4 }])");
  pack({"--chain", "val", "--threads", "4"});
  EXPECT_THAT(files_in("p"), ElementsAre("graph.toml", "val-000000.tar", "val.index"));
  expect_same_batches("g.toml", {"--chain", "val"});
}

TEST_F(Packs, NothingIsOverwrittenAndABadSizeIsRefused) {
  graph("stage = 'numbers'");
  folder.write("p/graph.toml", "mine");
  const Outcome taken = flowrun({"pack", "g.toml", "--out", "p"});
  EXPECT_EQ(taken.status, 2);
  EXPECT_THAT(taken.err, mentions("not empty", "--out"));
  EXPECT_EQ(read("p/graph.toml"), "mine");
  const Outcome size = flowrun({"pack", "g.toml", "--out", "q", "--shard-size", "large"});
  EXPECT_EQ(size.status, 2);
  EXPECT_THAT(size.err, mentions("--shard-size large", "2 GiB"));
}

}  // namespace
}  // namespace flowrun::test
