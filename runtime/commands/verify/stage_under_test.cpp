#include "runtime/commands/verify/stage_under_test.hpp"

#include <algorithm>
#include <cstdlib>
#include <flowrun/contracts/batch.hpp>

#include "formats/formatted.hpp"
#include "runtime/base/status.hpp"
#include "runtime/graph/node_builder.hpp"
#include "runtime/graph/override.hpp"
#include "runtime/pipeline/batch_call.hpp"
#include "runtime/plugin/parameters/binder.hpp"
#include "runtime/plugin/parameters/toml.hpp"
#include "runtime/sample/batch_images.hpp"
#include "runtime/sample/edits.hpp"

namespace flowrun::runtime {
namespace {

constexpr std::int64_t reports_per_epoch = 12;
constexpr std::size_t samples_per_batch = 4;

void keep_declared_fields(const Value& schema, TestData& data) {
  Value& fields = data.stream.entry(&contract::Stream::fields);
  for (const std::string& name : std::vector(fields.keys())) {
    const Value& meaning = fields[name][&contract::FieldDescription::meaning];
    if (std::ranges::count(schema["needs"].items(), meaning) + std::ranges::count(schema["reads"].items(), meaning) >
        0) {
      continue;
    }
    fields.erase(name);
    for (Record& sample : data.samples) sample.remove(name);
  }
}

Value run_settings(const std::string& id, const Value& attachments) {
  return Value::table({{"node", id},
                       {"seed", 1},
                       {"threads", 2},
                       {"memory", 1 << 30},
                       {"replicas", 1},
                       {"processes", 1},
                       {"device", "cpu"},
                       {"images", "floats"},
                       {"cache", cache_folder().string()},
                       {"attachments", attachments},
                       {"steps", TestData::count},
                       {"steps_per_epoch", reports_per_epoch},
                       {"batch_size", 1},
                       {"batcher", "verify.batcher"},
                       {"metrics", Value::table()}});
}

Record report_of(std::int64_t step) {
  Record report;
  report.attributes = Value::table({{"step", step},
                                    {"steps", TestData::count},
                                    {"steps_per_epoch", reports_per_epoch},
                                    {"seconds", double(step)},
                                    {"epoch", (step - 1) / reports_per_epoch},
                                    {"position", (step - 1) % reports_per_epoch + 1},
                                    {"samples", step},
                                    {"train", Value::table({{"loss", 1 / double(step)}})},
                                    {"evaluation", Value::table()},
                                    {"metrics", Value::table()},
                                    {"final", step == TestData::count}});
  return report;
}

flowrun_status make_batch(const Stage& stage, std::vector<Record>& item) {
  const auto& batcher = stage.ability<flowrun_batcher>(FLOWRUN_BATCHER);
  Record batch;
  std::vector<flowrun_sample*> samples;
  flowrun_status status = batcher.begin(stage.instance(), &batch, std::ssize(item), item.data());
  for (std::size_t slot = 0; slot < item.size() && status == FLOWRUN_OK; ++slot) {
    status = batcher.place(stage.instance(), &batch, std::int64_t(slot), samples.emplace_back(&item[slot]));
  }
  if (status != FLOWRUN_OK) return status;
  close_holes(batch, samples);
  status = batcher.finish(stage.instance(), &batch, samples.data(), std::ssize(samples));
  item = {std::move(batch)};
  return status;
}

}  // namespace

Setting Candidate::parameters(const Plugin& plugin) const {
  const Origin origin{"the example of " + name, 0, std::filesystem::current_path()};
  const Value& example = plugin.schema()["example"];
  Document document;
  Setting& chain = document.chains.put(Setting::of(Value::list({Value::table({{"stage", name}})}), origin, "verify"));
  chain.items[0].origin.source = "--verify";
  for (const Setting& item : parse_toml(example.is_null() ? "" : example.text(), origin).items) {
    chain.items[0].put(item);
  }
  for (const std::string& assignment : sets) {
    apply_assignment(document, formatted("verify.{}.{}", name, assignment), "--set " + assignment);
  }
  chain.items[0].erase("stage");
  return chain.items[0];
}

StageUnderTest::StageUnderTest(const Candidate& candidate, const DataKind& kind, bool only_declared)
    : catalog_(candidate.folders),
      data_(kind),
      node_{.id = candidate.name, .origin = {"--verify", 0, {}}, .plugin = &catalog_.load(candidate.name)} {
  node_.role = role_of(plugin(), node_);
  const std::string reference = candidate.folders.empty() ? id() : plugin().file().string();
  const Value parameters = bind_parameters(plugin(), candidate.parameters(plugin()), catalog_,
                                           formatted("`flowrun stages {}` lists them all", reference));
  const bool reads = node_.role == Role::reader;
  if (only_declared) keep_declared_fields(plugin().schema(), data_);
  check_needs(node_, plugin(), data_.stream);
  if (node_.role == Role::batch_transform) batch_the_data();
  stage_ = std::make_unique<Stage>(plugin(), parameters, id(), catalog_, findings_);
  stream_ = stage_->setup(run_settings(id(), data_.attachments), reads ? Value::table() : data_.stream);
  mark_changes(node_, stream_);

  if (plugin().has(FLOWRUN_PAIR_TRANSFORM)) group_ = 2;
  if (node_.role == Role::batcher) group_ = samples_per_batch;
  size_ /= group_;
  if (reads) {
    count_ = stage_->sample_count();
    if (count_ < 1) throw Refusal(id() + " has no samples");
    size_ = std::min(size_, std::size_t(count_));
  }
  if (node_.role == Role::observer) {
    std::string pattern = (std::filesystem::temp_directory_path() / "flowrun-verify-XXXXXX").string();
    if (::mkdtemp(pattern.data()) == nullptr) throw Refusal("cannot make " + pattern + "\n  set TMPDIR");
    run_folder_ = pattern;
    stage_->check(stage_->ability<flowrun_observer>(FLOWRUN_OBSERVER).open(stage_->instance(), pattern.c_str()));
  }
}

StageUnderTest::~StageUnderTest() {
  stage_.reset();
  std::error_code ignored;
  if (!run_folder_.empty()) std::filesystem::remove_all(run_folder_, ignored);
}

// From the first sample to the last.
std::int64_t StageUnderTest::index_of(std::size_t number) const {
  return size_ > 1 ? std::int64_t(number) * (count_ - 1) / std::int64_t(size_ - 1) : 0;
}

std::string StageUnderTest::title(std::size_t number) const {
  if (node_.role == Role::reader) return formatted("sample {}", index_of(number));
  if (node_.role == Role::observer) return formatted("the report of step {}", number + 1);
  if (node_.role == Role::batch_transform) return formatted("the batch from \"{}\"", data_.samples[number].key);
  return formatted("the {} \"{}\"", group_ > 1 ? "samples from" : "sample", data_.samples[number * group_].key);
}

StageUnderTest::Item StageUnderTest::input(std::size_t number) const {
  if (node_.role == Role::reader) return Item(1);
  if (node_.role == Role::observer) return {report_of(std::int64_t(number) + 1)};
  const auto samples = std::span(data_.samples).subspan(number * group_, group_);
  return {samples.begin(), samples.end()};
}

// From here on, the data's samples are batches as the built-in batcher makes them.
void StageUnderTest::batch_the_data() {
  const Plugin& maker = catalog_.load("batcher");
  const Setting given = Setting::of(Value::table({{"size", samples_per_batch}}), node_.origin);
  Stage batcher(maker, bind_parameters(maker, given, catalog_, ""), maker.name(), catalog_, findings_);
  data_.stream = batcher.setup(run_settings(maker.name(), data_.attachments), data_.stream);
  data_.stream.erase(&contract::Stream::remedies);
  std::vector<Record> batches;
  for (std::size_t first = 0; first < data_.samples.size(); first += samples_per_batch) {
    const auto samples = std::span(data_.samples).subspan(first, samples_per_batch);
    Item item(samples.begin(), samples.end());
    batcher.check(make_batch(batcher, item));
    Record& batch = batches.emplace_back(std::move(item[0]));
    batch.key = samples[0].key;
    for (const Record& sample : samples) batch.attributes.entry(&contract::Batch::keys).append(sample.key);
  }
  data_.samples = std::move(batches);
  size_ = data_.samples.size();
}

flowrun_status StageUnderTest::show_report(Record& report) const {
  const auto& observer = stage_->ability<flowrun_observer>(FLOWRUN_OBSERVER);
  std::int32_t wants_snapshot = 0;
  const flowrun_status status = observer.review(stage_->instance(), &report, &wants_snapshot);
  report.attributes.entry("wants_snapshot") = wants_snapshot;
  return status == FLOWRUN_OK ? observer.observe(stage_->instance(), &report, nullptr) : status;
}

// As in a run, where partners may be skipped, every eighth sample gets one fewer than it asks for, and the last none.
flowrun_status StageUnderTest::apply_with_partners(std::size_t number, Record& sample, std::uint64_t key) const {
  constexpr std::int32_t most_allowed = 64;
  const auto& ability = stage_->ability<flowrun_partners>(FLOWRUN_PARTNERS);
  std::int32_t count = 0;
  stage_->check(ability.count(stage_->instance(), key, &count), title(number));
  if (count < 0 || count > most_allowed) {
    throw Error(formatted("it asks for {} partners\n  ask for 0 to {}", count, most_allowed));
  }
  if (number % 8 == 7 && count > 0) count = number + 1 == size_ ? 0 : count - 1;
  Item partners(static_cast<std::size_t>(count));
  std::vector<flowrun_sample*> handles(partners.size());
  for (std::size_t i = 0; i < partners.size(); ++i) {
    partners[i] = data_.samples[(number + 7 * (i + 1)) % data_.samples.size()];
    partners[i].load = sample.load;
    partners[i].batch_key = sample.batch_key;
    handles[i] = &partners[i];
  }
  return ability.apply(stage_->instance(), &sample, handles.data(), count, key);
}

flowrun_status StageUnderTest::call(std::size_t number, Item& item) const {
  void* instance = stage_->instance();
  if (node_.role == Role::batcher) return make_batch(*stage_, item);
  if (node_.role == Role::observer) return show_report(item[0]);
  if (node_.role == Role::reader) {
    return stage_->ability<flowrun_reader>(FLOWRUN_READER).read(instance, index_of(number), item.data());
  }
  const std::uint64_t key = Random(1).keyed(number).key();
  if (node_.role == Role::batch_transform) return apply_to_batch(*stage_, item[0], key);
  if (group_ == 1 && plugin().has(FLOWRUN_PARTNERS)) return apply_with_partners(number, item[0], key);
  if (group_ == 1) return stage_->ability<flowrun_transform>(FLOWRUN_TRANSFORM).apply(instance, item.data(), key);
  return stage_->ability<flowrun_pair_transform>(FLOWRUN_PAIR_TRANSFORM).apply(instance, item.data(), &item[1], key);
}

void StageUnderTest::process(std::size_t number, Item& item) const {
  for (Record& record : item) {
    record.load = &stage_->load;
    record.batch_key = Random(2).keyed(number).key();
  }
  flowrun_status status = call(number, item);
  if (node_.role == Role::batch_transform) return stage_->check(status, title(number));
  if (status == FLOWRUN_OK && node_.role != Role::batcher) {
    status = guard([&] { std::ranges::for_each(item, check_rows); });
  }
  if (status == FLOWRUN_DROPPED || status == FLOWRUN_UNREADABLE) return item.clear();
  if (status != FLOWRUN_OK) stage_->check(status, title(number));
}

Value StageUnderTest::summary(Item& item) {
  Value result = Value::table({{"whether it comes through", !item.empty()}});
  for (Record& record : item) {
    const Value own = summary_of(record);
    for (const std::string& key : own.keys()) result.entry(key).append(own[key]);
  }
  return result;
}

Value StageUnderTest::outcome(std::size_t number) const {
  Item item = input(number);
  process(number, item);
  return summary(item);
}

}  // namespace flowrun::runtime
