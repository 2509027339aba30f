#include "runtime/graph/batch_shape.hpp"

#include "tests/support/graphs.hpp"

namespace flowrun::runtime {
namespace {

class BatchShapes : public test::GraphTest {
 protected:
  static BatchShape shape_of_builtin(const std::string& name, const std::vector<std::string>& sets = {},
                                     bool data_only = false) {
    Document document = Document::load("builtin:" + name);
    for (const std::string& set : sets) apply_assignment(document, set, "--set " + set);
    return batch_shape_of(Graph(std::move(document), data_only));
  }
};

TEST_F(BatchShapes, OnlyTheTrainersBatcherCounts) {
  const std::string text = R"(run.steps = 1
vars.batch = 24
other = [{ stage = "numbers" }, { stage = "batcher", size = 5 }]
train = [{ stage = "numbers" }, { stage = "batcher", size = "${batch}" }, { stage = "tally" }])";
  const BatchShape shape = batch_shape_of(*load(text));
  EXPECT_EQ(shape.samples, 24);
  EXPECT_FALSE(shape.tokens);
  EXPECT_FALSE(shape.has_sentences);
  EXPECT_EQ(shape.group, 1);
}

TEST_F(BatchShapes, TheReadmesFirstGraphTakesOneGpu) {
  EXPECT_EQ(widest_spread(shape_of_builtin("ssd_voc", {}, true)).gpus, 1);
}

TEST_F(BatchShapes, TextIsKnownByItsReader) {
  const BatchShape by_size = shape_of_builtin("nmt_lstm", {}, true);
  EXPECT_TRUE(by_size.has_sentences);
  EXPECT_EQ(by_size.samples, 128);
  EXPECT_EQ(shape_of_builtin("nmt_transformer", {}, true).tokens, 2048);
}

TEST_F(BatchShapes, GroupsComeFromTheTrainer) {
  REQUIRE_STAGE("trainer");
  EXPECT_EQ(shape_of_builtin("ssd_voc").group, 1);
  EXPECT_EQ(shape_of_builtin("ssd_voc", {"train.trainer.batch_norm=groups"}).group, 32);
  EXPECT_EQ(shape_of_builtin("ssd_voc", {"train.trainer.batch_norm=groups", "train.trainer.batch_norm_group=4"}).group,
            4);
}

}  // namespace
}  // namespace flowrun::runtime
