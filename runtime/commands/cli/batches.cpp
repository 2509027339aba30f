// `dump` and `preview`: the first batches of a chain, as its batcher makes them.
#include <algorithm>
#include <flowrun/contracts/batch.hpp>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/new_files.hpp"
#include "formats/safetensors.hpp"
#include "formats/text.hpp"
#include "runtime/commands/cli/commands.hpp"
#include "runtime/commands/cli/signals.hpp"
#include "runtime/pipeline/pipeline.hpp"
#include "runtime/setup/assembly.hpp"
#include "runtime/setup/node_table.hpp"

namespace flowrun::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char* dump_format = "1";

fs::path batch_file(const fs::path& folder, std::int64_t number) {
  return folder / formatted("batch-{:06}.safetensors", number);
}

void write_batch(const fs::path& file, const Delivery& delivery, const Value& classes) {
  std::vector<NamedTensor> tensors;
  for (const StoredField& field : delivery.batch.fields()) tensors.push_back({field.name, field.tensor()});
  write_safetensors(file, tensors,
                    Value::table({{"flowrun_format", dump_format},
                                  {"keys", to_json(delivery.batch.attributes[&contract::Batch::keys])},
                                  {"classes", to_json(classes)},
                                  {"epoch", std::to_string(delivery.position.epoch)}}));
}

}  // namespace

int dump_command(const Options& options) {
  const Graph graph(options.document());
  const fs::path folder = options.out.value();
  if (fs::exists(batch_file(folder, 0)) || (fs::exists(folder) && !fs::is_directory(folder))) {
    throw Refusal(
        formatted("{} is a file, or already holds batches\n  choose another folder with --out", folder.string()));
  }
  Assembly assembly(graph, graph.batchers_up_to(options.chain));
  assembly.findings().tell();
  const DataPath& path = assembly.paths().back();
  fs::create_directories(folder);
  catch_stop_signals();
  Engine engine(graph.budget().threads);
  Pipeline pipeline(engine, path, graph.budget());
  pipeline.start({}, options.batches);
  NewFiles batches;
  Value files = Value::list();
  for (std::int64_t number = 0; number < options.batches && stop_signal() == 0; ++number) {
    const Delivery delivery = pipeline.take_batch();
    batches.write_with(batch_file(folder, number), [&](const fs::path& partial) {
      write_batch(partial, delivery, path.stream[&contract::Stream::classes]);
    });
    files.append(batch_file(folder, number).string());
  }
  batches.keep();
  tell_losses(assembly);
  print_result(options, Value::table({{"files", files}, {"findings", assembly.findings().list()}}),
               {formatted("wrote {} to {}", counted(std::int64_t(files.size()), "batch"), folder.string())});
  return stop_status();
}

int preview_command(const Options& options) {
  const Graph graph(options.document());
  const fs::path file = options.out.value_or("preview.png");
  if (lower(file.extension().string()) != ".png") {
    throw Refusal(formatted("--out {}: a preview is a PNG\n  name a file that ends in .png", file.string()));
  }
  Assembly assembly(graph, graph.batchers_up_to(options.chain));
  assembly.findings().tell();
  const DataPath& path = assembly.paths().back();
  const std::unique_ptr<Stage> painter =
      assembly.open("contact_sheet", Value::table({{"count", options.count}}), path.stream);

  Engine engine(graph.budget().threads);
  Pipeline pipeline(engine, path, graph.budget());
  std::deque<Record> batches;
  std::vector<flowrun_sample*> handles;
  std::int64_t samples = 0;
  // A batch at a time, since skipped samples make their number unknown. It ends even if all are dropped.
  Position position;
  for (std::int64_t tries = 0; samples < options.count && tries < options.count + path.sampler.batches_per_epoch();
       ++tries) {
    pipeline.start(position, 1);
    position = path.sampler.after(position);
    Record batch = pipeline.take_batch().batch;
    samples += std::int64_t(batch.attributes[&contract::Batch::keys].size());
    if (!batch.fields().empty()) handles.push_back(&batches.emplace_back(std::move(batch)));
  }
  if (file.has_parent_path()) fs::create_directories(file.parent_path());
  tell_losses(assembly);
  painter->check(painter->ability<flowrun_painter>(FLOWRUN_PAINTER)
                     .paint(painter->instance(), handles.data(), std::ssize(handles), file.c_str()));
  samples = std::min(samples, options.count);
  print_result(options,
               Value::table({{"file", file.string()}, {"samples", samples}, {"findings", assembly.findings().list()}}),
               {formatted("drew {} of {} into {}", counted(samples, "sample"), path.batcher().chain, file.string())});
  return 0;
}

}  // namespace flowrun::runtime
