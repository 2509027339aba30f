// The input of an ONNX export, and the samples that the export is checked on.
#pragma once

#include <flowrun/contracts/stream.hpp>

#include "runtime/pipeline/engine.hpp"
#include "runtime/setup/replica_plan.hpp"

namespace flowrun::runtime {

// The field that the model takes: its image, or else an array of a known shape. Refuses a stream that has neither.
std::string onnx_input_name(const Value& stream);

class OnnxInput {
 public:
  // As it leaves the data path. An array that has no shape there gets that of the `trained` stream. Refuses a size
  // that varies.
  OnnxInput(const DataPath& path, const Value& trained);

  const std::string& name() const { return name_; }
  const std::optional<contract::Normalization>& normalization() const { return field_.normalization; }
  Value description() const;

  // Blobs and noise, the same every time.
  void add_generated_samples();

  // The first few that the plan's reader has been given.
  void add_read_samples(Engine& engine, const ReplicaPlan& plan);

  // As the ONNX model takes them, and as the trainer does.
  Tensor samples() { return {values_.data(), DType::of<float>(), batch_shape()}; }
  Record batch() const;

 private:
  bool is_image() const { return field_.meaning == name_of(Meaning::image); }
  Shape batch_shape() const;
  void add_row(const StoredField& field, std::int64_t row);

  std::string name_;
  contract::FieldDescription field_;
  Shape shape_;  // of one sample, [C, H, W]
  std::vector<float> values_;
};

}  // namespace flowrun::runtime
