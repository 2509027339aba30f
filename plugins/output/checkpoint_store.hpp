// The folder checkpoints/ of a run.
//
// Each checkpoint is a folder step-NNNNNN with state.json and a safetensors file for each group of tensors; the field
// "model/x" of a snapshot is x in model.safetensors. `last` and `best` are links to such folders. A checkpoint is whole
// once it has its state.json, which is written after everything else is on the disk.
#pragma once

#include <filesystem>
#include <flowrun/sample.hpp>
#include <string>

namespace flowrun::output {

class CheckpointStore {
 public:
  CheckpointStore() = default;
  explicit CheckpointStore(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Earlier checkpoints are removed afterwards, but for the best. With `keep_former_best`, one that this replaces as
  // the best is kept under another name.
  void save(const Sample& snapshot, std::int64_t step, bool is_best, bool keep_former_best);

  // False if there is none.
  bool load_last(Sample& snapshot);

 private:
  void link(const char* name, const std::string& target) const;
  std::filesystem::path find_last() const;
  void prune(const std::string& last) const;

  std::filesystem::path folder_;
  std::string best_;
};

}  // namespace flowrun::output
