// Whatever `weights` may name, read into memory.
#pragma once

#include <filesystem>
#include <flowrun/contracts/stream.hpp>
#include <memory>

namespace flowrun::weights {

struct StoredTensor {
  std::string name;
  DType dtype;
  Shape shape;
  std::optional<Shape> strides;  // in values, unless it is dense and row-major
  std::shared_ptr<std::vector<std::byte>> values;
};

struct Contents {
  std::vector<StoredTensor> stored;
  std::string checksum;
  std::size_t shards = 1;

  // Of a file of torch.save, as in PthFile.
  std::vector<std::string> unread;
  std::string key;
  std::vector<std::string> other_keys;

  // Of the images that it was trained on, if anything tells.
  std::optional<contract::Normalization> normalization;

  // Known for a run and for its export.
  bool is_flowruns = false;
  std::vector<std::string> classes;
  ByName<contract::Vocabulary> vocabularies;  // by field
  Value architecture;

  // `source` is a safetensors or PyTorch file, a run, one of its checkpoints, or hf:OWNER/NAME. `key` is the entry of a
  // training checkpoint, or empty for the usual one.
  static Contents read(const std::filesystem::path& source, const std::string& key);
};

}  // namespace flowrun::weights
