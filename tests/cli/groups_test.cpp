// BatchNorm in groups, with the LibTorch trainer on generated pictures.
#include "formats/formatted.hpp"
#include "tests/support/exchange.hpp"
#include "tests/support/tensors.hpp"

namespace flowrun::test {
namespace {

class Groups : public Exchange {
 protected:
  static Arguments classifier(const std::string& backbone) {
    return Arguments{"builtin:resnet50"} +
           sets({"size=48", "run.steps=1", "train.batcher.size=30", "train.trainer.batch_norm_group=4",
                 "train.trainer.model.backbone=" + backbone, "train.trainer.optimizer.weight_decay=0",
                 "val.folder_reader.enabled=false"});
  }

  std::vector<float> running_statistics() const {
    const fs::path path = folder / out / "checkpoints/last/model.safetensors";
    const SafetensorsFile file(path);
    std::vector<float> all;
    for (const SafetensorsFile::Entry& entry : file.entries()) {
      if (entry.name.find(".running_") != std::string::npos) {
        std::ranges::copy(stored_values(path, entry.name), std::back_inserter(all));
      }
    }
    return all;
  }

  void expect_the_step_of_one_replica(const Arguments& graph, const std::vector<std::pair<Layout, int>>& layouts) {
    train({}, graph).json();
    const std::vector<float> gradients = numbers_in("last/optimizer.safetensors");
    const std::vector<float> statistics = running_statistics();
    for (const auto& [layout, parts] : layouts) {
      train(layout, graph + sets({formatted("train.trainer.accumulate={}", parts)})).json();
      const double gradient_error = relative_difference(numbers_in("last/optimizer.safetensors"), gradients);
      const double statistics_error = relative_difference(running_statistics(), statistics);
      std::printf("%d replicas in %d processes, %d parts: gradients %.1e, running statistics %.1e\n", layout.replicas,
                  layout.processes, parts, gradient_error, statistics_error);
      EXPECT_LT(gradient_error, 1e-4);
      EXPECT_LT(statistics_error, 1e-6);
    }
  }
};

TEST_F(Groups, OneToEightReplicasAndAnyPartsTakeTheSameStep) {
  expect_the_step_of_one_replica(classifier("resnet18"), {{{1, 2}, 1}, {{1, 4}, 1}, {{1, 8}, 1}, {{2, 2}, 3}});
}

TEST_F(Groups, ASkippedSampleMovesNoOtherIntoAnotherGroup) {
  for (int i = 0; i < 16; ++i) {
    const std::string pixels{char(15 * i), char(255 - i * i), char(40), char(i % 3 * 90)};
    folder.write(formatted("data/train/{}/{}.pgm", i % 2, i), i == 5 ? "P5 2 2" : "P5 2 2 255\n" + pixels);
  }
  const Arguments graph = classifier("resnet18") + sets({"data=data", "train.batcher.size=16"});
  expect_the_step_of_one_replica(graph, {{{1, 4}, 1}});
  EXPECT_THAT(train({}, graph).err, mentions("skipping", "5.pgm"));
}

TEST_F(Groups, AStepOfResNet50MakesNoMoreExchangesThanWithoutStatistics) {
  const auto exchanges = [&](const std::string& mode) {
    const std::string log = (folder / mode).string();
    train({1, 2}, classifier("resnet50") +
                      sets({"size=32", "train.batcher.size=8", "train.trainer.batch_norm=" + mode,
                            formatted("train.all_reduce.transport={{type='tallied_sums', file='{}'}}", log)}))
        .json();
    return std::stoi(read(mode));
  };
  const int frozen = exchanges("frozen");
  EXPECT_EQ(exchanges("groups"), frozen);
  EXPECT_EQ(exchanges("sync"), frozen + 106);
}

TEST_F(Groups, ReplicasThatGetNoGroupAreToldOf) {
  const Arguments graph =
      Arguments{"branches.toml"} + sets({"train.trainer.batch_norm=groups", "train.trainer.batch_norm_group=8"});
  EXPECT_THAT(train({1, 3}, graph).err, mentions("a batch of 12 has 2 groups", "some idle", "batch_norm_group"));
  const std::vector<float> on_three = weights();
  train({}, graph).json();
  EXPECT_LT(relative_difference(on_three, weights()), 1e-5);
  EXPECT_THAT(train({1, 3}, graph + sets({"train.all_reduce.local_steps=2"})).err,
              mentions("fewer groups", "hold the mean back"));
}

TEST_F(Groups, ASizeWithoutGroupsIsWarnedOfUnlessItIsTheDefault) {
  const auto warnings = [&](const std::string& size) {
    return train({}, Arguments{"branches.toml"} + sets({"train.trainer.batch_norm_group=" + size})).err;
  };
  EXPECT_THAT(warnings("4"), mentions("batch_norm_group = 4 has no effect", "train.trainer.batch_norm=groups"));
  EXPECT_THAT(warnings("32"), ::testing::Not(mentions("batch_norm_group")));
}

TEST_F(Groups, AnOddSizeIsRefusedWhereSamplesAreMixedInPairs) {
  const Arguments odd = sets({"train.trainer.batch_norm=groups", "train.trainer.batch_norm_group=3"});
  const Outcome mixed = train({}, classifier("resnet18") + odd);
  EXPECT_EQ(mixed.status, 2);
  EXPECT_THAT(mixed.err, mentions("groups of 3", "the pairs of train.", "train.trainer.batch_norm_group=4"));
  EXPECT_EQ(train({}, Arguments{"branches.toml"} + odd).status, 0);
}

}  // namespace
}  // namespace flowrun::test
