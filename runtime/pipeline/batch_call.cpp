#include "runtime/pipeline/batch_call.hpp"

#include <flowrun/contracts/batch.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/status.hpp"

namespace flowrun::runtime {
namespace {

// Parts, groups, keys and predictions all go by a sample's row.
void check_changed_batch(Record& batch, const Value& attributes, bool had_fields) {
  for (const std::string& name : attributes.keys()) {
    if (batch.attributes[name] == attributes[name]) continue;
    throw Error(formatted("it changes the batch's attribute \"{}\"\n  leave that, and each sample in its row", name));
  }
  if (had_fields && batch.fields().empty()) throw Error("it leaves the batch no field\n  keep at least one");
  const std::int64_t samples = contract::sample_count(attributes);
  for (StoredField& field : batch.fields()) {
    if (field.shape.rank() == 0 || field.shape[0] != samples) {
      throw Error(formatted("it leaves \"{}\" as {} in a batch of {}\n  give every field one row for each sample",
                            field.name, field.shape.text(), counted(samples, "sample")));
    }
    field.render();
  }
}

}  // namespace

flowrun_status apply_to_batch(const Stage& stage, Record& batch, std::uint64_t key) {
  const Value attributes = batch.attributes;
  const bool had_fields = !batch.fields().empty();
  const flowrun_status status =
      stage.ability<flowrun_batch_transform>(FLOWRUN_BATCH_TRANSFORM).apply(stage.instance(), &batch, key);
  return status == FLOWRUN_OK ? guard([&] { check_changed_batch(batch, attributes, had_fields); }) : status;
}

}  // namespace flowrun::runtime
