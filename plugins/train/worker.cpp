#include "plugins/train/worker.hpp"

#include <ATen/Parallel.h>
#include <ATen/record_function.h>
#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/autograd.h>

#include <flowrun/contracts/batch.hpp>
#include <flowrun/contracts/snapshot.hpp>
#include <mutex>

#include "formats/formatted.hpp"
#include "plugins/train/clipping.hpp"
#include "plugins/train/failure.hpp"
#include "plugins/train/model_probes.hpp"
#include "plugins/train/numerics.hpp"
#include "plugins/train/onnx/export.hpp"
#include "plugins/train/tensors.hpp"

namespace flowrun::train {
namespace {

using contract::Batch;
using contract::StepResult;

// LibTorch has one generator and one thread setting for the process, so replicas take turns at using them.
std::mutex& process_turn() {
  static std::mutex turn;
  return turn;
}

std::shared_ptr<Network> build_network(const Settings& settings, const Replica& replica, const Worker::Builder& build,
                                       TrainerServices& services) {
  const std::scoped_lock lock(process_turn());
  at::set_num_threads(replica.threads);
  at::init_num_threads();
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  at::manual_seed(Random(std::uint64_t(settings.run.seed)).keyed("weights").bits());
  // The first weights are drawn on the CPU, so they are the same on every device.
  std::shared_ptr<Network> network = build(services);
  const at::Device device = torch_device(replica);
  for (const at::Tensor& tensor : network->parameters()) {
    tensor.set_data(laid_out(tensor.detach().to(device), settings));
  }
  for (const at::Tensor& tensor : network->buffers()) tensor.set_data(tensor.to(device));
  return network;
}

NamedTensors trainable(const Network& network) {
  NamedTensors parameters = network.named_parameters().pairs();
  std::erase_if(parameters, [](const auto& named) { return !named.second.requires_grad(); });
  return parameters;
}

// Those of them whose gradients are `sparse`, or the others.
NamedTensors trainable(const Network& network, const Settings& settings, bool sparse) {
  NamedTensors parameters = trainable(network);
  std::erase_if(parameters, [&](const auto& named) {
    return (std::ranges::count(settings.sparse_parameters, named.first) > 0) != sparse;
  });
  return parameters;
}

}  // namespace

Worker::Worker(const Settings& settings, const Replica& replica, const Builder& build)
    : settings_(settings),
      replica_(replica),
      partners_(get_key(replica.exchange, &contract::Exchange::local_steps) ? Replica{.device = replica.device}
                                                                            : replica),
      device_(torch_device(replica)),
      on_device_(device_),
      services_(partners_, settings.batch_norm, settings.run.seed),
      network_(build_network(settings, replica, build, services_)),
      figure_names_(network_->figure_names()),
      optimizer_(settings.optimizer, network_->named_parameters().keys(), trainable(*network_, settings, false),
                 trainable(*network_, settings, true)),
      buckets_(partners_, trainable(*network_, settings, false), optimizer_.gradients()) {
  for (const auto& [name, table] : trainable(*network_, settings, true)) services_.row_gradients.add_table(name, table);
  if (settings.batch_norm == "groups" && partners_.count != replica.count && settings.groups() < replica.count &&
      !settings.run.applies_checkpoint) {
    throw Refusal(
        "a batch has fewer groups than there are replicas, and with `local_steps` those without any would hold the "
        "mean back\n  lower the trainer's `batch_norm_group`, or use fewer replicas");
  }
  if (partners_.count != replica.count) averaging_.emplace(replica, trainable(*network_), network_->buffers());
  if (settings.ema > 0 && !trainable(*network_).empty()) ema_.emplace(*network_);
  if (settings.precision == "fp16") loss_scale_ = LossScale::first_for(settings.run.batch_size);
  if (settings.batch_norm == "groups") services_.norm.statistics.emplace(network_->buffers(), device_);
  services_.norm.before_backward_exchange = [this] { buckets_.send_agreed(); };
}

Value Worker::train(Sample& batch, std::int64_t step) {
  RECORD_USER_SCOPE("train");
  return in_plain_words(settings_, replica_, false, [&] { return take_step(batch, step); });
}

Value Worker::take_step(Sample& batch, std::int64_t number) {
  const auto attributes = from_value<Batch>(batch.attributes());
  Value pending = to_value(StepResult{.pending = true});
  apply_numerics(settings_);
  std::vector<Part> parts = parts_of(batch, device_, settings_);
  // Momentum and decay would move the weights even without a sample.
  if (attributes.no_update) {
    if (averaging_) averaging_->advance(number);
    return Value::table({{key_name(&StepResult::loss), Value()}, {key_name(&StepResult::skipped), true}});
  }
  if (!has_probed_) probe(parts, number);
  std::optional<Trace> trace;
  if (attributes.trace) trace.emplace();
  network_->train();
  // A step that is skipped must leave the running statistics alone too.
  const bool may_skip = settings_.skip_non_finite > 0;
  const std::vector<at::Tensor> buffers = may_skip ? network_->buffers() : std::vector<at::Tensor>();
  std::vector<at::Tensor> buffers_before(buffers.size());
  std::ranges::transform(buffers, buffers_before.begin(), [](const at::Tensor& buffer) { return buffer.clone(); });

  // A sum and a count for the loss, and for each further figure.
  const at::Tensor totals = at::zeros({1 + std::ssize(figure_names_), 2}, at::dtype(at::kDouble).device(device_));
  for (const Part& part : parts) {
    const Forward pass = forward(part, number, trace ? &*trace : nullptr);
    if (&part == &parts.front()) {
      if (!conclude_queued_step()) return pending;
      optimizer_.gradients().zero_();
    }
    if (&part == &parts.back()) buckets_.arm(!part.keys.empty(), pass.makes_exchanges);
    backward(pass, totals);
  }
  Mark backward_done(device_, /*timed=*/true);
  buckets_.finish();
  RowGradients& rows = services_.row_gradients;
  rows.exchange();
  exchange_totals(totals);
  Mark exchanged(device_, /*timed=*/true);
  std::vector<at::Tensor> gradients{optimizer_.gradients()};
  if (!rows.tables().empty()) gradients.push_back(rows.gradients());
  // A step that is skipped would leave `flowrun parity` nothing to compare.
  if (trace && loss_scale_ && loss_scale_->can_shrink() && !at::cat(gradients).isfinite().all().item<bool>()) {
    loss_scale_->shrink();
    return take_step(batch, number);
  }

  const double scale = loss_scale_ ? loss_scale_->factor : 1;
  const at::Tensor count = totals[0][1].masked_fill(totals[0][1] <= 0, 1);  // it may be a fraction
  const at::Tensor divisor = loss_scale_ ? count * scale : count;
  std::optional<LayerNorms> norms;
  if (attributes.norms) norms.emplace(trainable(*network_), rows.tables(), divisor);
  if (trace) trace->write(batch, trainable(*network_), rows.tables(), divisor);
  const at::Tensor figures = at::stack({totals[0][0] / count, average_and_clip(gradients, divisor, settings_)});
  const double factor = settings_.schedule.factor_at(number, settings_.run.steps, settings_.run.steps_per_epoch);
  Step step{number,
            settings_.optimizer.learning_rate * factor,
            averaging_ ? averaging_->bytes() : buckets_.bytes() + rows.bytes(),
            std::move(parts),
            send_to_host(figures),
            send_to_host(totals),
            Mark(device_),
            {std::move(backward_done), std::move(exchanged)},
            loss_scale_ ? std::optional(scale) : std::nullopt};
  Value result = pending;
  if (is_queued(replica_) && !may_skip) {
    const at::Tensor faulty = figures.isfinite().all().logical_not_().to(at::kFloat);
    optimizer_.step(factor, rows.tables(), faulty);
    update_ema(number, faulty);
    if (norms) norms->finish();
    step.norms = std::move(norms);
    step.has_stepped = true;
    queued_.emplace(std::move(step));
  } else if (result = result_of(step); get_key(result, &StepResult::skipped).value_or(false)) {
    // Before an overflow, the forward pass was sound.
    for (std::size_t i = 0; i < buffers.size() && !overflowed(step); ++i) buffers[i].copy_(buffers_before[i]);
  } else {
    optimizer_.step(factor, rows.tables());
    update_ema(number, std::nullopt);
    if (norms) norms->finish();
    if (norms) set_key(result, &StepResult::layers, norms->table());
  }
  if (averaging_) averaging_->advance(number);
  return result;
}

void Worker::probe(const std::vector<Part>& parts, std::int64_t step) {
  const auto part = std::ranges::find_if(parts, [](const Part& each) { return !each.keys.empty(); });
  if (part == parts.end()) return;
  has_probed_ = true;
  const std::scoped_lock lock(process_turn());
  services_.begin_evaluation();
  services_.norm.set_apart(true);
  if (step == 1) require_fitting_outputs(*network_, part->tensors, settings_);
  require_mixed_labels_read(*network_, part->tensors, settings_);
  services_.norm.set_apart(false);
}

Worker::Forward Worker::forward(const Part& part, std::int64_t step, Trace* trace) {
  const bool masked = part.keys.empty();
  if (masked && !services_.norm.exchanges()) return {};
  Tensors tensors = masked ? network_->dummy_batch() : part.tensors;
  if (tensors.empty()) return {};
  for (auto& [name, tensor] : tensors) {
    if (std::ranges::count(settings_.host_fields, name) == 0) tensor = tensor.to(device_);
  }
  services_.begin(step, part.keys);
  services_.norm.set_groups(part.groups);
  const Autocast autocast(settings_, device_);
  const std::unique_ptr<LayerWatch> watch = trace != nullptr && !masked ? trace->watch(*network_, part) : nullptr;
  services_.norm.set_masked(masked);
  const Loss loss = network_->loss(tensors);
  services_.norm.set_masked(false);
  Forward pass{masked ? Loss{} : loss, services_.norm.take_roots()};
  pass.makes_exchanges = !pass.roots.empty();
  return pass;
}

void Worker::backward(const Forward& pass, const at::Tensor& totals) {
  std::vector<at::Tensor> roots = pass.roots;
  // Nothing reads the gradients of BatchNorm's roots, and LibTorch would launch a kernel to make each.
  std::vector<at::Tensor> gradients(roots.size(), roots.empty() ? at::Tensor() : at::zeros_like(roots[0]));
  if (const at::Tensor& loss = pass.loss.sum; loss.defined()) {
    if (loss.requires_grad()) {
      roots.push_back(loss);
      gradients.push_back(at::full_like(loss, loss_scale_ ? loss_scale_->factor : 1));
    }
    if (!roots.empty()) torch::autograd::backward(roots, gradients);
    totals.add_(tally(pass.loss));
  } else if (!roots.empty()) {
    // Unlike backward, this leaves the parameters' gradients as they are.
    std::vector<at::Tensor> parameters;
    for (const auto& [name, parameter] : trainable(*network_)) parameters.push_back(parameter);
    torch::autograd::grad(roots, parameters, gradients, false, false, /*allow_unused=*/true);
  }
}

// The statistics of BatchNorm's groups travel along, and so cost no exchange of their own.
void Worker::exchange_totals(const at::Tensor& totals) {
  std::optional<GroupStatistics>& statistics = services_.norm.statistics;
  if (!statistics) return partners_.sum(lend(partners_, totals));
  const at::Tensor all = at::cat({totals.flatten(), statistics->take_sums()});
  partners_.sum(lend(partners_, all));
  totals.copy_(all.narrow(0, 0, totals.numel()).view_as(totals));
  statistics->update_buffers(all.slice(0, totals.numel()));
}

at::Tensor Worker::tally(const Loss& loss) const {
  TORCH_CHECK(loss.figures.size() == figure_names_.size(), "the model names ", figure_names_.size(),
              " figures, and gives ", loss.figures.size());
  std::vector<at::Tensor> numbers{loss.sum, loss.count};
  for (const Loss::Figure& figure : loss.figures) numbers.insert(numbers.end(), {figure.sum, figure.count});
  for (at::Tensor& number : numbers) {
    number = number.detach().reshape({});
    number = number.device() == device_ ? number.to(at::kDouble)
                                        : at::full({}, number.item(), at::dtype(at::kDouble).device(device_));
  }
  return at::stack(numbers).view({-1, 2});
}

// Only an overflow lets the run go on after a faulty step, so only fp16 pays for the slower way. It takes that way even
// where the step is known to be sound, or the rounding would depend on `skip_non_finite`.
void Worker::update_ema(std::int64_t step, const std::optional<at::Tensor>& faulty) {
  if (!ema_) return;
  if (!loss_scale_) return ema_->update(settings_.ema_decay_at(step));
  ema_->update(settings_.ema_decay_at(step), faulty ? *faulty : at::zeros({}, device_));
}

// Whether the loss's scale was too large for the step. The first call waits for the figures, and adjusts the scale.
bool Worker::overflowed(Step& step) {
  if (!loss_scale_ || step.overflowed) return step.overflowed.value_or(false);
  step.ready.wait();
  const bool result = std::isfinite(step.loss()) && !std::isfinite(step.gradient_norm()) && loss_scale_->can_shrink();
  if (result) loss_scale_->shrink();
  if (result && step.has_stepped) optimizer_.forget_step();
  if (step.is_finite()) loss_scale_->count_sound_step();
  step.overflowed = result;
  return result;
}

Value Worker::result_of(Step& step) {
  step.ready.wait();
  partners_.finish_sums();  // fails if an exchange was broken off
  const bool overflow = overflowed(step);
  if (step.is_finite()) {
    skipped_in_a_row_ = 0;
  } else if (!overflow) {
    skip_or_stop(step, std::isfinite(step.loss()) ? "gradient" : "loss");
  }
  return step.result(figure_names_, /*times_exchange=*/!device_.is_cpu() && partners_.count > 1);
}

// False if it has failed. `collect` throws that, so that the host names the right step.
bool Worker::conclude_queued_step() {
  if (std::optional<Step> step = std::exchange(queued_, std::nullopt)) {
    try {
      results_.push_back(in_plain_words(settings_, replica_, false, [&] { return result_of(*step); }));
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
  }
  return !failure_;
}

Value Worker::collect() {
  if (results_.empty() && !conclude_queued_step()) std::rethrow_exception(failure_);
  Value result = results_.at(0);
  results_.pop_front();
  return result;
}

void Worker::skip_or_stop(const Step& step, const char* what) {
  const Autocast autocast(settings_, device_);
  services_.norm.set_apart(true);
  const std::string fault = formatted("the {} is not finite, {}", what,
                                      explain_non_finite(*network_, step.parts, partners_, [&](const Part& part) {
                                        services_.begin(step.number, part.keys);
                                      }));
  services_.norm.set_apart(false);
  if (++skipped_in_a_row_ > settings_.skip_non_finite) {
    throw Error(formatted(
        "{}\n  no update is made{}, and a run resumes from its last checkpoint. Check those samples, lower "
        "optimizer.learning_rate, lengthen schedule.warmup, or set clip_norm; skip_non_finite skips such steps{}",
        fault, skipped_in_a_row_ > 1 ? formatted(", as in the {} steps before", skipped_in_a_row_ - 1) : "",
        loss_scale_ ? "\n  fp16 holds no number above 65,504, which float32 and bf16 do" : ""));
  }
  if (partners_.rank == 0) {
    settings_.node.report({"step_not_finite", Action::skipped, "", 0, formatted("at step {}, {}", step.number, fault)});
  }
}

void Worker::settle() {
  // The validation chain is about to allocate its batches.
  if (!std::exchange(has_settled_, true)) release_cached_memory(device_);
  if (averaging_) {
    averaging_->settle();
    if (ema_) averaging_->equalize(ema_->parameters(), ema_->buffers());
    return;
  }
  if (settings_.batch_norm != "local") return;
  // The first replica's running statistics are the ones that are saved, so all evaluate with them.
  for (const at::Tensor& buffer : network_->buffers()) replica_.broadcast(lend(replica_, buffer));
  if (!ema_) return;
  for (const at::Tensor& buffer : ema_->buffers()) replica_.broadcast(lend(replica_, buffer));
}

void Worker::evaluate(Sample& batch) {
  RECORD_USER_SCOPE("evaluate");
  in_plain_words(settings_, replica_, true, [&] {
    apply_numerics(settings_);
    const at::NoGradGuard no_gradients;
    const WeightAverage::InUse averaged(ema_);
    network_->eval();
    services_.begin_evaluation();
    if (get_key(batch, &contract::OnnxExport::onnx_file)) return export_onnx(*network_, batch, settings_);
    const Autocast autocast(settings_, device_);
    const Prediction prediction = network_->predict(tensors_of(batch, device_, settings_));
    if (prediction.loss.sum.defined()) {
      const at::Tensor totals = tally(prediction.loss).cpu();
      const double* pair = totals.const_data_ptr<double>();
      set_key(batch, &Batch::loss_sum, pair[0]);
      set_key(batch, &Batch::loss_count, pair[1]);
      ByName<contract::Figure> figures;
      for (const std::string& name : figure_names_) {
        pair += 2;
        figures.entry(name) = {pair[0], pair[1]};
      }
      set_key(batch, &Batch::figures, figures);
    }
    for (const auto& [name, output] : prediction.outputs) {
      add_field(batch, name, at::isReducedFloatingType(output.scalar_type()) ? output.to(at::kFloat) : output);
    }
    Mark(device_).wait();
  });
}

void Worker::save(Sample& snapshot) {
  if (queued_) overflowed(*queued_);  // which changes the scale and the optimizer
  // A copy lets training go on while it is written, which is not worth that much memory.
  constexpr std::size_t most_copied = std::size_t{1} << 30U;
  const NamedTensors state = state_of(*network_);
  NamedTensors raw;
  if (ema_) {
    raw = trainable(*network_);
    std::ranges::copy(network_->named_buffers().pairs(), std::back_inserter(raw));
  }
  const bool lends = get_key(snapshot, &contract::Snapshot::may_lend).value_or(false) &&
                     bytes_of(state) + bytes_of(raw) + bytes_of(optimizer_.named_state()) > most_copied;
  for (const auto& [name, tensor] : raw) add_field(snapshot, "raw/" + name, tensor, lends);
  {
    const WeightAverage::InUse averaged(ema_);
    for (const auto& [name, tensor] : state) add_field(snapshot, "model/" + name, tensor, lends);
  }
  optimizer_.save(snapshot, lends);
  set_key(snapshot, &TrainerState::skipped_in_a_row, skipped_in_a_row_);
  if (!loss_scale_) return;
  set_key(snapshot, &TrainerState::loss_scale, loss_scale_->factor);
  set_key(snapshot, &TrainerState::steps_at_loss_scale, loss_scale_->sound_steps);
}

void Worker::load(const Sample& snapshot) {
  const NamedTensors state = state_of(*network_);
  for (const auto& [name, tensor] : state) load_field(snapshot, "model/" + name, tensor);
  for (const Field& field : snapshot.fields()) {
    if (!field.name.starts_with("model/") ||
        std::ranges::count(state, field.name.substr(6), &NamedTensors::value_type::first) > 0) {
      continue;
    }
    throw Refusal(formatted(
        "it has {}, which this model lacks\n  leave the model as it was, or start a new run from it with `weights`",
        field.name.substr(6)));
  }
  if (settings_.run.applies_checkpoint) return;
  if (ema_) ema_->reset();
  // Also without `ema`, which --resume may have switched off.
  for (const auto& [name, tensor] : state) {
    if (snapshot.find("raw/" + name)) load_field(snapshot, "raw/" + name, tensor);
  }
  optimizer_.load(snapshot);
  skipped_in_a_row_ = get_key(snapshot, &TrainerState::skipped_in_a_row);
  if (const std::optional<double> factor = get_key(snapshot, &TrainerState::loss_scale); factor && loss_scale_) {
    loss_scale_ = LossScale{*factor, get_key(snapshot, &TrainerState::steps_at_loss_scale)};
  }
}

}  // namespace flowrun::train
