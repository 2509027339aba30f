// The gradients of large tables of which a step uses few rows. The replicas unite their row numbers, and add up one
// compact block of those rows. That needs nothing but sums, so it works over every transport, and a row that all use,
// as the negatives of a sampled softmax, travels once.
#pragma once

#include <flowrun/replica.hpp>
#include <vector>

#include "plugins/train/tensors.hpp"

namespace flowrun::train {

struct TableRows {
  std::string name;
  at::Tensor table;
  at::Tensor indexes;   // ascending, on the device
  at::Tensor gradient;  // of those rows
};

class RowGradients {
 public:
  explicit RowGradients(Replica replica) : replica_(std::move(replica)) {}

  void add_table(const std::string& name, const at::Tensor& table);

  // Also for a table that was not added, whose gradient is then a dense one.
  at::Tensor look_up(const at::Tensor& table, const at::Tensor& indexes);

  // After a step's backward passes: sums what they have left over all replicas.
  void exchange();

  // The results of the last exchange, and all their gradients as one flat tensor.
  const std::vector<TableRows>& tables() const { return tables_; }
  const at::Tensor& gradients() const { return flat_; }
  std::size_t bytes() const { return bytes_; }

 private:
  struct Use {
    std::size_t table;
    std::vector<std::int64_t> indexes;
    at::Tensor rows;  // a leaf of the backward pass
  };

  std::vector<std::vector<std::int64_t>> unite(const std::vector<Use>& uses);

  Replica replica_;
  std::vector<TableRows> tables_;
  std::vector<Use> uses_;
  at::Tensor flat_;
  std::size_t bytes_ = 0;
};

}  // namespace flowrun::train
