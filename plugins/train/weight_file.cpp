#include "plugins/train/weight_file.hpp"

namespace flowrun::train {

WeightFile WeightFile::read(const std::filesystem::path& source, const std::string& key) {
  const auto sizes_of = [](const Shape& shape) { return at::IntArrayRef(shape.begin(), shape.end()); };
  WeightFile result{Contents::read(source, key), {}};
  for (const auto& [name, dtype, shape, strides, values] : result.stored) {
    const at::Tensor flat = at::from_blob(
        values->data(), {std::int64_t(values->size() / dtype.bytes())}, [kept = values](void*) {},
        borrow(Tensor{nullptr, dtype, {0}}).options());
    result.tensors.emplace_back(
        name, strides ? flat.as_strided(sizes_of(shape), sizes_of(*strides)) : flat.view(sizes_of(shape)));
  }
  return result;
}

}  // namespace flowrun::train
