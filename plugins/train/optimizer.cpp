#include "plugins/train/optimizer.hpp"

#include "formats/formatted.hpp"
#include "plugins/train/rates.hpp"
#include "plugins/train/tensors.hpp"

namespace flowrun::train {

Optimizer::Optimizer(OptimizerSettings settings, const std::vector<std::string>& names, const NamedTensors& parameters,
                     const NamedTensors& tables)
    : settings_(std::move(settings)) {
  const double decay = settings_.weight_decay.value_or(settings_.type == "adamw" ? 0.01 : 0);
  for (const auto& [name, own] : rates_of(settings_, names)) rates_[name] = {own.learning_rate, own.decays ? decay : 0};
  std::int64_t total = 0;
  for (const auto& [name, parameter] : parameters) total += parameter.numel();
  const NamedTensors& some = parameters.empty() ? tables : parameters;
  flat_ = at::zeros({total}, some.empty() ? at::Device(at::kCPU) : some[0].second.device());
  std::int64_t offset = 0;
  for (const auto& [name, parameter] : parameters) {
    Group& group = groups_[rates_.at(name)];
    join(group, name, parameter);
    // The fused kernels walk memory, so a gradient and its state have the strides of their parameter.
    group.gradients.push_back(parameter.mutable_grad() =
                                  flat_.as_strided(parameter.sizes(), parameter.strides(), offset));
    offset += parameter.numel();
  }
  for (const auto& [name, table] : tables) join(tables_[name], name, table);
}

void Optimizer::join(Group& group, const std::string& name, const at::Tensor& parameter) const {
  group.names.push_back(name);
  group.parameters.push_back(parameter.detach());
  if (settings_.type != "sgd") {
    group.state["exp_avg"].push_back(at::zeros_like(parameter));
    group.state["exp_avg_sq"].push_back(at::zeros_like(parameter));
  } else if (settings_.momentum > 0) {
    group.state["momentum_buffer"].push_back(at::zeros_like(parameter));
  }
}

void Optimizer::step(double factor, std::span<const TableRows> rows, const std::optional<at::Tensor>& faulty) {
  steps_ += 1;
  for (const auto& [rates, group] : groups_) step(group, rates.first * factor, rates.second, faulty);
  for (const TableRows& own : rows) step_rows(own, factor, faulty);
}

// The rows and their state are taken out, updated as a parameter of their own, and put back.
void Optimizer::step_rows(const TableRows& rows, double factor, const std::optional<at::Tensor>& faulty) const {
  if (rows.indexes.numel() == 0) return;
  const Group& whole = tables_.at(rows.name);
  Group part{.parameters = {whole.parameters[0].index_select(0, rows.indexes)}, .gradients = {rows.gradient}};
  for (const auto& [kind, tensors] : whole.state) part.state[kind] = {tensors[0].index_select(0, rows.indexes)};
  const auto [rate, decay] = rates_.at(rows.name);
  step(part, rate * factor, decay, faulty);
  whole.parameters[0].index_copy_(0, rows.indexes, part.parameters[0]);
  for (const auto& [kind, tensors] : whole.state) tensors[0].index_copy_(0, rows.indexes, part.state[kind][0]);
}

void Optimizer::step(const Group& group, double rate, double decay, const std::optional<at::Tensor>& faulty) const {
  if (settings_.type == "sgd") {
    // With a buffer of zeros, the first step needs no special case.
    const at::TensorList buffers = group.state.empty() ? at::TensorList() : group.state.at("momentum_buffer");
    at::_fused_sgd_(group.parameters, group.gradients, buffers, decay, settings_.momentum, rate, /*dampening=*/0,
                    settings_.nesterov, /*maximize=*/false, /*is_first_step=*/false, /*grad_scale=*/std::nullopt,
                    faulty);
    return;
  }
  const std::vector<at::Tensor> steps(group.parameters.size(), at::full({}, steps_.item(), flat_.options()));
  const auto run = [&](const auto& kernel) {
    kernel(group.parameters, group.gradients, group.state.at("exp_avg"), group.state.at("exp_avg_sq"), at::TensorList(),
           steps, rate, settings_.betas[0], settings_.betas[1], decay, settings_.epsilon, /*amsgrad=*/false,
           /*maximize=*/false, /*grad_scale=*/std::optional<at::Tensor>(), faulty);
  };
  if (settings_.type == "adam") {
    run([](const auto&... arguments) { at::_fused_adam_(arguments...); });
  } else {
    run([](const auto&... arguments) { at::_fused_adamw_(arguments...); });
  }
}

NamedTensors Optimizer::named_state() const {
  NamedTensors named;
  const auto add = [&](const Group& group) {
    for (const auto& [kind, tensors] : group.state) {
      for (std::size_t i = 0; i < tensors.size(); ++i) {
        named.emplace_back(formatted("optimizer/{}/{}", group.names[i], kind), tensors[i]);
      }
    }
  };
  for (const auto& [rates, group] : groups_) add(group);
  for (const auto& [name, group] : tables_) add(group);
  return named;
}

void Optimizer::save(Sample& snapshot, bool lends) const {
  set_key(snapshot, &TrainerState::optimizer, settings_.type);
  add_field(snapshot, "optimizer/steps", steps_);
  for (const auto& [name, tensor] : named_state()) add_field(snapshot, name, tensor, lends);
}

// A parameter that was frozen has no state, and SGD saved none if its momentum was 0.
void Optimizer::load(const Sample& snapshot) {
  if (get_key(snapshot, &TrainerState::optimizer) != settings_.type) return;
  const NamedTensors state = named_state();
  const auto is_saved = [&](const auto& named) { return snapshot.find(named.first).has_value(); };
  // Adam corrects all its means by one count of steps, so it cannot take some of them.
  if (settings_.type != "sgd" && !std::ranges::all_of(state, is_saved)) return;
  load_field(snapshot, "optimizer/steps", steps_);
  for (const auto& named : state) {
    if (is_saved(named)) load_field(snapshot, named.first, named.second);
  }
}

}  // namespace flowrun::train
