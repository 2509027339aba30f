#include "plugins/read/array/array.hpp"

#include <algorithm>

#include "formats/bytes.hpp"
#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/npy.hpp"
#include "formats/text.hpp"
#include "plugins/read/array/matlab.hpp"

namespace flowrun::read {
namespace {

constexpr std::uint64_t largest_file = std::uint64_t{4} << 30U;

class NumpyFile final : public ArrayFile {
 public:
  explicit NumpyFile(std::string bytes) : bytes_(std::move(bytes)), array_(bytes_) {
    variables_.push_back({"", array_.shape(), ""});
  }

 private:
  Array read(std::size_t /*variable*/) override {
    const auto values = std::make_shared_for_overwrite<std::byte[]>(array_.shape().elements() * array_.dtype().bytes());
    array_.copy_to({values.get(), array_.dtype(), array_.shape()});
    return {array_.shape(), array_.dtype(), false, values.get(), values};
  }

  std::string bytes_;
  NpyArray array_;
};

// IEEE's binary16, which the compiler may lack.
struct Half {
  std::uint16_t bits;

  explicit operator float() const {
    const std::uint32_t magnitude = (bits & 0x7FFFU) << 13U;
    const float value = (bits & 0x7C00U) == 0x7C00U ? std::bit_cast<float>(magnitude | 0x7F800000U)
                                                    : std::bit_cast<float>(magnitude) * 0x1p112F;
    return (bits & 0x8000U) != 0 ? -value : value;
  }
};

struct Axis {
  std::size_t length = 1;
  std::size_t stride = 0;
};

template <class T>
float* gather(const char* from, std::span<const Axis> axes, float* to) {
  const auto [length, stride] = axes[0];
  for (std::size_t i = 0; i < length; ++i, from += stride * sizeof(T)) {
    if (axes.size() > 1) {
      to = gather<T>(from, axes.subspan(1), to);
    } else {
      *to++ = float(load<T>({from, sizeof(T)}));
    }
  }
  return to;
}

template <class... Types>
bool gather_as_one_of(const Array& array, std::span<const Axis> axes, float* to) {
  return (
      (array.dtype == DType::of<Types>() && gather<Types>(static_cast<const char*>(array.data), axes, to) != nullptr) ||
      ...);
}

}  // namespace

void Array::copy_to(std::span<float> target, bool channels_first) const {
  if (target.empty()) return;
  std::vector<Axis> axes(std::max<std::size_t>(1, shape.rank()));
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    axes[axis] = {std::size_t(shape[axis]),
                  column_major ? shape.elements() / shape.elements(axis) : shape.elements(axis + 1)};
  }
  if (channels_first && axes.size() == 3) std::rotate(axes.begin(), axes.begin() + 2, axes.end());
  if (dtype == DType{FLOWRUN_FLOAT, 16}) {
    gather<Half>(static_cast<const char*>(data), axes, target.data());
  } else if (dtype.code == FLOWRUN_BOOL) {
    gather<std::uint8_t>(static_cast<const char*>(data), axes, target.data());
  } else if (!gather_as_one_of<double, float, std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t,
                               std::int32_t, std::uint64_t, std::int64_t>(*this, axes, target.data())) {
    throw Unreadable("its array is of " + dtype.name() + "; save it as float32");
  }
}

std::vector<float> Array::values() const {
  std::vector<float> result(shape.elements());
  copy_to(result);
  return result;
}

std::unique_ptr<ArrayFile> ArrayFile::open(const std::filesystem::path& path) try {
  return open(path, read_file(path, largest_file));
} catch (const Error& error) {
  throw Unreadable(error.what());
}

std::unique_ptr<ArrayFile> ArrayFile::open(const std::filesystem::path& path, std::string bytes) try {
  if (bytes.empty()) throw Error("the file is empty");
  std::unique_ptr<ArrayFile> file =
      bytes.starts_with("\x93NUMPY") ? std::make_unique<NumpyFile>(std::move(bytes)) : open_matlab(std::move(bytes));
  file->path_ = path;
  return file;
} catch (const Error& error) {
  throw Unreadable(error.what());
}

Array ArrayFile::choose(const std::string& name, const std::string& except, bool is_input) {
  const bool is_numpy = variables_.size() == 1 && variables_[0].name.empty();
  std::vector<std::size_t> fitting;
  for (std::size_t i = 0; i < variables_.size(); ++i) {
    const Variable& variable = variables_[i];
    if (is_numpy || (name.empty() ? variable.kind.empty() && variable.name != except && variable.shape.elements() > 0
                                  : variable.name == name)) {
      fitting.push_back(i);
    }
  }
  const auto is_scalar = [&](std::size_t i) { return variables_[i].shape.elements() == 1; };
  if (is_input && !std::ranges::all_of(fitting, is_scalar)) std::erase_if(fitting, is_scalar);
  if (fitting.empty()) {
    throw Unreadable(formatted("it has no {}, but: {}",
                               name.empty() ? "array of real numbers" : "variable \"" + name + "\"", listing()));
  }
  if (fitting.size() > 1) {
    throw Refusal(formatted("{} has several variables that fit: {}\n  name one in `{}`", path_.string(), listing(),
                            is_input ? "variable" : "target_variable"));
  }
  const Variable& chosen = variables_[fitting[0]];
  if (!chosen.kind.empty()) {
    throw Unreadable(formatted("\"{}\" is {}, not an array of real numbers; convert it, and save it again", chosen.name,
                               chosen.kind));
  }
  if (chosen.shape.elements() == 0) throw Unreadable(formatted("the array \"{}\" is empty", chosen.name));
  Array array = read(fitting[0]);
  array.name = chosen.name;
  return array;
}

std::string ArrayFile::listing() const {
  std::vector<std::string> entries;
  entries.reserve(variables_.size());
  for (const auto& [name, shape, kind] : variables_) {
    entries.push_back(formatted("{} {}", name, kind.empty() ? shape.text() : "(" + kind + ")"));
  }
  return entries.empty() ? "nothing" : join(entries);
}

}  // namespace flowrun::read
