#include "runtime/sample/concatenate.hpp"

#include <algorithm>
#include <flowrun/contracts/batch.hpp>

#include "formats/formatted.hpp"

namespace flowrun::runtime {
namespace {

void concatenate_field(const StoredField& example, std::span<Record* const> slices, Record& batch) {
  const bool padded = example.meaning == Meaning::mask ? example.shape.rank() == 4
                                                       : is_ragged(example.meaning) && example.shape.rank() > 1;
  Shape shape = example.shape;
  shape[0] = 0;
  for (Record* slice : slices) {
    Shape part = slice->at(example.name).shape;
    shape[0] += part[0];
    part[0] = shape[0];
    if (padded) part[1] = shape[1] = std::max(shape[1], part[1]);
    if (part != shape) {
      throw Refusal(formatted("\"{}\" has another shape in each replica's slice\n  add a `resize` before the batcher",
                              example.name));
    }
  }
  StoredField& field = batch.add(example.name, example.meaning, example.dtype, shape);
  field.channels_last = example.channels_last;
  const Tensor joined = field.tensor();
  if (padded) std::ranges::fill(joined.bytes(), padding_of(example.meaning));
  std::int64_t row = 0;
  for (Record* slice : slices) {
    const Tensor part = slice->open(example.name).tensor();
    for (std::int64_t i = 0; i < part.shape[0]; ++i) {
      std::ranges::copy(part.row(i).bytes(), joined.row(row++).bytes().begin());
    }
  }
}

}  // namespace

Record concatenate(std::span<Record> slices) {
  Record batch;
  Value keys = Value::list();
  std::vector<Record*> filled;
  for (Record& slice : slices) {
    for (const Value& key : slice.attributes[&contract::Batch::keys].items()) keys.append(key);
    if (!slice.fields().empty()) filled.push_back(&slice);
  }
  batch.attributes.entry(&contract::Batch::keys) = keys;
  if (filled.empty()) return batch;
  for (const StoredField& field : filled.front()->fields()) concatenate_field(field, filled, batch);
  return batch;
}

}  // namespace flowrun::runtime
