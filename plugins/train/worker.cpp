#include "plugins/train/worker.hpp"

#include <ATen/Parallel.h>
#include <c10/core/AutogradState.h>

#include <array>
#include <format>
#include <mutex>

#include "formats/text.hpp"
#include "plugins/train/tensors.hpp"

namespace flowrun::train {
namespace {

// Convolutions on the CPU run about 1.4 times as fast with the channels last.
at::Tensor channels_last(const at::Tensor& tensor) {
  return tensor.dim() == 4 ? tensor.contiguous(at::MemoryFormat::ChannelsLast) : tensor;
}

std::shared_ptr<Network> build_network(const Settings& settings, const Replica& replica, const Worker::Builder& build,
                                       TrainerServices& services) {
  // LibTorch has one generator and one thread setting for the process, so replicas take turns, each from the same seed.
  static std::mutex turn;
  const std::scoped_lock lock(turn);
  at::set_num_threads(replica.threads);
  at::init_num_threads();
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  at::manual_seed(Random(std::uint64_t(settings.seed)).keyed("weights").bits());
  std::shared_ptr<Network> network = build(services);
  for (const at::Tensor& parameter : network->parameters()) parameter.set_data(channels_last(parameter.detach()));
  return network;
}

std::vector<std::pair<std::string, at::Tensor>> trainable(const Network& network) {
  std::vector<std::pair<std::string, at::Tensor>> parameters = network.named_parameters().pairs();
  std::erase_if(parameters, [](const auto& named) { return !named.second.requires_grad(); });
  return parameters;
}

std::vector<std::pair<std::string, at::Tensor>> state_of(const Network& network) {
  std::vector<std::pair<std::string, at::Tensor>> state = network.named_parameters().pairs();
  std::ranges::copy(network.named_buffers().pairs(), std::back_inserter(state));
  return state;
}

Tensors tensors_of(const Sample& batch) {
  Tensors tensors;
  for (const Field& field : batch.fields()) {
    const at::Tensor tensor = borrow(batch.read(field.name));
    tensors[field.name] = field.meaning == Meaning::image ? channels_last(tensor) : tensor;
  }
  return tensors;
}

// LibTorch's messages end in a stack trace, which is no use to a user.
template <class Body>
auto without_trace(const Body& body) {
  try {
    return body();
  } catch (const c10::Error& error) {
    throw Error(error.what_without_backtrace());
  }
}

}  // namespace

Worker::Worker(const Settings& settings, const Replica& replica, const Builder& build)
    : settings_(settings),
      replica_(replica),
      norm_(replica, settings.batch_norm),
      network_(build_network(settings, replica, build, norm_)),
      optimizer_(settings.optimizer, trainable(*network_)) {}

Value Worker::train(const Sample& batch, std::int64_t step) {
  const Tensors tensors = tensors_of(batch);
  const bool masked = tensors.empty();
  const at::Tensor& gradients = optimizer_.gradients();
  gradients.zero_();
  network_->train();
  norm_.set_masked(masked);
  std::array<double, 2> totals{};
  without_trace([&] {
    const Loss loss = network_->loss(masked ? network_->dummy_batch() : tensors);
    loss.sum.backward();
    if (!masked) totals = {loss.sum.item<double>(), loss.count.item<double>()};
  });
  if (masked) gradients.zero_();
  replica_.sum(Tensor::over(std::span(totals)));
  replica_.sum(borrow(gradients));
  const double count = std::max(1.0, totals[1]);
  gradients.div_(count);

  const double norm = clip(gradients);
  if (!std::isfinite(totals[0]) || !std::isfinite(norm)) {
    throw Error(
        std::format("the {} is not finite, so the weights stay as they were; this replica's samples are: {}\n"
                    "  lower optimizer.learning_rate, lengthen schedule.warmup, or set clip_norm",
                    std::isfinite(totals[0]) ? "gradient" : "loss", join(batch.attributes()["keys"].texts())));
  }
  const double rate = settings_.optimizer.learning_rate *
                      settings_.schedule.factor_at(step, settings_.steps, settings_.steps_per_epoch);
  optimizer_.step(rate);
  if (settings_.batch_norm == "local") share_buffers();
  return Value::table({{"loss", totals[0] / count},
                       {"learning_rate", rate},
                       {"gradient_norm", norm},
                       {"gradient_bytes", replica_.count > 1 ? gradients.nbytes() : 0}});
}

// Returns the norm from before.
double Worker::clip(const at::Tensor& gradients) const {
  const auto norm = at::linalg_vector_norm(gradients, 2, std::nullopt, false, at::kDouble).item<double>();
  if (settings_.clip_norm && norm > *settings_.clip_norm) gradients.mul_(*settings_.clip_norm / norm);
  if (settings_.clip_value) gradients.clamp_(-*settings_.clip_value, *settings_.clip_value);
  return norm;
}

// The first replica's running statistics are the ones that are saved, so all evaluate with them.
void Worker::share_buffers() const {
  for (const at::Tensor& buffer : network_->buffers()) replica_.broadcast(borrow(buffer));
}

void Worker::evaluate(Sample& batch) {
  const at::NoGradGuard no_gradients;
  network_->eval();
  const Prediction prediction = without_trace([&] { return network_->predict(tensors_of(batch)); });
  batch.set_attribute("loss_sum", prediction.loss.sum.item<double>());
  batch.set_attribute("loss_count", prediction.loss.count.item<double>());
  for (const auto& [name, output] : prediction.outputs) add_field(batch, name, output);
}

void Worker::save(Sample& snapshot) const {
  for (const auto& [name, tensor] : state_of(*network_)) add_field(snapshot, "model/" + name, tensor);
  optimizer_.save(snapshot);
}

void Worker::load(const Sample& snapshot) {
  for (const auto& [name, tensor] : state_of(*network_)) load_field(snapshot, "model/" + name, tensor);
  optimizer_.load(snapshot);
}

}  // namespace flowrun::train
