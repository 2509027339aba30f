// Matrix products. In float32 on a CPU they go through oneDNN where that is quicker than LibTorch's default: by a fifth
// for large ones on AMD's, and by a third for a recurrent layer's thin ones.
#pragma once

#include <ATen/ATen.h>

namespace flowrun::models {

// That of autocast, while it is on.
at::ScalarType product_type(const at::Tensor& tensor);

// input * weight' + bias, of two matrices of one type, without a gradient.
at::Tensor product(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias = {});

// The same values, in the order of memory that `product` is quickest with.
at::Tensor for_many_products(const at::Tensor& weight);

// As at::linear.
at::Tensor dense(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias = {});

// A weight that a loop uses in each turn, for one pass. Its gradient is one product over all turns, where autograd
// would make and add a whole matrix in each.
class RepeatedWeight {
 public:
  explicit RepeatedWeight(const at::Tensor& weight);

  at::Tensor operator()(const at::Tensor& input) const;

 private:
  c10::IValue turns_;
  at::Tensor ticket_;  // through which each turn depends on the weight
  at::ScalarType type_;
};

}  // namespace flowrun::models
