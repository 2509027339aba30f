// How the learning rate changes over a run.
#pragma once

#include <algorithm>
#include <cmath>
#include <flowrun/schema.hpp>
#include <numbers>
#include <string>
#include <vector>

namespace flowrun::train {

struct Schedule {
  std::string type = "constant";
  Interval warmup;
  std::vector<Interval> at;
  double factor = 0.1;
  double final_factor = 0;

  void describe(Schema& schema) {
    schema.param("type", type, "What follows the warm-up.").one_of({"constant", "step", "cosine", "inverse_sqrt"});
    schema.param("warmup", warmup, "The rate rises in equal steps over this long.").in_steps();
    schema.param("at", at, "The rate is multiplied by `factor` after each of these.")
        .in_steps()
        .required()
        .only_for({"step"});
    schema.param("factor", factor, "See `at`.").above(0).only_for({"step"});
    schema.param("final_factor", final_factor, "The share of the rate that is left at the end.")
        .between(0, 1)
        .only_for({"cosine"});
  }

  // What the learning rate is multiplied by at `step`, which runs from 1 to `steps`.
  double factor_at(std::int64_t step, std::int64_t steps, std::int64_t steps_per_epoch) const {
    const std::int64_t rise = warmup.steps(steps_per_epoch);
    double result = step <= rise ? double(step) / double(rise) : 1;
    for (const Interval& milestone : at) result *= step > milestone.steps(steps_per_epoch) ? factor : 1;
    if (type == "inverse_sqrt" && step > rise) {
      result *= std::sqrt(double(std::max<std::int64_t>(rise, 1)) / double(step));
    }
    if (type == "cosine" && step > rise) {
      const double progress = double(step - 1 - rise) / double(steps - rise);
      result *= final_factor + (1 - final_factor) * (1 + std::cos(std::numbers::pi * progress)) / 2;
    }
    return result;
  }
};

}  // namespace flowrun::train
