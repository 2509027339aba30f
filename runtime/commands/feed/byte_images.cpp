#include "runtime/commands/feed/byte_images.hpp"

#include <flowrun/contracts/stream.hpp>

#include "formats/formatted.hpp"

namespace flowrun::runtime {
namespace {

// Another batcher may do anything with the floats, and so may a stage after it.
bool only_stores_floats(const DataPath& path) {
  const GraphNode& batcher = path.batcher();
  return batcher.plugin->is_builtin() && batcher.plugin->name() == "batcher" &&
         batcher.parameters["dtype"] != Value("uint8");
}

}  // namespace

ByteImages::ByteImages(Assembly& assembly, DataPath path, bool wanted) : path_(std::move(path)) {
  if (!wanted || !only_stores_floats(path_)) return;
  const GraphNode& node = path_.batcher();
  for (const auto& [name, field] : get_key(path_.stream, &contract::Stream::fields)) {
    if (field.meaning != name_of(Meaning::image)) continue;
    Value& description = descriptions_.entry(name) = to_value(field.normalization.value_or(contract::Normalization()));
    detail::assign(normalizations_[name].mean, description["mean"]);
    detail::assign(normalizations_[name].deviation, description["std"]);
    description.entry("dtype") = node.parameters["dtype"];
    description.entry("channels_last") = field.channels_last;
    path_.stream.entry(&contract::Stream::fields).entry(name).erase(&contract::FieldDescription::normalization);
  }
  if (normalizations_.empty()) return;

  Value parameters = node.parameters;
  parameters.entry("dtype") = "uint8";
  batcher_ = std::make_unique<Stage>(*node.plugin, parameters, formatted("{}: {}", node.origin.text(), node.id),
                                     assembly.graph().catalog(), assembly.findings());
  batcher_->setup(Value::table({{"device", "cpu"}}), path_.stream);
  const std::size_t place = path_.nodes.size() - 1;
  path_.nodes[place].stage = batcher_.get();
  path_.inspect = [this, place](std::size_t at, const Draw& /*draw*/, Record& sample) {
    if (at == place) take_normalization_from(sample);
  };
}

void ByteImages::take_normalization_from(Record& sample) const {
  for (StoredField& field : sample.fields()) {
    if (field.meaning != Meaning::image) continue;
    const Normalization own = std::exchange(field.normalization, {});
    const auto promised = normalizations_.find(field.name);
    if (promised != normalizations_.end() && (own == Normalization{} || own == promised->second)) continue;
    refuse(path_.batcher().origin,
           formatted("a stage before {} makes or normalises \"{}\" without telling the stream, so the device cannot "
                     "normalise it",
                     path_.batcher().id, field.name),
           "give the Loader exact=True");
  }
}

}  // namespace flowrun::runtime
