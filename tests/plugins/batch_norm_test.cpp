// Our BatchNorm against LibTorch's own in double, on the CPU's path and on a GPU's.
#include "plugins/train/batch_norm.hpp"

#include <torch/csrc/autograd/autograd.h>

#include <barrier>
#include <numeric>
#include <thread>

#include "plugins/train/tensors.hpp"
#include "tests/support/files.hpp"

namespace flowrun::train {
namespace {

void expect_close(const at::Tensor& found, const at::Tensor& expected, double bound = 1e-5) {
  EXPECT_LE((found - expected).abs().max().item<double>(), bound * expected.abs().max().item<double>());
}

at::Tensor leaf(const at::Tensor& tensor, at::ScalarType type = at::kFloat) {
  return tensor.detach().to(type, false, true).requires_grad_();
}

BatchNormState copy_of(const BatchNormState& state, at::ScalarType type = at::kFloat) {
  return {leaf(state.weight, type), leaf(state.bias, type), state.running_mean.to(type, false, true),
          state.running_var.to(type, false, true), state.num_batches_tracked.clone()};
}

struct NormCase {
  explicit NormCase(at::IntArrayRef shape)
      : input(leaf(at::randn(shape) * 3 + 2)),
        upstream(at::randn(shape)),
        state{leaf(at::randn({shape[1]})), leaf(at::randn({shape[1]})), at::randn({shape[1]}), at::rand({shape[1]}) + 1,
              at::zeros({}, at::kLong)} {}

  at::Tensor reference(const at::Tensor& rows, bool training = true) const {
    return at::batch_norm(rows, exact.weight, exact.bias, exact.running_mean, exact.running_var, training, 0.1, 1e-5,
                          false);
  }

  void expect_as_exact(const at::Tensor& output, const at::Tensor& expected) const {
    expect_close(output, expected);
    expect_close(input.grad(), exact_input.grad());
    expect_close(state.weight.grad(), exact.weight.grad());
    expect_close(state.bias.grad(), exact.bias.grad());
    expect_close(state.running_mean, exact.running_mean, 1e-6);
    expect_close(state.running_var, exact.running_var, 1e-6);
  }

  at::Tensor input;
  at::Tensor upstream;
  BatchNormState state;
  at::Tensor exact_input = leaf(input, at::kDouble);
  BatchNormState exact = copy_of(state, at::kDouble);
};

const std::array<std::string, 2> both_paths{"cpu", "simulated_gpu:0"};

TEST(BatchNorm, MatchesLibTorchInDouble) {
  at::manual_seed(1);
  for (const std::vector<std::int64_t>& shape :
       {std::vector<std::int64_t>{4, 16, 33, 31}, {3, 7, 5, 5}, {2, 200, 3, 3}, {9, 5}}) {
    for (const std::string mode : {"sync", "frozen"}) {
      for (const bool relu : {false, true}) {
        for (const std::string& device : both_paths) {
          SCOPED_TRACE(c10::str(at::IntArrayRef(shape), " ", mode, " ", relu, " ", device));
          const NormCase test(shape);
          at::Tensor expected = test.reference(test.exact_input, mode != "frozen");
          if (relu) expected = expected.relu();
          expected.backward(test.upstream.to(at::kDouble));
          SharedNorm norm({.device = device}, mode);
          const at::Tensor output = norm.batch_norm(test.input, test.state, true, relu);
          output.backward(test.upstream);
          test.expect_as_exact(output, expected);
        }
      }
    }
  }
}

TEST(BatchNorm, InBfloat16OnlyRoundsItsResults) {
  at::manual_seed(1);
  const at::Tensor values = at::randn({4, 24, 9, 9}, at::kBFloat16);
  const at::Tensor upstream = at::randn_like(values);
  const auto run = [&](at::ScalarType type) {
    const at::Tensor input = values.to(type, false, true).requires_grad_();
    const Replica alone;
    SharedNorm norm(alone, "sync");
    const at::Tensor output = norm.batch_norm(
        input,
        {at::ones({24}).requires_grad_(), at::zeros({24}), at::zeros({24}), at::ones({24}), at::zeros({}, at::kLong)},
        true, true);
    output.backward(upstream.to(type));
    return at::stack({output, input.grad()});
  };
  EXPECT_TRUE(run(at::kBFloat16).equal(run(at::kFloat).to(at::kBFloat16)));
}

TEST(BatchNorm, InGroupsNormalisesEachAloneAndMovesItsStatisticsOnceToTheirMean) {
  at::manual_seed(1);
  for (const std::vector<std::int64_t>& groups : {std::vector<std::int64_t>{4, 3, 4, 1}, {5}}) {
    for (const std::string& device : both_paths) {
      const std::int64_t samples = std::reduce(groups.begin(), groups.end());
      const NormCase test({samples, 6, 3, 2});
      std::vector<at::Tensor> outputs;
      test.exact.running_mean.mul_(0.9);
      test.exact.running_var.mul_(0.9);
      for (const at::Tensor& rows : test.exact_input.split_with_sizes(groups)) {
        outputs.push_back(at::batch_norm(rows, test.exact.weight, test.exact.bias, {}, {}, true, 0, 1e-5, false));
        const at::Tensor values = rows.detach().transpose(0, 1).flatten(1);
        test.exact.running_mean.add_(values.mean(1), 0.1 * double(rows.size(0)) / double(samples));
        test.exact.running_var.add_(values.var(at::IntArrayRef{1}), 0.1 * double(rows.size(0)) / double(samples));
      }
      at::cat(outputs).backward(test.upstream.to(at::kDouble));

      SharedNorm norm({.device = device}, "groups");
      const at::Tensor unused = at::full({2}, std::numeric_limits<float>::infinity());
      GroupStatistics& statistics = norm.statistics.emplace(
          std::vector{unused, test.state.running_mean, test.state.running_var, test.state.num_batches_tracked},
          at::kCPU);
      norm.set_groups(groups);
      const at::Tensor output = norm.batch_norm(test.input, test.state, true, false);
      output.backward(test.upstream);
      statistics.update_buffers(statistics.take_sums());
      test.expect_as_exact(output, at::cat(outputs));
      EXPECT_EQ(test.state.num_batches_tracked.item<int>(), 1);
      EXPECT_TRUE(unused.isinf().all().item<bool>());
    }
  }
}

// Adds up the tensors of three threads.
struct ThreeThreads {
  static flowrun_status sum(void* instance, std::int32_t rank, const flowrun_tensor* raw) {
    auto& self = *static_cast<ThreeThreads*>(instance);
    const at::Tensor own = self.terms.at(std::size_t(rank)) = borrow(Tensor::from(*raw));
    self.meeting.arrive_and_wait();
    const at::Tensor total = self.terms[0] + self.terms[1] + self.terms[2];
    self.meeting.arrive_and_wait();
    own.copy_(total);
    return FLOWRUN_OK;
  }

  std::array<at::Tensor, 3> terms;
  std::barrier<> meeting{3};
};

// A replica without samples runs a dummy. Returns each one's state.
std::array<BatchNormState, 3> run_on_three(const NormCase& test, const std::string& device,
                                           const std::array<std::int64_t, 3>& samples,
                                           std::vector<at::Tensor>& outputs) {
  ThreeThreads threads;
  const flowrun_collective collective{.sum = ThreeThreads::sum};
  std::array states{copy_of(test.state), copy_of(test.state), copy_of(test.state)};
  const std::vector<at::Tensor> upstream = test.upstream.split_with_sizes(samples);
  outputs = test.input.split_with_sizes(samples);
  std::vector<std::jthread> replicas;
  for (const std::size_t rank : {0, 1, 2}) {
    replicas.emplace_back([&, rank] {
      SharedNorm norm({int(rank), 3, 1, device, &collective, &threads}, "sync");
      const bool masked = samples[rank] == 0;
      norm.set_masked(masked);
      const at::Tensor output =
          norm.batch_norm(masked ? at::ones({1, test.input.size(1), 2}) : outputs[rank], states[rank], true, false);
      masked ? torch::autograd::backward(norm.take_roots()) : output.backward(upstream[rank]);
      if (!masked) outputs[rank] = output;
    });
  }
  replicas.clear();
  return states;
}

TEST(BatchNorm, OverReplicasMatchesLibTorchOnTheWholeBatchWhileTheFirstHasNoSample) {
  at::manual_seed(1);
  for (const std::string& device : both_paths) {
    const NormCase test({5, 4});
    const at::Tensor expected = test.reference(test.exact_input);
    expected.backward(test.upstream.to(at::kDouble));
    std::vector<at::Tensor> outputs;
    const std::array states = run_on_three(test, device, {0, 1, 4}, outputs);
    expect_close(at::cat(outputs), expected);
    expect_close(test.input.grad(), test.exact_input.grad());
    expect_close(states[0].weight.grad() + states[1].weight.grad() + states[2].weight.grad(), test.exact.weight.grad());
    for (const BatchNormState& state : states) {
      expect_close(state.running_mean, test.exact.running_mean);
      expect_close(state.running_var, test.exact.running_var);
      EXPECT_EQ(state.num_batches_tracked.item<int>(), 1);
    }
  }
}

TEST(BatchNorm, OverReplicasOneValueHasNoVarianceAndNoneMovesNothing) {
  for (const std::string& device : both_paths) {
    for (const std::int64_t samples : {0, 1}) {
      const NormCase test({samples, 4});
      std::vector<at::Tensor> outputs;
      for (const BatchNormState& state : run_on_three(test, device, {0, samples, 0}, outputs)) {
        expect_close(state.running_var, test.state.running_var * (samples == 0 ? 1 : 0.9));
        expect_close(state.running_mean, test.state.running_mean.lerp(test.input.sum(0), samples == 0 ? 0 : 0.1));
        EXPECT_EQ(state.num_batches_tracked.item<int>(), samples);
      }
    }
  }
}

}  // namespace
}  // namespace flowrun::train
