// The translators' arithmetic against LibTorch's plain operations.
#include <torch/csrc/autograd/autograd.h>

#include "plugins/models/translation/cross_entropy.hpp"
#include "plugins/models/translation/products.hpp"
#include "plugins/train/dropout.hpp"
#include "plugins/train/optimizer.hpp"
#include "tests/support/files.hpp"

namespace flowrun::models {
namespace {

void expect_same_with_gradients(const at::Tensor& ours, const at::Tensor& theirs,
                                const std::vector<at::Tensor>& leaves) {
  EXPECT_NEAR(ours.item<double>() / theirs.item<double>(), 1, 1e-5);
  const std::vector<at::Tensor> found = torch::autograd::grad({3 * ours}, leaves);
  const std::vector<at::Tensor> expected = torch::autograd::grad({3 * theirs}, leaves);
  for (std::size_t i = 0; i < leaves.size(); ++i) EXPECT_TRUE(found[i].allclose(expected[i], 1e-4, 1e-4)) << i;
}

at::Tensor random_leaf(at::IntArrayRef shape) { return at::randn(shape).requires_grad_(); }

TEST(OutputLayer, InChunksItHasTheLossAndGradientsOfTheWhole) {
  at::manual_seed(1);
  const std::vector leaves{random_leaf({23, 8}), random_leaf({11, 8}), random_leaf({11})};
  const at::Tensor targets = at::randint(11, {23}, at::kLong);
  for (const auto& [chunk, smoothing] : {std::pair{1, 0.0}, {5, 0.2}, {100, 0.1}}) {
    const CrossEntropy sums = cross_entropy(leaves[0], {leaves[1], leaves[2], chunk}, targets, smoothing);
    const at::Tensor logits = at::linear(leaves[0], leaves[1], leaves[2]);
    const auto plainly = [&](double share) {
      return at::cross_entropy_loss(logits, targets, {}, at::Reduction::Sum, -1, share);
    };
    EXPECT_NEAR(sums.plain.item<double>(), plainly(0).item<double>(), 1e-3);
    EXPECT_EQ(sums.correct.item<int>(), logits.argmax(1).eq(targets).sum().item<int>());
    expect_same_with_gradients(sums.loss, plainly(smoothing), leaves);
  }
}

TEST(OutputLayer, SampledItSetsEachTargetAgainstTheNegativesButForItself) {
  at::manual_seed(2);
  const std::vector leaves{random_leaf({23, 8}), random_leaf({6, 8}), random_leaf({6}), random_leaf({23})};
  const at::Tensor hits = at::randint(6, {23}, at::kLong);
  const at::Tensor others =
      at::linear(leaves[0], leaves[1], leaves[2]).masked_fill(at::one_hot(hits, 6).to(at::kBool), -1e9);
  const at::Tensor logits = at::cat({leaves[3].unsqueeze(1), others.slice(1, 1)}, 1);
  expect_same_with_gradients(sampled_cross_entropy(leaves[0], {leaves[1], leaves[2], 7}, leaves[3], hits).loss,
                             -logits.log_softmax(1).select(1, 0).sum(), leaves);
}

TEST(Products, AWeightInALoopGetsTheGradientOfAllTurns) {
  at::manual_seed(3);
  const std::vector leaves{random_leaf({4, 9}), random_leaf({6, 9}), random_leaf({6}), random_leaf({6, 12})};
  const RepeatedWeight repeated(leaves[3].slice(1, 6));
  at::Tensor ours = dense(leaves[0], leaves[1], leaves[2]);
  at::Tensor theirs = at::linear(leaves[0], leaves[1], leaves[2]);
  for (int turn = 0; turn < 3; ++turn) {
    ours = repeated(ours.sin());
    theirs = at::linear(theirs.sin(), leaves[3].slice(1, 6));
  }
  expect_same_with_gradients(ours.square().sum() / 100, theirs.square().sum() / 100, leaves);
}

TEST(Dropout, DependsOnTheKeyAloneOnEitherPathAndKeepsTheMean) {
  const std::array<std::uint64_t, 3> keys{5, UINT64_MAX, 1ULL << 63U};
  const at::Tensor input = at::ones({3, 70, 301}).requires_grad_();
  const at::Tensor output = train::keyed_dropout(input, 0.3, keys);
  EXPECT_NEAR(output.eq(0).mean(at::kDouble).item<double>(), 0.3, 0.01);
  EXPECT_NEAR(output.mean().item<double>(), 1, 0.01);
  EXPECT_NEAR(output[0].eq(output[1]).mean(at::kDouble).item<double>(), 0.3 * 0.3 + 0.7 * 0.7, 0.02);
  EXPECT_TRUE(train::keyed_dropout(input, 0.3, keys, /*as_on_device=*/true).equal(output));
  EXPECT_TRUE(
      train::keyed_dropout(at::ones({1, 9, 301}), 0.3, std::span(keys).last(1))[0].equal(output[2].slice(0, 0, 9)));
  output.sum().backward();
  EXPECT_TRUE(input.grad().equal(output));
}

TEST(Optimizer, ByRowsItUpdatesThoseAsAWholeTableWouldAndLeavesTheOthers) {
  for (const char* type : {"sgd", "adam", "adamw"}) {
    at::manual_seed(4);
    const at::Tensor start = at::randn({7, 3});
    const at::Tensor table = start.clone().requires_grad_();
    const at::Tensor whole = start.clone().requires_grad_();
    const train::OptimizerSettings settings{.type = type, .weight_decay = 0.1, .momentum = 0.9};
    train::Optimizer by_rows(settings, {"other", "table"}, {{"other", random_leaf({1})}}, {{"table", table}});
    train::Optimizer plain(settings, {"table"}, {{"table", whole}});
    train::RowGradients rows(Replica{});
    rows.add_table("table", table);
    const at::Tensor used = at::tensor({5, 1, 5, 2}, at::kLong);
    for (int step = 0; step < 4; ++step) {
      const at::Tensor target = at::randn({4, 3});
      (rows.look_up(table, used) - target).square().sum().backward();
      rows.exchange();
      by_rows.step(10, rows.tables());
      plain.gradients().zero_();
      (whole.index_select(0, used) - target).square().sum().backward();
      plain.step(10);
    }
    EXPECT_TRUE(table.index_select(0, used).allclose(whole.index_select(0, used), 1e-5, 1e-5)) << type;
    EXPECT_EQ(table.eq(start).sum().item<int>(), 4 * 3) << type;
  }
}

}  // namespace
}  // namespace flowrun::models
