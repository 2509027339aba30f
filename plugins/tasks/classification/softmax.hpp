// One sample's probabilities. OpenCV's vector code computes them, since there may be tens of thousands.
#pragma once

#include <cmath>
#include <cstdint>
#include <opencv2/core.hpp>
#include <span>

namespace flowrun::tasks {

class Softmax {
 public:
  // False if the logits give no probabilities. The other methods are then of no use.
  bool take(std::span<const float> logits) {
    const cv::Mat row(1, int(logits.size()), CV_32F, const_cast<float*>(logits.data()));
    if (std::isnan(cv::sum(row)[0])) return false;
    cv::minMaxLoc(row, nullptr, &highest_, nullptr, &best_);
    if (!std::isfinite(highest_) || best_.x < 0) return false;
    row.convertTo(weights_, CV_32F, 1, -highest_);
    cv::max(weights_, lowest_exponent, weights_);
    cv::exp(weights_, weights_);
    total_ = cv::sum(weights_)[0];
    return true;
  }

  // The first of equal ones.
  std::int64_t best() const { return best_.x; }

  // The cross-entropy, if that logit is the true class's.
  double loss(float logit) const { return std::log(total_) + highest_ - logit; }

  // Visits each label whose probability is at least `least`, with that probability.
  template <class Visit>
  void each_from(double least, const Visit& visit) const {
    const auto bound = float(least * total_);
    if (bound > 1) return;
    for (std::size_t label = 0; const float weight : std::span(weights_.ptr<float>(), weights_.total())) {
      if (weight >= bound) visit(label, float(weight / total_));
      ++label;
    }
  }

 private:
  static constexpr double lowest_exponent = -80;  // below it come subnormal numbers, which are slow

  cv::Mat weights_;  // 1 for the best class
  cv::Point best_;
  double highest_ = 0;
  double total_ = 0;
};

}  // namespace flowrun::tasks
