// Our optimizer and loss against LibTorch's own, and the schedule against arithmetic.
#include <torch/csrc/autograd/autograd.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

#include "plugins/models/ssd/multibox_loss.hpp"
#include "plugins/models/ssd/priors.hpp"
#include "plugins/train/loss_scale.hpp"
#include "plugins/train/optimizer.hpp"
#include "plugins/train/settings.hpp"
#include "plugins/train/weight_average.hpp"
#include "tests/support/files.hpp"

namespace flowrun::train {
namespace {

double distance(const at::Tensor& a, const at::Tensor& b) {
  return ((a - b).abs().max() / b.abs().max()).item<double>();
}

template <class Reference, class Options>
void expect_optimizer_matches(const OptimizerSettings& settings, const Options& options) {
  at::manual_seed(2);
  const at::Tensor ours = at::randn({5, 3, 3, 3}).contiguous(at::MemoryFormat::ChannelsLast).requires_grad_();
  const at::Tensor theirs = ours.detach().contiguous().requires_grad_();
  Optimizer optimizer(settings, {"weight"}, {{"weight", ours}});
  Reference reference(std::vector{theirs}, options);
  for (int step = 0; step < 5; ++step) {
    const at::Tensor target = at::randn({5, 3, 3, 3});
    optimizer.gradients().zero_();
    reference.zero_grad();
    for (const at::Tensor& weight : {ours, theirs}) (weight - target).square().sum().backward();
    optimizer.step(0.05 / settings.learning_rate);
    reference.step();
  }
  EXPECT_LT(distance(ours, theirs), 1e-5) << settings.type;
}

TEST(Optimizer, FiveStepsMatchTorchOptim) {
  namespace optim = torch::optim;
  expect_optimizer_matches<optim::SGD>({.type = "sgd"}, optim::SGDOptions(0.05));
  expect_optimizer_matches<optim::SGD>({.type = "sgd", .weight_decay = 0.1, .momentum = 0.9},
                                       optim::SGDOptions(0.05).weight_decay(0.1).momentum(0.9));
  expect_optimizer_matches<optim::SGD>({.type = "sgd", .momentum = 0.5, .nesterov = true},
                                       optim::SGDOptions(0.05).momentum(0.5).nesterov(true));
  expect_optimizer_matches<optim::Adam>({.type = "adam", .weight_decay = 0.1, .betas = {0.8, 0.9}},
                                        optim::AdamOptions(0.05).weight_decay(0.1).betas({0.8, 0.9}));
  expect_optimizer_matches<optim::AdamW>({.type = "adamw"}, optim::AdamWOptions(0.05));
}

TEST(Optimizer, AFaultyStepChangesNoWeight) {
  for (const char* type : {"sgd", "adam", "adamw"}) {
    const at::Tensor weight = at::ones({3}).requires_grad_();
    Optimizer optimizer({.type = type}, {"weight"}, {{"weight", weight}});
    optimizer.gradients().fill_(1);
    optimizer.step(0.1, {}, at::ones({}));
    EXPECT_EQ(weight.sum().item<double>(), 3) << type;
    optimizer.step(0.1, {}, at::zeros({}));
    EXPECT_LT(weight.sum().item<double>(), 3) << type;
  }
}

TEST(WeightAverage, PassesOverAFaultyStepAndKeepsAMask) {
  torch::nn::Module network;
  const at::Tensor weight = network.register_parameter("weight", at::ones({3}));
  const at::Tensor mask = network.register_buffer("mask", at::zeros({2}).log());
  std::optional<WeightAverage> average(network);
  weight.detach().fill_(5);
  average.value().update(0.5, at::ones({}));
  average.value().update(0.75, at::zeros({}));
  {
    const WeightAverage::InUse averaged(average);
    EXPECT_EQ(weight.mean().item<double>(), 2);
    EXPECT_TRUE(mask.isneginf().all().item<bool>());
  }
  EXPECT_EQ(weight.mean().item<double>(), 5);
}

TEST(LossScale, DoublesAfter2000SoundStepsInARow) {
  LossScale scale = LossScale::first_for(24);
  EXPECT_EQ(scale.factor, 2048);
  for (int step = 0; step < 1999; ++step) scale.count_sound_step();
  scale.shrink();
  for (int step = 0; step < 1999; ++step) scale.count_sound_step();
  EXPECT_EQ(scale.factor, 1024);
  scale.count_sound_step();
  EXPECT_EQ(scale.factor, 2048);
}

TEST(Precision, TheFastestIsOneThatTheGpuHasInstructionsFor) {
  const auto fastest_at = [](double capability) {
    Settings settings;
    settings.run.capability = capability;
    return std::string(settings.fastest_precision());
  };
  EXPECT_EQ(fastest_at(6.0), "fp16");
  EXPECT_EQ(fastest_at(6.1), "float32");
  EXPECT_EQ(fastest_at(7.0), "fp16");
  EXPECT_EQ(fastest_at(7.5), "fp16");
  EXPECT_EQ(fastest_at(8.0), "bf16");
}

TEST(Schedule, WarmsUpThenFalls) {
  const Schedule cosine{.type = "cosine", .warmup = {1, Interval::Unit::epochs}, .final_factor = 0.2};
  EXPECT_DOUBLE_EQ(cosine.factor_at(1, 110, 10), 0.1);
  EXPECT_DOUBLE_EQ(cosine.factor_at(10, 110, 10), 1);
  EXPECT_DOUBLE_EQ(cosine.factor_at(61, 110, 10), 0.6);
  EXPECT_NEAR(cosine.factor_at(110, 110, 10), 0.2, 1e-3);
  const Schedule steps{.type = "step", .at = {{80}, {10, Interval::Unit::epochs}}};
  EXPECT_DOUBLE_EQ(steps.factor_at(80, 120, 10), 1);
  EXPECT_DOUBLE_EQ(steps.factor_at(81, 120, 10), 0.1);
  EXPECT_DOUBLE_EQ(steps.factor_at(101, 120, 10), 0.01);
}

TEST(MultiboxLoss, SumsOverMatchesAndHardNegativesOfEachImage) {
  std::vector<Box> priors;
  for (const float x : {0.0F, 20.0F, 40.0F, 60.0F, 80.0F}) priors.push_back({x, 0, x + 10, 10});
  // The first image has one box, 2 pixels off the first prior; the second has none, however wrong its logits.
  const at::Tensor boxes = at::tensor({2.0F, 0.0F, 12.0F, 10.0F, 0.0F, 0.0F, 0.0F, 0.0F}).view({2, 1, 4});
  const at::Tensor labels = at::tensor({0, -1}, at::kLong).view({2, 1});
  const at::Tensor logits =
      at::stack({at::zeros({2, 5}), at::tensor({1.0F, 2.0F, -5.0F, 0.0F, -1.0F}).expand({2, 5})}, 2);
  const Loss loss = models::multibox_loss(at::zeros({2, 5, 4}), logits, priors, boxes, labels);
  const auto softplus = [](double x) { return std::log1p(std::exp(x)); };
  EXPECT_NEAR(loss.sum.item<double>(), (2 - 0.5) + softplus(-1) + softplus(2) + softplus(0) + softplus(-1), 1e-5);
  EXPECT_EQ(loss.count.item<int>(), 1);
}

// Whole numbers make many priors tie, and some boxes are equal, tiny, or touch no prior.
TEST(MultiboxLoss, BatchedMakesTheSameChoicesAndGradients) {
  const std::vector<Box> priors = models::make_priors(
      std::array{models::PriorMap{{8, 8}, {8, 8}, 12, 24, {2}}, models::PriorMap{{2, 2}, {32, 32}, 30, 60, {2, 3}}});
  at::manual_seed(3);
  for (const std::int64_t slots : {0, 1, 2, 5, 9, 30, 90}) {
    const at::Tensor corners = at::randint(0, 20, {6, slots, 2}) * 4.0F;
    const at::Tensor boxes = at::cat({corners, corners + at::randint(1, 6, {6, slots, 2}).square()}, 2).to(at::kFloat);
    const at::Tensor labels = at::randint(0, 3, {6, slots}, at::kLong)
                                  .masked_fill(at::arange(slots) >= at::arange(6).unsqueeze(1) * slots / 5, -1);
    const at::Tensor outputs = at::randn({6, std::ssize(priors), 8}).requires_grad_();
    const Loss plain = models::multibox_loss(outputs.slice(2, 0, 4), outputs.slice(2, 4), priors, boxes, labels);
    const Loss batched =
        models::batched_multibox_loss(outputs.slice(2, 0, 4), outputs.slice(2, 4), priors, boxes, labels);
    EXPECT_EQ(batched.count.item<int>(), plain.count.item<int>()) << slots;
    EXPECT_NEAR(batched.sum.item<double>(), plain.sum.item<double>(), 1e-5 * plain.sum.item<double>()) << slots;
    const auto gradient = [&](const Loss& loss) { return torch::autograd::grad({loss.sum}, {outputs})[0]; };
    EXPECT_LT((gradient(batched) - gradient(plain)).abs().max().item<double>(), 1e-5) << slots;
  }
}

TEST(MultiboxLoss, OfBackgroundImagesIsZeroAndStillHasGradients) {
  const at::Tensor outputs = at::ones({2, 1, 6}).requires_grad_();
  const Loss loss = models::multibox_loss(outputs.slice(2, 0, 4), outputs.slice(2, 4), std::array{Box{0, 0, 9, 9}},
                                          at::zeros({2, 0, 4}), at::zeros({2, 0}, at::kLong));
  loss.sum.backward();
  EXPECT_EQ(loss.sum.item<double>(), 0);
  EXPECT_EQ(outputs.grad().abs().sum().item<double>(), 0);
}

}  // namespace
}  // namespace flowrun::train
