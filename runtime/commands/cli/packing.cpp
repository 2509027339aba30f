#include "runtime/commands/cli/packing.hpp"

#include <oneapi/tbb/concurrent_hash_map.h>

#include "formats/formatted.hpp"
#include "formats/pack_sample.hpp"
#include "formats/text.hpp"
#include "runtime/base/progress.hpp"
#include "runtime/base/status.hpp"
#include "runtime/commands/cli/signals.hpp"
#include "runtime/pipeline/pipeline.hpp"
#include "runtime/sample/edits.hpp"
#include "runtime/setup/skipping.hpp"

namespace flowrun::runtime {
namespace {

struct Packed {
  std::string key;
  std::string members;
  std::vector<std::int64_t> labels;
  std::optional<Finding> fault;
};

class Packing {
 public:
  Packing(const Assembly& assembly, const GraphNode& node, PackWriter& writer)
      : node_(node),
        stage_(assembly.stage(node)),
        reader_(stage_.ability<flowrun_reader>(FLOWRUN_READER)),
        classes_(std::int64_t(assembly.stream(node)["classes"].size())),
        writer_(writer),
        count_(stage_.sample_count()),
        countdown_("packing " + node.id, count_) {
    if (count_ < 1) refuse(node.origin, node.id + " has no samples", "point it at some data, or switch it off");
  }

  std::int64_t count() const { return count_; }
  std::int64_t unreadable() const { return unreadable_; }

  // From any thread.
  Packed read(std::int64_t index) const {
    Record sample;
    sample.load = &stage_.load;
    flowrun_status status = reader_.read(stage_.instance(), index, &sample);
    Packed packed{.key = sample.key.empty() ? std::to_string(index) : sample.key};
    if (status == FLOWRUN_OK) status = guard([&] { encode(index, sample, packed); });
    if (status == FLOWRUN_UNREADABLE) {
      const std::string problem = std::exchange(last_failure, {});
      packed.fault = {"unreadable_sample", Action::skipped, sample.file.empty() ? packed.key : sample.file, 0, problem};
      packed.members = pack_unreadable_sample(index, packed.key, problem);
      packed.labels.clear();
    } else if (status == FLOWRUN_DROPPED) {
      last_failure.clear();
      ++stage_.load.dropped;
      packed.members = pack_dropped_sample(index, packed.key);
    } else {
      stage_.check(status, formatted("the sample \"{}\"", packed.key));
    }
    // A run plans by this answer, so the pack must give the same one, even for a sample that then fails to read.
    if (node_.plugin->has(FLOWRUN_LABELLED)) packed.labels = stage_.labels_of(index);
    if (status == FLOWRUN_OK) forget_crowds(sample, packed.labels);
    return packed;
  }

  // In order.
  void write(const Packed& packed) {
    if (packed.fault) skip(*packed.fault);
    writer_.add(packed.members, packed.key, packed.labels);
    countdown_.update(std::ssize(writer_.index().entries));
  }

 private:
  void encode(std::int64_t index, Record& sample, Packed& packed) const {
    check_rows(sample);
    std::vector<Field> fields;
    for (StoredField& field : sample.fields()) {
      field.render();
      fields.push_back({field.tensor(), field.name, field.meaning});
    }
    packed.labels = sample.labels();
    for (const std::int64_t label : packed.labels) {
      if (label >= 0 && label < classes_) continue;
      throw Error(formatted("the label {} is not among the reader's {}", label, counted(classes_, "class")));
    }
    packed.members = pack_sample(index, packed.key, sample.attributes, fields);
  }

  // The index's labels are for `balance`, and training gets no crowds.
  static void forget_crowds(Record& sample, std::vector<std::int64_t>& labels) {
    const StoredField* crowds = sample.find("crowd");
    if (crowds == nullptr || crowds->meaning != Meaning::attribute) return;
    const std::span<const std::byte> flags = crowds->tensor().bytes();
    if (flags.size() != labels.size()) return;
    std::size_t kept = 0;
    for (std::size_t i = 0; i < flags.size(); ++i) {
      if (flags[i] == std::byte{0}) labels[kept++] = labels[i];
    }
    labels.resize(kept);
  }

  void skip(const Finding& fault) {
    stage_.findings().add(fault);
    refuse_too_many_skipped(node_, ++unreadable_, count_, fault, stage_.findings());
  }

  const GraphNode& node_;
  Stage& stage_;
  const flowrun_reader& reader_;
  std::int64_t classes_;
  PackWriter& writer_;
  std::int64_t count_;
  std::int64_t unreadable_ = 0;
  Countdown countdown_;
};

}  // namespace

Value stream_to_pack(const Assembly& assembly, const GraphNode& reader) {
  Value stream = assembly.stream(reader);
  stream.erase(&contract::Stream::fingerprint);
  stream.erase(&contract::Stream::blocks_at_once);
  for (const std::string& name : assembly.stream(reader)["fields"].keys()) {
    stream.entry(&contract::Stream::fields).entry(name).erase(&contract::FieldDescription::changed_by);
  }
  check_fits_json(stream, "the classes and fields of " + reader.id);
  return stream;
}

std::int64_t pack_samples(const Assembly& assembly, const GraphNode& reader, PackWriter& writer) {
  Packing packing(assembly, reader, writer);
  const int threads = assembly.graph().budget().threads;
  const Budget budget{.threads = threads};
  DataPath path{.nodes = {{.node = &reader, .stage = &assembly.stage(reader)}},
                .readers = {{.count = packing.count()}},
                .sampler = Sampler({.count = packing.count()}, false, Random(0), std::int64_t{4} * threads),
                .discards = true};
  tbb::concurrent_hash_map<std::int64_t, Packed> unwritten;
  path.read_instead = [&](std::int64_t index) { unwritten.emplace(index, packing.read(index)); };

  Engine engine(threads);
  Pipeline pipeline(engine, path, budget);
  pipeline.start({}, path.sampler.batches_per_epoch());
  for (std::int64_t batch = 0; batch < path.sampler.batches_per_epoch() && stop_signal() == 0; ++batch) {
    for (const Planned& sample : pipeline.take(0).planned) {
      decltype(unwritten)::accessor packed;
      unwritten.find(packed, sample.index);
      packing.write(packed->second);
      unwritten.erase(packed);
    }
  }
  writer.close_shard();
  return packing.unreadable();
}

}  // namespace flowrun::runtime
