// A data path whose batches hold their images as uint8 levels, for a consumer that normalises them on its device.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "runtime/setup/assembly.hpp"

namespace flowrun::runtime {

// The graph stays as it is, and with it the run's identity and the colour that augmenters pad with.
class ByteImages {
 public:
  // The path stays as it is too unless levels are `wanted`, and the floats can be made from them.
  ByteImages(Assembly& assembly, DataPath path, bool wanted);
  ByteImages(const ByteImages&) = delete;
  ByteImages& operator=(const ByteImages&) = delete;

  const DataPath& path() const { return path_; }

  // For each field that now holds levels: the `mean`, `std`, `dtype` and `channels_last` that it is meant to have.
  const Value& descriptions() const { return descriptions_; }

 private:
  void take_normalization_from(Record& sample) const;

  DataPath path_;
  std::unique_ptr<Stage> batcher_;
  Value descriptions_ = Value::table();
  std::map<std::string, Normalization> normalizations_;  // by field
};

}  // namespace flowrun::runtime
