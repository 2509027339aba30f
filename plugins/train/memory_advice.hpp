// What follows "DEVICE is out of memory".
#pragma once

#include <flowrun/replica.hpp>

#include "formats/formatted.hpp"
#include "plugins/train/settings.hpp"

namespace flowrun::train {

inline std::string memory_advice(const Settings& settings, const Replica& replica, bool evaluates) {
  const std::int64_t parts = std::int64_t{replica.count} * settings.accumulate;
  const std::int64_t at_once = (settings.run.batch_size + parts - 1) / parts;
  if (evaluates) return "\n  lower the `size` of the validation chain's batcher";
  const std::string precision =
      settings.precision != "float32"
          ? ""
          : formatted("; --set {}.precision={} needs less too", settings.run.node, settings.suitable_mixed_precision());
  if (const int group = settings.batch_norm_group; settings.batch_norm == "groups" && group >= 4 && at_once <= group) {
    const int half = settings.mixers.empty() ? group / 2 : group / 4 * 2;  // pairs need an even one
    return formatted(
        " with one group of BatchNorm at a time\n  --set {0}.batch_norm_group={1} --set {0}.accumulate={2} halves "
        "that, in a new run{3}",
        settings.run.node, half, 2 * settings.accumulate, precision);
  }
  if (at_once == 1) return " with one sample at a time\n  use smaller images or a smaller model" + precision;
  return formatted(
      " with {} samples at once\n  --set {}.accumulate={} halves that and keeps the batch of {}; --set {}.size={} "
      "halves the batch{}",
      at_once, settings.run.node, 2 * settings.accumulate, settings.run.batch_size, settings.run.batcher,
      settings.run.batch_size / 2, precision);
}

}  // namespace flowrun::train
