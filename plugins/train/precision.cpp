#include "plugins/train/precision.hpp"

#include <cstdlib>
#include <flowrun/contracts/stream.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/storage/web.hpp"

namespace flowrun::train {
namespace {

void warn_of_slow_precision(const Settings& settings, Setup& setup) {
  const auto warn = [&](const std::string& problem, const char* better) {
    setup.warn(formatted("{}\n  --set {}.precision={}", problem, settings.run.node, better));
  };
  const bool on_cpu = settings.run.device == "cpu";
  if (settings.precision == "bf16" && on_cpu && !cpu_has_bf16()) {
    warn("this CPU has no bf16 instructions, so bf16 runs about 12 times slower than float32", "float32");
  }
  if (settings.precision == "bf16" && settings.is_before_ampere()) {
    warn(formatted("a GPU of compute capability {:.1f} has no bf16 instructions, so bf16 is slow or fails there",
                   settings.run.capability.value_or(0)),
         settings.fastest_precision());
  }
  if (settings.precision == "fp16" && on_cpu) warn("on most CPUs, fp16 runs far slower than float32", "float32");
}

}  // namespace

// oneDNN's variable hides them from LibTorch too.
bool cpu_has_bf16() {
  const std::string limit = lower(web::variable("ONEDNN_MAX_CPU_ISA"));
  const bool hidden = limit.starts_with("sse") || limit == "avx" || limit.starts_with("avx2") ||
                      limit == "avx512_core" || limit == "avx512_core_vnni";
  return __builtin_cpu_supports("avx512bf16") != 0 && !hidden;
}

void announce_numerics(const Settings& settings, Setup& setup) {
  const bool on_gpu = settings.run.device != "cpu";
  contract::Numerics numerics{settings.precision};
  if (on_gpu) {
    numerics.tf32 = settings.tf32;
    numerics.tf32_matmul = settings.tf32_matmul;
    numerics.autotune = settings.autotunes();
    numerics.deterministic = settings.deterministic;
  }
  // TF32 has the digits of fp16.
  const bool in_tf32 = on_gpu && (settings.tf32 || settings.tf32_matmul);
  numerics.rounding = settings.precision == "bf16"              ? 0x1p-8
                      : settings.precision == "fp16" || in_tf32 ? 0x1p-11
                                                                : 0x1p-24;
  set_key(setup.stream, &contract::Stream::numerics, numerics);

  warn_of_slow_precision(settings, setup);
  if (settings.precision == "fp16" && settings.run.replicas > 1 && !settings.run.applies_checkpoint) {
    setup.warn(
        "in fp16, a step whose gradients overflow is skipped, and which do can depend on the number of replicas");
  }
  if (!on_gpu) return;
  // cuBLAS reads this when it starts, and is not repeatable without it.
  if (settings.deterministic) ::setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", 0);
  std::vector<std::string> remarks;
  if (settings.precision == "float32" && !settings.is_before_ampere()) {
    if (settings.tf32) remarks.emplace_back("convolutions keep 3 digits unless tf32 = false");
    if (settings.tf32_matmul) remarks.emplace_back("matrix products keep 3 digits unless tf32_matmul = false");
  }
  if (!settings.deterministic) remarks.emplace_back("two runs differ by rounding unless deterministic = true");
  if (!remarks.empty()) setup.warn("on a GPU, " + join(remarks, ", and "));
}

void suggest_faster_steps(const Settings& settings, Setup& setup) {
  const bool on_gpu = settings.run.device != "cpu";
  const auto suggest = [&](bool applies, const char* kind, const std::string& advice, const std::string& assignment) {
    if (applies) setup.suggest({{kind}, advice, {settings.run.node + assignment}});
  };
  const std::string fastest = settings.fastest_precision();
  const bool may_gain = settings.precision == "float32" ? on_gpu || cpu_has_bf16() : settings.precision == "bf16";
  suggest(may_gain && fastest != settings.precision, "model", formatted("compute in {}, in a new run", fastest),
          ".precision=" + fastest);
  suggest(on_gpu && settings.deterministic, "model", "let cuDNN take its fastest algorithms", ".deterministic=false");
  suggest(settings.accumulate > 1, "model", "compute each batch at once, if it fits", ".accumulate=1");
}

}  // namespace flowrun::train
