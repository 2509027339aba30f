#include "plugins/train/numerics.hpp"

#include <ATen/autocast_mode.h>

#include <mutex>

namespace flowrun::train {

// Only what has changed is written, since other replicas may be computing.
void apply_numerics(const Settings& settings) {
  if (settings.run.device == "cpu") return;
  static std::mutex turn;
  static std::optional<std::array<bool, 4>> applied;
  const std::array wanted{settings.tf32, settings.tf32_matmul, settings.autotunes(), settings.deterministic};
  const std::scoped_lock lock(turn);
  if (std::exchange(applied, wanted) == wanted) return;
  at::Context& context = at::globalContext();
  context.setAllowTF32CuDNN(settings.tf32);
  context.setAllowTF32CuBLAS(settings.tf32_matmul);
  // Partial sums of a product could overflow in fp16, where the translators' loss counts on float32.
  context.setAllowFP16ReductionCuBLAS(false);
  context.setBenchmarkCuDNN(settings.autotunes());
  context.setDeterministicCuDNN(settings.deterministic);
  context.setDeterministicAlgorithms(settings.deterministic, /*warn_only=*/false);
  context.setDeterministicFillUninitializedMemory(false);
}

// LibTorch has one cache of rounded weights for the process, behind one lock, and can only clear all of it. So replicas
// that share a process do without.
Autocast::Autocast(const Settings& settings, at::Device device)
    : type_(device.type()), caches_(settings.run.replicas == settings.run.processes) {
  at::autocast::set_autocast_dtype(type_, settings.precision == "fp16" ? at::kHalf : at::kBFloat16);
  at::autocast::set_autocast_enabled(type_, settings.precision != "float32");
  at::autocast::set_autocast_cache_enabled(caches_);
}

// The next update outdates the cache.
Autocast::~Autocast() {
  at::autocast::set_autocast_enabled(type_, false);
  if (caches_) at::autocast::clear_cache();
}

}  // namespace flowrun::train
