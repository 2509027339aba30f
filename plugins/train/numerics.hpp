// How LibTorch is told to round.
#pragma once

#include <ATen/ATen.h>

#include "plugins/train/settings.hpp"

namespace flowrun::train {

// LibTorch keeps these for the whole process, where `flowrun parity` has two trainers.
void apply_numerics(const Settings& settings);

// While it lives, LibTorch's operations on this thread take the settings' precision.
class Autocast {
 public:
  Autocast(const Settings& settings, at::Device device);
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

 private:
  at::DeviceType type_;
  bool caches_;
};

}  // namespace flowrun::train
