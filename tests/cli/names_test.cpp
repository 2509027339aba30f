// Names from users' files can neither steer the terminal nor forge a line.
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "tests/support/data_sets.hpp"

namespace flowrun::test {
namespace {

class OddNames : public DataSetTest {
 protected:
  OddNames() {
    for (const char* name : {"train/a", "train/b", "val/c"}) add(name);
    write_data_graph();
    steering = {'\xC2', '\x9B', '\xE2', '\x80', '\xAE'};  // U+009B and U+202E
    odd = "x\nforged\n  forged" + steering;
  }

  static void expect_harmless(const Outcome& outcome) {
    const std::string text = outcome.out + "\n" + outcome.err;
    EXPECT_THAT(text, mentions("forged", R"(\u009b\u202e)"));
    for (const std::string& line : lines_of(text)) EXPECT_FALSE(line.starts_with("forged")) << text;
    EXPECT_EQ(text.find_first_of("\x9B\xAE"), std::string::npos) << text;
  }

  std::string steering;
  std::string odd;
};

TEST_F(OddNames, AFileWithAFindingStaysOnItsLine) {
  add("train/y\nforged" + steering);
  folder.write("d/train/y\nforged" + steering + ".jpg", "no picture");
  folder.write("d/train/" + odd + "\x9B.xml", voc_file(voc_object("dog")));
  expect_harmless(flowrun({"check", "g.toml"}));
  expect_harmless(flowrun({"dump", "g.toml", "--batches", "2", "--out", "batches"}));
  expect_harmless(flowrun({"g.toml"}));
}

TEST_F(OddNames, AnErrorKeepsItsRemedyOnASecondLine) {
  add("train/" + odd);
  folder.write("d/train/" + odd + ".png", read("d/train/a.jpg"));
  for (const Arguments& command : {Arguments{"g.toml"}, {"check", "g.toml"}, {"init", odd}}) {
    const Outcome outcome = flowrun(command);
    EXPECT_EQ(outcome.status, 2);
    expect_harmless(outcome);
    EXPECT_THAT(outcome.out + outcome.err, mentions("\n  "));
  }
}

TEST_F(OddNames, EachFaultOfAGraphHasItsOwnLine) {
  folder.write("bad.toml", R"(train = [{ stage = "voc_reader", root = "d", "x\nforged" = 1 },
  { stage = "decoder", nonsense = 1 }, { stage = "batcher", size = 2 }])");
  EXPECT_THAT(flowrun({"dump", "bad.toml", "--out", "batches"}).err, mentions(R"(x\x0aforged)", "\nbad.toml:2: "));
  EXPECT_THAT(flowrun({"bad.toml"}).err, mentions(R"(x\x0aforged)", "\nbad.toml:2: "));
}

TEST_F(OddNames, JsonKeepsANameExactly) {
  folder.write("d/train/" + odd + ".xml", voc_file(voc_object("dog")));
  const Outcome outcome = flowrun({"check", "g.toml", "--json"});
  expect_harmless(outcome);
  EXPECT_THAT(outcome.json()["findings"].items().at(0)["file"].text(), mentions(odd));
}

TEST_F(OddNames, ClassesAndFoldersStayTextFromInitToPredict) {
  REQUIRE_STAGE("trainer");
  ::setenv("HF_HUB_OFFLINE", "1", 1);
  ::setenv("HF_HOME", (folder / "hub").c_str(), 1);
  for (std::uint64_t seed = 0; const char* split : {"train", "val"}) {
    for (const std::string& name : {odd, std::string("plain")}) {
      folder.write(formatted("{0}/{1}/{2}/{0}.jpg", odd, split, name), jpeg_of(64, 48, ++seed));
    }
  }
  expect_harmless(flowrun({"init", odd, "--out", "c.toml", "--no-timing"}));
  const Arguments small = sets({"size=32", "run.steps=1"});
  expect_harmless(flowrun(Arguments{"check", "c.toml"} + small));
  expect_harmless(flowrun(Arguments{"c.toml", "--out", "r"} + small));
  const Outcome predicted = flowrun({"predict", "r", odd + "/val/plain"});
  expect_harmless(predicted);
  EXPECT_THAT(predicted.json()["file"].text(), mentions(odd + ".jpg"));
}

}  // namespace
}  // namespace flowrun::test
