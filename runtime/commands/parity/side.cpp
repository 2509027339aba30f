#include "runtime/commands/parity/side.hpp"

#include <algorithm>
#include <flowrun/contracts/stream.hpp>

#include "formats/text.hpp"
#include "runtime/sample/concatenate.hpp"

namespace flowrun::runtime {
namespace {

using contract::Batch;

// For the rows of all slices in turn, their places in the batch. That is cut into parts first, and then among replicas.
std::vector<std::size_t> places_in_batch(const std::vector<Record>& slices) {
  std::vector<std::pair<std::size_t, std::size_t>> rows;  // the part, and the row
  for (const Record& slice : slices) {
    std::vector<std::int64_t> counts = get_key(slice.attributes, &Batch::parts);
    if (counts.empty()) counts = {contract::sample_count(slice.attributes)};
    for (std::size_t part = 0; part < counts.size(); ++part) {
      for (std::int64_t i = 0; i < counts[part]; ++i) rows.emplace_back(part, rows.size());
    }
  }
  std::ranges::sort(rows);
  std::vector<std::size_t> places(rows.size());
  for (std::size_t place = 0; place < rows.size(); ++place) places[rows[place].second] = place;
  return places;
}

Record rearranged(const Record& batch, std::span<const std::size_t> places) {
  Record result;
  std::vector<std::string> keys(places.size());
  for (std::size_t row = 0; const std::string& key : get_key(batch.attributes, &Batch::keys)) keys[places[row++]] = key;
  set_key(result.attributes, &Batch::keys, keys);
  for (const StoredField& field : batch.fields()) {
    StoredField& added = result.add(field.name, field.meaning, field.dtype, field.shape);
    added.channels_last = field.channels_last;
    const Tensor target = added.tensor();
    for (std::size_t row = 0; row < places.size(); ++row) {
      std::ranges::copy(field.tensor().row(std::int64_t(row)).bytes(),
                        target.row(std::int64_t(places[row])).bytes().begin());
    }
  }
  return result;
}

// `places` are those of the slice's rows.
void add_layers(const Record& slice, std::span<const std::size_t> places, std::vector<LayerOutput>& layers) {
  for (const StoredField& field : slice.fields()) {
    if (!field.name.starts_with(contract::trace_layer_prefix)) continue;
    const std::string rest = field.name.substr(contract::trace_layer_prefix.size());
    const std::string name = rest.substr(rest.find('/') + 1);
    const auto known = std::ranges::find(layers, name, &LayerOutput::name);
    LayerOutput& layer = known != layers.end() ? *known : layers.emplace_back(LayerOutput{name, {}});
    for (std::int64_t row = 0; row < field.shape[0]; ++row) {
      const std::span<const float> values = field.tensor().row(row).values<float>();
      layer.rows[places[std::stoul(rest) + std::size_t(row)]].assign(values.begin(), values.end());
    }
  }
}

Record gradients_in(const Record& slice) {
  Record gradients;
  for (const StoredField& field : slice.fields()) {
    if (field.name.starts_with(contract::trace_gradient_prefix)) {
      gradients.insert(field).name.erase(0, contract::trace_gradient_prefix.size());
    }
  }
  return gradients;
}

}  // namespace

Side::Side(Document document)
    : graph_(std::move(document)),
      plan_(graph_),
      engine_(graph_.budget().threads),
      pipeline_(engine_, plan_.data(), graph_.budget(), plan_.cuts()),
      replica_pool_(engine_, plan_) {
  graph_.devices().require_the_named_gpus();
  graph_.devices().tell();
  pipeline_.start({}, plan_.steps());
}

std::string Side::text() const {
  const auto numerics = from_value<contract::Numerics>(plan_.numerics());
  std::vector<std::string> parts{graph_.devices().on_cpu() ? "the CPU" : graph_.devices().text(),
                                 counted(graph_.budget().replicas, "replica")};
  if (numerics.precision) parts.push_back(*numerics.precision);
  if (numerics.tf32.value_or(false) || numerics.tf32_matmul.value_or(false)) parts.emplace_back("TF32");
  if (!graph_.devices().on_cpu()) parts.push_back("images as " + graph_.images(graph_.batcher()));
  return join(parts);
}

double Side::rounding() const { return get_key(plan_.numerics(), &contract::Numerics::rounding); }

Record Side::save() {
  Record snapshot;
  replica_pool_.each([&](OpenReplica& replica) {
    if (replica.leads()) replica.save(snapshot);
  });
  return snapshot;
}

void Side::load(Record& snapshot) {
  replica_pool_.each([&](OpenReplica& replica) { replica.load(snapshot); });
}

StepTrace Side::step(std::int64_t number) {
  std::vector<Record> slices(std::size_t(graph_.budget().replicas));
  for (std::size_t replica = 0; replica < slices.size(); ++replica) {
    slices[replica] = pipeline_.take(int(replica)).batch;
  }
  const std::vector<std::size_t> places = places_in_batch(slices);
  StepTrace trace{.batch = rearranged(concatenate(slices), places)};
  replica_pool_.each([&](OpenReplica& replica) {
    Record& own = slices[std::size_t(replica.number())];
    set_key(own.attributes, &Batch::trace, true);
    own.pool = nullptr;  // which would keep the trace's memory for good
    const auto slice = std::make_shared<Record>(std::move(own));
    const contract::StepResult result = replica.train_and_wait(slice, number);
    if (replica.leads()) trace.loss = result.loss;
    own = std::move(*slice);
  });
  std::size_t offset = 0;
  for (const Record& slice : slices) {
    add_layers(slice, std::span(places).subspan(offset), trace.layers);
    offset += std::size_t(contract::sample_count(slice.attributes));
  }
  trace.gradients = gradients_in(slices[0]);
  trace.snapshot = save();
  return trace;
}

}  // namespace flowrun::runtime
