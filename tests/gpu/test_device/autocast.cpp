// The device rounds under autocast by CUDA's own lists of operations.
#include <ATen/autocast_mode.h>
#include <torch/library.h>

// LibTorch's macros need to stand here.
namespace at::autocast {

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library) { library.fallback(torch::CppFunction::makeFallthrough()); }

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
#define FLOWRUN_ROUNDED(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define FLOWRUN_IN_FLOAT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define FLOWRUN_FLOAT_RESULT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define FLOWRUN_WIDEST(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)
  AT_FORALL_LOWER_PRECISION_FP(FLOWRUN_ROUNDED)
  AT_FORALL_FP32(FLOWRUN_IN_FLOAT)
  AT_FORALL_FP32_SET_OPT_DTYPE(FLOWRUN_FLOAT_RESULT)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(FLOWRUN_WIDEST)
}

}  // namespace at::autocast
