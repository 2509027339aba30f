#include "runtime/commands/export/onnx_export.hpp"

#include <fcntl.h>

#include <flowrun/contracts/onnx.hpp>
#include <flowrun/contracts/snapshot.hpp>

#include "formats/formatted.hpp"
#include "formats/new_files.hpp"
#include "formats/onnx.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/commands/export/onnx_check.hpp"
#include "runtime/commands/export/onnx_input.hpp"
#include "runtime/graph/override.hpp"

namespace flowrun::runtime {
namespace {

// What the user of the file has to do. The model normalises an image by itself, and `frame` and a cache change no
// pixel.
Value steps_before_the_model(const StoredPlan& plan) {
  std::vector<contract::PreprocessingStep> steps;
  for (const PathNode& at : plan.data().nodes) {
    if (at.stage == nullptr || at.node->role == Role::batcher) continue;
    const std::string stage = at.node->plugin->name();
    const bool keeps = plan.assembly().stream(*at.node)[&contract::Stream::kept_by] == Value(at.node->id);
    const bool is_in_model = stage == "normalize" && plan.data().stream[&contract::Stream::fields].contains("image");
    if (keeps || is_in_model || stage == "frame" || stage == "image_files") continue;
    Value parameters = at.node->parameters;
    if (at.node->role == Role::reader) parameters.erase("files");
    steps.push_back({at.node->id, stage, parameters});
  }
  return to_value(steps);
}

// Returns the batch with the trainer's own outputs.
Record have_model_written(Engine& engine, StoredPlan& plan, const OnnxInput& input, const std::filesystem::path& file) {
  Record batch = input.batch();
  const Value request = to_value(contract::OnnxExport{file.string(), input.name(), input.normalization()});
  for (const std::string& key : request.keys()) batch.attributes.entry(key) = request[key];
  ReplicaPool replica_pool(engine, plan);
  plan.load(replica_pool);
  replica_pool.each([&](OpenReplica& replica) { replica.evaluate(batch); });
  if (!std::filesystem::exists(file)) {
    throw Refusal(formatted("the stage \"{}\" writes no ONNX\n  export the weights with --out FILE.safetensors",
                            plan.trainer().plugin->name()));
  }
  return batch;
}

}  // namespace

CutGraph cut_for_onnx(Document document, const Value& stored, const std::string& chain,
                      const std::vector<std::string>& inputs) {
  onnx_input_name(stored[&contract::Snapshot::stream]);
  document.run.erase("replicas");
  apply_override(document, {"run", "devices"}, Setting::of(Value("cpu"), document.origin));
  const std::vector<std::string> stand_in{document.origin.source};  // a reader needs a file, and this one is not read
  return cut_for_prediction(std::move(document), stored, chain, inputs.empty() ? stand_in : inputs, InputSizes::one);
}

Exported export_onnx(StoredPlan& plan, bool has_inputs, const std::filesystem::path& file,
                     const std::function<bool()>& should_stop) {
  namespace fs = std::filesystem;
  plan.assembly().findings().tell();
  const int threads = plan.graph().budget().threads;
  Engine engine(threads);
  OnnxInput input(plan.data(), plan.stored()[&contract::Snapshot::stream]);
  if (has_inputs) input.add_read_samples(engine, plan);
  plan.assembly().findings().tell();
  input.add_generated_samples();
  Value description = model_description(plan.stored());
  description.entry("input") = input.description();
  description.entry("preprocessing") = steps_before_the_model(plan);

  if (file.has_parent_path()) fs::create_directories(file.parent_path());
  Value check;
  NewFiles files;
  files.write_with(fs::absolute(file), [&](const fs::path& partial) {
    const Record batch = have_model_written(engine, plan, input, partial);
    const File written(partial, O_WRONLY | O_APPEND);
    written.write(onnx_metadata(export_metadata(description)));
    written.sync();
    std::vector<NamedTensor> samples{{input.name(), input.samples()}};
    for (const StoredField& field : batch.fields()) {
      if (field.name != input.name()) samples.push_back({field.name, field.tensor()});
    }
    if (!should_stop()) check = check_onnx(partial, samples, threads);
    if (should_stop()) throw Error("the export has been stopped, so no file is written");
  });
  files.keep();

  Exported exported{
      description,
      {formatted("wrote the model of step {} to {}", with_commas(description["step"].integer()), file.string())}};
  exported.result.entry("file") = file.string();
  exported.result.entry("check") = check;
  if (check["checked"].flag()) {
    exported.lines.push_back(check["message"].text());
  } else {
    warn("the export is unchecked, since " + check["message"].text());
  }
  return exported;
}

}  // namespace flowrun::runtime
