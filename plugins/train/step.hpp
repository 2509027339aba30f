// A step whose gradients are in the device's queue, and the result that the host gets of it.
#pragma once

#include <ATen/ATen.h>

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <flowrun/value.hpp>
#include <optional>
#include <string>
#include <vector>

#include "plugins/train/device.hpp"
#include "plugins/train/layer_norms.hpp"
#include "plugins/train/parts.hpp"

namespace flowrun::train {

struct Step {
  std::int64_t number;
  double rate;
  std::size_t bytes;  // exchanged
  std::vector<Part> parts;
  at::Tensor figures;  // the mean loss and the gradients' norm, in main memory from `ready` on
  at::Tensor totals;   // likewise; a row of sum and count for the loss, and for each of the model's figures
  Mark ready;
  std::array<Mark, 2> exchange;  // around the part of it that the backward pass has not hidden
  std::optional<double> loss_scale;
  std::optional<LayerNorms> norms;
  bool has_stepped = false;        // the optimizer, before the figures were known
  std::optional<bool> overflowed;  // once they are

  // All of these are for after `ready`.
  double loss() const { return figures.const_data_ptr<double>()[0]; }
  double gradient_norm() const { return figures.const_data_ptr<double>()[1]; }
  bool is_finite() const { return std::isfinite(loss()) && std::isfinite(gradient_norm()); }

  // The keys of contract::StepResult, and the model's figures.
  Value result(const std::vector<std::string>& figure_names, bool times_exchange) const;
};

}  // namespace flowrun::train
