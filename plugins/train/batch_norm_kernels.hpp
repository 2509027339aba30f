// The four passes of BatchNorm and ReLU over channels-last floats on the CPU.
//
// Each takes a stretch of values that starts at channel 0. With few channels a loop over them would be too short to
// vectorise, so the per-channel numbers are repeated to a `period` of whole pixels, and sums come back as long. Sums
// are in double: in float they depend so much on their order that the number of replicas would show in the gradients.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace flowrun::train {

// output = max(floor, (input - mean) * scale + bias); `floor` is 0 for a ReLU and minus infinity otherwise.
struct NormTerms {
  std::vector<float> mean;
  std::vector<float> scale;
  std::vector<float> bias;
  float floor = 0;
};

// input gradient = (gradient - offset - (input - mean) * slope) * scale
struct GradientTerms {
  std::vector<float> offset;
  std::vector<float> slope;
};

// Adds the values to the first half of `sums`, and their squares to the second.
void add_moments(std::span<const float> input, std::span<double> sums);

void apply_norm(std::span<const float> input, const NormTerms& terms, float* output);

// Adds the gradient that passes the floor to the first half of `sums`, and that times (input - mean) to the second.
void add_gradient_moments(std::span<const float> input, const float* gradient, const NormTerms& terms,
                          std::span<double> sums);

void apply_norm_gradient(std::span<const float> input, const float* gradient, const NormTerms& terms,
                         const GradientTerms& correction, float* input_gradient);

}  // namespace flowrun::train
