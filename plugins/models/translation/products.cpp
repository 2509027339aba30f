#include "plugins/models/translation/products.hpp"

#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/custom_function.h>

namespace flowrun::models {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// It is what PyTorch's own compiler calls. Null if it does not suit that input, or LibTorch was built without it.
const c10::OperatorHandle* one_dnn_for(const at::Tensor& input) {
  static const auto operation = c10::Dispatcher::singleton().findSchema({"mkldnn::_linear_pointwise", ""});
  return operation && input.is_cpu() && product_type(input) == at::kFloat && input.numel() > 0 ? &*operation : nullptr;
}

struct CpuLinear : torch::autograd::Function<CpuLinear> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const std::optional<at::Tensor>& bias) {
    context->save_for_backward({input, weight});
    context->saved_data["has_bias"] = bias.has_value();
    return product(input, weight, bias.value_or(at::Tensor()));
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    const variable_list saved = context->get_saved_variables();
    return {context->needs_input_grad(0) ? product(upstream[0], saved[1].t()) : at::Tensor(),
            context->needs_input_grad(1) ? upstream[0].t().mm(saved[0]) : at::Tensor(),
            context->saved_data["has_bias"].toBool() ? upstream[0].sum(0) : at::Tensor()};
  }
};

struct Turns : torch::CustomClassHolder {
  at::Tensor weight;
  at::Tensor forward_weight;
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> gradients;  // of their outputs

  static Turns& in(const c10::IValue& capsule) { return static_cast<Turns&>(*capsule.toCapsule()); }
};

// Autograd comes here once it has been through every turn.
struct AllTurns : torch::autograd::Function<AllTurns> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& weight, const c10::IValue& turns) {
    context->saved_data["turns"] = turns;
    return at::empty({0}, weight.options());
  }

  static variable_list backward(AutogradContext* context, const variable_list& /*upstream*/) {
    Turns& turns = Turns::in(context->saved_data["turns"]);
    if (turns.inputs.empty()) return {{}, {}};
    return {at::cat(std::exchange(turns.gradients, {})).t().mm(at::cat(std::exchange(turns.inputs, {}))), {}};
  }
};

struct OneTurn : torch::autograd::Function<OneTurn> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& /*ticket*/,
                            const c10::IValue& turns) {
    context->saved_data["turns"] = turns;
    context->save_for_backward({input});
    return product(input, Turns::in(turns).forward_weight);
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    Turns& turns = Turns::in(context->saved_data["turns"]);
    turns.inputs.push_back(context->get_saved_variables()[0].detach());
    turns.gradients.push_back(upstream[0]);
    return {context->needs_input_grad(0) ? product(upstream[0], turns.weight.t()) : at::Tensor(), {}, {}};
  }
};

}  // namespace

at::ScalarType product_type(const at::Tensor& tensor) {
  const at::DeviceType device = tensor.device().type();
  return at::autocast::is_autocast_enabled(device) ? at::autocast::get_autocast_dtype(device) : tensor.scalar_type();
}

at::Tensor product(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  const c10::OperatorHandle* operation = one_dnn_for(input);
  if (operation == nullptr) return at::linear(input, weight, bias.defined() ? bias.to(input.dtype()) : bias);
  const at::NoGradGuard no_gradients;
  // With gaps between its rows, oneDNN would take a kernel that is a hundred times slower.
  const at::Tensor whole = weight.is_non_overlapping_and_dense() ? weight : weight.contiguous();
  std::vector<c10::IValue> stack{
      input, whole, bias.defined() ? c10::IValue(bias) : c10::IValue(), "none", c10::List<std::optional<at::Scalar>>(),
      ""};
  operation->callBoxed(stack);
  return stack[0].toTensor();
}

at::Tensor for_many_products(const at::Tensor& weight) {
  return one_dnn_for(weight) != nullptr ? weight.t().contiguous().t() : weight;
}

at::Tensor dense(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  const at::Tensor rows = input.flatten(0, -2);
  std::vector<std::int64_t> shape = input.sizes().vec();
  shape.back() = weight.size(0);
  if (one_dnn_for(input) == nullptr) return at::linear(rows, weight, bias).view(shape);
  return CpuLinear::apply(rows, weight, bias.defined() ? std::optional(bias) : std::nullopt).view(shape);
}

RepeatedWeight::RepeatedWeight(const at::Tensor& weight) : type_(product_type(weight)) {
  const at::Tensor converted = weight.to(type_).contiguous();
  const auto turns = c10::make_intrusive<Turns>();
  turns->weight = converted.detach();
  turns->forward_weight = for_many_products(turns->weight);
  turns_ = c10::IValue::make_capsule(turns);
  ticket_ = AllTurns::apply(converted, turns_);
}

at::Tensor RepeatedWeight::operator()(const at::Tensor& input) const {
  return OneTurn::apply(input.to(type_), ticket_, turns_);
}

}  // namespace flowrun::models
