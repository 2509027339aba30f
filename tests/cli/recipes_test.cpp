// Batches of today's recipes depend on graph, data and seed alone. The photos are generated.
#include "tests/support/box_readers.hpp"
#include "tests/support/dumps.hpp"

namespace flowrun::test {
namespace {

// Both have 3 batches in an epoch, of which the last is short.
constexpr const char* detection_recipe = R"(run.epochs = 4
train = [
  { stage = "voc_reader", root = "boxed", shuffle = true },
  { stage = "decoder" },
  { stage = "random_crop", area = [0.1, 1] },
  { stage = "resize", name = "fit", longer_side = 96 },
  { stage = "mosaic", size = 192, probability = 0.8, skip_last = "2 steps" },
  { stage = "affine", size = 96, degrees = [-20, 20], scale = [0.5, 1.5], translate = 0.1, min_visible = 0.1 },
  { stage = "resize", sizes = [48, 64, 80], filter = "bicubic" },
  { stage = "rand_augment", probability = 1, magnitude_std = 1, skip_first = "1 step" },
  { stage = "random_erase", noise = true },
  { stage = "batcher", size = 6, repeats = 2, dtype = "uint8" },
  { stage = "tally" },
  { stage = "all_reduce" },
  { stage = "checkpointer" },
])";

constexpr const char* classification_recipe = R"(run.epochs = 4
train = [
  { stage = "folder_reader", root = "classes", shuffle = true },
  { stage = "decoder" },
  { stage = "random_crop" },
  { stage = "flip" },
  { stage = "resize", size = 64 },
  { stage = "trivial_augment", probability = 0.7 },
  { stage = "mixup", alpha = 1, probability = 0.7, skip_last = "1 step" },
  { stage = "cutmix", probability = 0.7 },
  { stage = "normalize" },
  { stage = "batcher", size = 6, repeats = 3 },
  { stage = "tally" },
  { stage = "all_reduce" },
  { stage = "checkpointer" },
])";

// The largest is decoded at a reduced scale, and the smallest is too small for entry points.
std::string jpeg_of_some_kind(std::size_t number) {
  const std::array sizes{cv::Size(1203, 901), cv::Size(500, 375), cv::Size(333, 500), cv::Size(100, 80)};
  const std::vector<std::vector<int>> savings{
      {},
      {cv::IMWRITE_JPEG_PROGRESSIVE, 1},
      {cv::IMWRITE_JPEG_RST_INTERVAL, 7},
      {cv::IMWRITE_JPEG_SAMPLING_FACTOR, cv::IMWRITE_JPEG_SAMPLING_FACTOR_444, cv::IMWRITE_JPEG_OPTIMIZE, 1},
      {cv::IMWRITE_JPEG_SAMPLING_FACTOR, cv::IMWRITE_JPEG_SAMPLING_FACTOR_422}};
  cv::Mat image = scene(sizes.at(number % sizes.size()), number + 1);
  if (number == 5) cv::cvtColor(image, image, cv::COLOR_RGB2GRAY);
  return encode(image, ".jpg", savings.at(number % savings.size()));
}

class Recipes : public DumpTest, public ::testing::WithParamInterface<bool> {
 protected:
  Recipes() {
    for (std::size_t i = 0; i < 16; ++i) {
      const std::string jpeg = jpeg_of_some_kind(i);
      folder.write(formatted("classes/{}/{}.jpg", i % 3, i), jpeg);
      folder.write(formatted("boxed/{}.jpg", i), jpeg);
      folder.write(formatted("boxed/{}.xml", i),
                   voc_file(voc_object(i % 2 == 0 ? "cat" : "dog", {"9", "9", "99", "79"})));
    }
    folder.write("g.toml", GetParam() ? detection_recipe : classification_recipe);
  }

  static Arguments cache_of(const std::string& size) {
    return sets({"train.cache={stage='cache', after='decoder', size='" + size + "'}"});
  }

  const std::string all_alike = std::string(12, '=');
};

TEST_P(Recipes, BatchesDependOnTheSeedAndOnNeitherThreadsNorReplicas) {
  const Dump alone = dump(12, {"--threads", "1"});
  EXPECT_EQ(comparison(alone, dump(12, {"--threads", "2"})), all_alike);
  EXPECT_EQ(comparison(alone, dump(12, {"--threads", "1", "--replicas", "3"})), all_alike);
  EXPECT_EQ(comparison(alone, dump(12, {"--threads", "2", "--replicas", "3"})), all_alike);
  EXPECT_EQ(comparison(alone, dump(12, sets({"run.seed=1"}))), std::string(12, 'x'));
}

TEST_P(Recipes, BatchesDependOnNeitherEntryPointsNorACache) {
  const Dump plain = dump(12, sets({"train.decoder.entry_points=false"}));
  EXPECT_EQ(comparison(plain, dump(12, {"--threads", "1"})), all_alike);
  for (const char* threads : {"1", "2"}) {
    const Dump small = dump(12, cache_of("600 kB") + Arguments{"--threads", threads});
    EXPECT_THAT(to_json(small.findings), mentions("cache_full"));
    EXPECT_EQ(comparison(plain, small), all_alike) << threads;
    const Dump large = dump(12, cache_of("64 MB") + Arguments{"--threads", threads});
    EXPECT_THAT(to_json(large.findings), ::testing::Not(mentions("cache_full")));
    EXPECT_EQ(comparison(plain, large), all_alike) << threads;
  }
}

// The loss of `tally` is a hash of the bytes of all batches so far.
TEST_P(Recipes, AResumedRunGetsTheBatchesOfAnUnbrokenOne) {
  flowrun({"g.toml", "--json", "--out", "unbroken"}).json();
  flowrun({"g.toml", "--json", "--out", "r", "--stop-after", "4", "--threads", "1"}).json();
  flowrun({"g.toml", "--json", "--out", "r", "--stop-after", "9", "--set", "train.decoder.entry_points=false"}).json();
  EXPECT_THAT(flowrun({"g.toml", "--out", "r"}).err, mentions("resuming after step 9"));
  EXPECT_EQ(metrics("r").size(), 12);
  EXPECT_EQ(read("r/metrics.jsonl"), read("unbroken/metrics.jsonl"));
}

INSTANTIATE_TEST_SUITE_P(Both, Recipes, ::testing::Bool(), [](const ::testing::TestParamInfo<bool>& detects) {
  return std::string(detects.param ? "Detection" : "Classification");
});

using SeveralCrops = DumpTest;

TEST_F(SeveralCrops, OfOneDecodingEqualThoseOfSeparateRuns) {
  for (std::size_t i = 0; i < 8; ++i) folder.write(formatted("data/{}/{}.jpg", i % 2, i), jpeg_of_some_kind(i));
  const std::array<std::string, 3> views{"area = [0.4, 1]", "area = [0.4, 1]", "area = [0.05, 0.2]"};
  const auto dump_of = [&](const std::vector<std::size_t>& numbers) {
    std::string graph = "train = [{ stage = 'folder_reader', root = 'data' }, { stage = 'decoder' },\n";
    std::string ends;
    for (const std::size_t number : numbers) {
      graph += formatted(
          "{{ stage = 'random_crop', name = 'crop{0}', from = 'decoder', {1} }},\n"
          "{{ stage = 'resize', name = 'resize{0}', size = {2} }},\n"
          "{{ stage = 'select', name = 'end{0}', keep = 'image', rename = {{ image = 'view{0}' }} }},\n",
          number, views.at(number), 96 - 32 * number);
      ends += formatted("'end{}', ", number);
    }
    folder.write("g.toml", graph + "{ stage = 'batcher', size = 8, from = [" + ends + "] }]");
    return dump(3);
  };
  const Dump together = dump_of({0, 1, 2});
  for (std::size_t number = 0; number < views.size(); ++number) {
    const Dump apart = dump_of({number});
    const std::string name = formatted("view{}", number);
    for (std::size_t batch = 0; batch < 3; ++batch) {
      EXPECT_TRUE(stored_values(together.files.at(batch), name) == stored_values(apart.files.at(batch), name))
          << name << " of batch " << batch;
    }
  }
}

}  // namespace
}  // namespace flowrun::test
