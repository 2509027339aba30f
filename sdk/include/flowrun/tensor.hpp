// Element types, shapes, and views of dense tensors.
#pragma once

#include <flowrun/abi.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <flowrun/error.hpp>
#include <initializer_list>
#include <span>
#include <string>
#include <type_traits>

// GCC 14 takes a span from a temporary view for a span into it.
#if __has_cpp_attribute(gnu::no_dangling)
#define FLOWRUN_DETAIL_NO_DANGLING [[gnu::no_dangling]]
#else
#define FLOWRUN_DETAIL_NO_DANGLING
#endif

namespace flowrun {

struct DType {
  std::uint8_t code = FLOWRUN_UINT;
  std::uint8_t bits = 8;

  template <class T>
    requires std::is_arithmetic_v<T>
  static constexpr DType of() {
    if (std::is_same_v<T, bool>) return {FLOWRUN_BOOL, 8};
    if (std::is_floating_point_v<T>) return {FLOWRUN_FLOAT, sizeof(T) * 8};
    return {std::is_signed_v<T> ? FLOWRUN_INT : FLOWRUN_UINT, sizeof(T) * 8};
  }

  std::size_t bytes() const { return bits / 8U; }

  std::string name() const {
    if (code == FLOWRUN_BOOL) return "bool";
    const char* family = code == FLOWRUN_INT ? "int" : code == FLOWRUN_UINT ? "uint" : "float";
    return (code == FLOWRUN_BFLOAT ? "bfloat" : family) + std::to_string(bits);
  }

  bool operator==(const DType&) const = default;
};

// The sizes of up to eight axes, held without an allocation.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<std::int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}

  explicit Shape(std::span<const std::int64_t> sizes) {
    for (const std::int64_t size : sizes) append(size);
  }

  void append(std::int64_t size) {
    if (rank_ == sizes_.size()) throw Error("a tensor has at most 8 axes");
    if (size < 0) throw Error("an axis of a tensor cannot have the size " + std::to_string(size));
    sizes_[rank_++] = size;
  }

  std::size_t rank() const { return rank_; }
  const std::int64_t* begin() const { return sizes_.data(); }
  const std::int64_t* end() const { return sizes_.data() + rank_; }
  std::int64_t operator[](std::size_t axis) const { return sizes_.at(axis); }
  std::int64_t& operator[](std::size_t axis) { return sizes_.at(axis); }

  // The product of the axes from `first` on.
  std::size_t elements(std::size_t first = 0) const {
    std::size_t count = 1;
    for (std::size_t axis = first; axis < rank_; ++axis) {
      if (__builtin_mul_overflow(count, sizes_[axis], &count) || count >> 56U != 0) {
        throw Error("a tensor of shape " + text() + " is too large");
      }
    }
    return count;
  }

  std::string text() const {
    std::string result = "[";
    for (std::size_t axis = 0; axis < rank_; ++axis) result += (axis > 0 ? ", " : "") + std::to_string(sizes_[axis]);
    return result + "]";
  }

  bool operator==(const Shape&) const = default;

 private:
  std::array<std::int64_t, 8> sizes_{};
  std::size_t rank_ = 0;
};

// Owns nothing.
struct Tensor {
  void* data = nullptr;
  DType dtype;
  Shape shape;
  std::int32_t device_type = FLOWRUN_DEVICE_CPU;
  std::int32_t device_id = 0;

  static Tensor from(const flowrun_tensor& raw) {
    const Shape shape(std::span(raw.shape, std::size_t(raw.ndim)));
    for (std::size_t axis = 0; raw.strides != nullptr && axis < shape.rank(); ++axis) {
      if (shape[axis] > 1 && std::size_t(raw.strides[axis]) != shape.elements(axis + 1)) {
        throw Error("expected a dense, row-major tensor");
      }
    }
    return {static_cast<std::byte*>(raw.data) + raw.byte_offset,
            {raw.dtype.code, raw.dtype.bits},
            shape,
            raw.device_type,
            raw.device_id};
  }

  template <class T, std::size_t Extent>
  static Tensor over(std::span<T, Extent> values) {
    return {values.data(), DType::of<T>(), {std::int64_t(values.size())}};
  }

  // Points into this object.
  flowrun_tensor raw() const {
    return {data,          device_type, device_id, std::int32_t(shape.rank()), {dtype.code, dtype.bits, 1},
            shape.begin(), nullptr,     0};
  }

  FLOWRUN_DETAIL_NO_DANGLING std::span<std::byte> bytes() const {
    if (device_type != FLOWRUN_DEVICE_CPU) throw Error("expected a tensor in the CPU's memory");

    return {static_cast<std::byte*>(data), shape.elements() * dtype.bytes()};
  }

  template <class T>
  FLOWRUN_DETAIL_NO_DANGLING std::span<T> values() const {
    if (constexpr DType wanted = DType::of<std::remove_const_t<T>>(); dtype != wanted) {
      throw Error("expected a tensor of " + wanted.name() + ", found one of " + dtype.name());
    }
    return {reinterpret_cast<T*>(bytes().data()), shape.elements()};
  }

  // Entry `index` of the first axis.
  Tensor row(std::int64_t index) const {
    if (shape.rank() == 0 || index < 0 || index >= shape[0]) {
      throw Error("a tensor of shape " + shape.text() + " has no row " + std::to_string(index));
    }
    return {static_cast<std::byte*>(data) + std::size_t(index) * shape.elements(1) * dtype.bytes(), dtype,
            Shape(std::span(shape.begin() + 1, shape.end())), device_type, device_id};
  }
};

}  // namespace flowrun
