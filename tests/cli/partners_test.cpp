// Where a mosaic's partners come from, and what a damaged one costs. Each generated photo has one object, whose class
// is named after the photo's folder.
#include <map>
#include <set>

#include "tests/support/box_readers.hpp"
#include "tests/support/dumps.hpp"

namespace flowrun::test {
namespace {

class Partners : public DumpTest {
 protected:
  Partners() {
    for (const char* name : {"a", "b", "c"}) {
      for (std::uint64_t i = 0; i < 6; ++i) {
        folder.write(formatted("{}/{}.jpg", name, i), jpeg_of(160, 144, i + 1));
        folder.write(formatted("{}/{}.xml", name, i), voc_file(voc_object(name)));
      }
    }
    // The canvas holds all four whole.
    folder.write("g.toml", R"(train = [
  { stage = "voc_reader", name = "a", root = "a", shuffle = true },
  { stage = "voc_reader", name = "b", root = "b" },
  { stage = "decoder", from = ["a", "b"] },
  { stage = "mosaic", size = 320, center = [0.5, 0.5] },
  { stage = "voc_reader", name = "c", root = "c" },
  { stage = "decoder", name = "other_decoder" },
  { stage = "resize", size = 32, from = ["mosaic", "other_decoder"] },
  { stage = "batcher", size = 18 },
])");
  }

  // For each reader: the classes in each of its samples, in one word and with the sample's own first.
  static std::map<char, std::set<std::string>> classes_by_reader(const Dump& dumped) {
    std::map<char, std::set<std::string>> words;
    for (const fs::path& file : dumped.files) {
      const Names keys = keys_in(file);
      const Names classes = from_json(SafetensorsFile(file).metadata()["classes"].text()).texts();
      const auto labels = stored_values<std::int64_t>(file, "labels");
      const std::size_t rows = labels.size() / keys.size();
      for (std::size_t i = 0; i < keys.size(); ++i) {
        std::string word;
        for (const std::int64_t label : std::span(labels).subspan(i * rows, rows)) {
          if (label >= 0) word += classes.at(std::size_t(label));
        }
        words[keys[i].at(0)].insert(word);
      }
    }
    return words;
  }

  static Names unreadable_files(const Dump& dumped) {
    Names files;
    for (const Value& finding : dumped.findings.items()) {
      if (finding["kind"] == Value("unreadable_sample")) files.push_back(finding["file"].text());
    }
    return files;
  }
};

TEST_F(Partners, ComeFromAllReadersThatPassTheNodeAndFromNoOther) {
  const auto words = classes_by_reader(dump(12));
  EXPECT_THAT(words.at('a'), ::testing::ElementsAre("aaaa", "aaab", "aaba", "aabb", "abaa", "abab", "abba", "abbb"));
  EXPECT_THAT(words.at('b'), ::testing::Each(::testing::MatchesRegex("b[ab][ab][ab]")));
  EXPECT_THAT(words.at('c'), ::testing::ElementsAre("c"));
}

// The decoder accepts the file, so the damage shows only when a whole mosaic is rendered.
TEST_F(Partners, ADamagedOneIsTheOnlyFileNamedAndCostsTheSameSamplesInAnySetting) {
  const std::string jpeg = read("b/2.jpg");
  folder.write("b/2.jpg", jpeg.substr(0, jpeg.size() / 2) + "\xFF\xD9");
  const Dump alone = dump(4, {"--threads", "1"});
  EXPECT_THAT(unreadable_files(alone), ::testing::ElementsAre(::testing::EndsWith("b/2.jpg")));
  std::size_t samples = 0;
  for (const fs::path& file : alone.files) samples += keys_in(file).size();
  EXPECT_LT(samples, 4U * 17) << "it never was a partner";
  const Dump other =
      dump(4, {"--threads", "2", "--replicas", "3", "--set", "train.cache={stage='cache', after='decoder'}"});
  EXPECT_EQ(unreadable_files(other), unreadable_files(alone));
  EXPECT_EQ(comparison(alone, other), "====");
}

TEST_F(Partners, OneThatTheDecoderRejectsLeavesItsCornerEmpty) {
  folder.write("b/2.jpg", read("b/2.jpg").substr(0, 1000));
  const Dump dumped = dump(4);
  EXPECT_THAT(unreadable_files(dumped), ::testing::ElementsAre(::testing::EndsWith("b/2.jpg")));
  for (const fs::path& file : dumped.files) EXPECT_EQ(keys_in(file).size(), 17);
  EXPECT_THAT(classes_by_reader(dumped).at('a'), ::testing::Contains(::testing::SizeIs(3)));
}

}  // namespace
}  // namespace flowrun::test
