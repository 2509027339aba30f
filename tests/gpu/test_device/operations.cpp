// Runs the device's operations on LibTorch's CPU kernels.
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>
#include <optional>
#include <span>

#include "tests/gpu/test_device/twins.hpp"

namespace flowrun::simulation {
namespace {

template <class Change>
void change_tensors(std::span<c10::IValue> values, const Change& change) {
  for (c10::IValue& value : values) {
    if (value.isTensor() && value.toTensor().defined()) value = change(value.toTensor());
    if (!value.isList()) continue;
    const c10::impl::GenericList list = value.toList().copy();
    for (std::size_t i = 0; i < list.size(); ++i) {
      if (const c10::IValue& item = list.get(i); item.isTensor() && item.toTensor().defined()) {
        list.set(i, change(item.toTensor()));
      }
    }
    value = list;
  }
}

// As CUDA's kernels do, those that work value by value take a single number from main memory.
bool may_stay_on_host(const at::Tensor& tensor, const c10::OperatorHandle& operation) {
  return tensor.is_cpu() && tensor.dim() == 0 &&
         (tensor.unsafeGetTensorImpl()->is_wrapped_number() || operation.hasTag(at::Tag::pointwise) ||
          operation.schema().name().ends_with("fill_"));
}

bool starts_a_kernel(const c10::FunctionSchema& schema) {
  const bool is_view = std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !result.alias_info()->isWrite();
  });
  return !is_view && !schema.name().starts_with("aten::empty") && schema.name() != "aten::resize_";
}

// With `widens`, it computes in float32 and rounds only its results, as a GPU's tensor cores do.
void run_on_cpu(const c10::OperatorHandle& operation, c10::Stack& stack, bool widens) {
  const c10::FunctionSchema& schema = operation.schema();
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  std::optional<at::Device> device;
  std::optional<at::ScalarType> type;
  const auto require = [&](at::Device found) {
    TORCH_CHECK(device.value_or(found) == found, schema.name(), " got tensors on ", device.value_or(found), " and on ",
                found);
    device = found;
  };
  Twins twins;
  const std::span arguments = std::span(stack).last(schema.arguments().size());
  change_tensors(arguments, [&](const at::Tensor& tensor) {
    if (may_stay_on_host(tensor, operation)) return tensor;
    require(tensor.device());
    if (!type) type = tensor.scalar_type();
    TORCH_CHECK(!widens || type == tensor.scalar_type(), schema.name(), " got tensors of different types");
    const at::Tensor twin = twins.on_cpu(tensor);
    return widens && at::isReducedFloatingType(twin.scalar_type()) ? twin.to(at::kFloat) : twin;
  });
  for (c10::IValue& argument : arguments) {
    if (!argument.isDevice()) continue;
    require(argument.toDevice().has_index() ? argument.toDevice() : current_test_device());
    argument = at::Device(at::kCPU);
  }
  if (starts_a_kernel(schema)) note_operation(schema.name(), type.value_or(at::ScalarType::Undefined));
  // Indexing has the second tag for its masks, which LibTorch has turned into numbers by now.
  if (operation.hasTag(at::Tag::data_dependent_output) ||
      (operation.hasTag(at::Tag::dynamic_output_shape) && schema.name() != "aten::index")) {
    note_wait(schema.name());
  }

  operation.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  const at::Device target = device.value_or(current_test_device());
  twins.write_back(target);
  change_tensors(std::span(stack).last(schema.returns().size()), [&](const at::Tensor& result) {
    return twins.on_device(widens ? result.to(type.value_or(at::kFloat)) : result, target);
  });
}

void run_plainly(const c10::OperatorHandle& operation, c10::Stack* stack) { run_on_cpu(operation, *stack, false); }
void run_widened(const c10::OperatorHandle& operation, c10::Stack* stack) { run_on_cpu(operation, *stack, true); }

at::Tensor& copy_into(at::Tensor& target, const at::Tensor& source, bool non_blocking) {
  const at::Tensor& host = target.is_cpu() ? target : source;
  TORCH_CHECK(host.is_cpu() || target.device() == source.device(), "a copy from ", source.device(), " to ",
              target.device());
  note_operation("aten::copy_", target.scalar_type());
  if (host.is_cpu() && host.numel() > 0 && !(non_blocking && is_pinned(host))) note_wait("aten::copy_");
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  Twins twins;
  twins.on_cpu(target).copy_(twins.on_cpu(source));
  return target;
}

// A parameter can move here by `set_data`, as it can to a GPU.
bool can_replace_data(const at::Tensor& /*tensor*/, const at::Tensor& /*data*/) { return true; }

}  // namespace

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<run_plainly>());
}

// LibTorch would make these of other operations, where CUDA has a kernel for each.
TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  for (const char* name : {"convolution", "convolution_backward", "mm", "addmm", "bmm"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_widened>());
  }
  // It would take the two losses through their `out` forms, which warn of resizing a result that is one number.
  for (const char* name : {"native_layer_norm", "_foreach_copy_", "_foreach_add_.List", "smooth_l1_loss", "mse_loss"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_plainly>());
  }
  library.impl("copy_", copy_into);
  library.impl("_has_compatible_shallow_copy_type", can_replace_data);
}

}  // namespace flowrun::simulation
