// One sample's probabilities. There may be tens of thousands, so the loops have fixed lengths that become vector code.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <opencv2/core.hpp>
#include <opencv2/core/hal/hal.hpp>
#include <span>
#include <vector>

namespace flowrun::tasks {

class Softmax {
 public:
  explicit Softmax(std::span<const float> logits) : logits_(logits) {
    std::vector<float> padded((logits.size() + lanes - 1) / lanes * lanes);
    std::fill(std::copy(logits.begin(), logits.end(), padded.begin()), padded.end(), -INFINITY);
    std::array<float, lanes> highest{};
    highest.fill(-INFINITY);
    std::array<float, lanes> sums{};  // which a NaN spoils
    each_in_lanes(padded, [&](std::size_t lane, float logit) {
      highest[lane] = logit > highest[lane] ? logit : highest[lane];
      sums[lane] += logit;
    });
    highest_ = std::ranges::max(highest);
    if (std::isfinite(highest_) && !std::isnan(std::reduce(sums.begin(), sums.end()))) {
      total_ = sum_of_weights(padded, highest_);
    }
  }

  // False if the logits give no probabilities. The loss is then NaN, and the rest of no use.
  bool exists() const { return !std::isnan(total_); }

  // The first of equal ones.
  std::int64_t best() const { return std::find(logits_.begin(), logits_.end(), highest_) - logits_.begin(); }

  // The cross-entropy, if that is the true class.
  double loss(std::size_t label) const { return std::log(total_) + (double(highest_) - logits_[label]); }

  // Visits each label whose probability is at least `least`, with that probability.
  template <class Visit>
  void each_from(double least, const Visit& visit) const {
    const auto bound = float(highest_ + std::log(least * total_));
    for (std::size_t label = 0; const float logit : logits_) {
      if (logit >= bound) visit(label, float(std::exp(-loss(label))));
      ++label;
    }
  }

 private:
  static constexpr std::size_t lanes = 16;

  template <class Visit>
  static void each_in_lanes(std::span<float> values, const Visit& visit) {
    for (std::size_t start = 0; start < values.size(); start += lanes) {
#pragma GCC unroll 4
      for (std::size_t lane = 0; lane < lanes; ++lane) visit(lane, values[start + lane]);
    }
  }

  // It turns the logits into weights, with 1 for the highest.
  static double sum_of_weights(std::span<float> values, float highest) {
    constexpr float lowest = -80;  // below this exponent come subnormal numbers, which are slow
    each_in_lanes(values, [highest](std::size_t /*lane*/, float& value) {
      const float exponent = value - highest;
      value = exponent > lowest ? exponent : lowest;
    });
    // In one call, since each asks for the processor's make, which takes microseconds in a virtual machine.
    cv::hal::exp32f(values.data(), values.data(), int(values.size()));
    std::array<double, lanes> sums{};
    each_in_lanes(values, [&](std::size_t lane, float weight) { sums[lane] += weight; });
    return std::reduce(sums.begin(), sums.end());
  }

  std::span<const float> logits_;
  float highest_ = 0;
  double total_ = NAN;
};

}  // namespace flowrun::tasks
