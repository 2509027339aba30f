#include "plugins/train/weights/source.hpp"

#include <algorithm>
#include <cstdio>
#include <flowrun/contracts/stream.hpp>
#include <flowrun/storage.hpp>
#include <set>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"
#include "plugins/checkpoint/checkpoint_store.hpp"
#include "plugins/train/weights/hub.hpp"

namespace flowrun::weights {
namespace {

namespace fs = std::filesystem;

fs::path local_file(const fs::path& source) {
  if (storage::is_file(source)) return source;
  if (const output::CheckpointStore store(source / "checkpoints"); !store.is_empty()) {
    return store.find("best") / "model.safetensors";
  }
  for (const char* name : usual_files) {
    if (storage::is_file(source / name)) return source / name;
  }
  // A copy of a run, as in a bucket, may lack these links.
  if (const std::string link = source.filename(); link == "best" || link == "last") {
    const output::CheckpointStore store(source.parent_path());
    if (!store.is_empty()) return store.find(link) / "model.safetensors";
  }
  throw Refusal(
      formatted("`weights` is {}, which {}\n  name a safetensors or PyTorch file, a run's folder, or hf:OWNER/NAME",
                source.string(), storage::exists(source) ? "holds no checkpoint" : "does not exist"));
}

// By its contents, since a link into the hub's cache leads to a file without a name. The length that a safetensors
// file starts with has zeros.
bool is_index(const fs::path& file) {
  const std::string start = read_start(file, 8);
  return start.starts_with('{') && start.find('\0') == std::string::npos;
}

// All three for model-00002-of-00003.safetensors, and none for a name of another form.
std::vector<std::string> fellow_shards(const fs::path& file) {
  constexpr std::size_t most_digits = 5;
  const std::vector<std::string> words = split(file.stem().string(), '-');
  const auto is_number = [](const std::string& word) {
    return !word.empty() && word.size() <= most_digits && word.find_first_not_of("0123456789") == std::string::npos;
  };
  if (words.size() < 4) return {};
  const std::span<const std::string, 3> end = std::span(words).last<3>();
  if (!is_number(end[0]) || end[1] != "of" || !is_number(end[2]) || end[2].size() != most_digits) return {};
  const std::string base = join(std::span(words).first(words.size() - 3), "-");
  const auto name_of_shard = [&](int number) {
    return formatted("{}-{:0{}}-of-{}{}", base, number, end[0].size(), end[2], file.extension().string());
  };
  // Some tools count from 0.
  const int first = storage::exists(file.parent_path() / name_of_shard(0)) ? 0 : 1;
  std::vector<std::string> names(std::stoul(end[2]));
  for (int number = first; std::string& name : names) name = name_of_shard(number++);
  return names;
}

// From three numbers for levels that are multiplied by `scale`.
Value in_levels(const Value& mean, const Value& deviation, double scale) {
  const auto is_rgb = [](const Value& list) {
    return list.size() == 3 && std::ranges::all_of(list.items(), &Value::is_number);
  };
  if (!is_rgb(mean) || !is_rgb(deviation) || scale <= 0) return {};
  const auto levels = [&](const Value& list) {
    return std::array{list.items()[0].real() / scale, list.items()[1].real() / scale, list.items()[2].real() / scale};
  };
  return to_value(contract::Normalization{levels(mean), levels(deviation)});
}

}  // namespace

WeightSource::WeightSource(const fs::path& source, RetryPolicy policy) : policy_(std::move(policy)) {
  const bool is_model = source.native().starts_with(hub_prefix) && !storage::is_remote(source);
  if (is_model) hub_name_ = source.native().substr(std::string_view(hub_prefix).size());
  was_cached_ = is_model && is_in_hub_cache(hub_name_);
  file_ = is_model ? fetch_from_hub(hub_name_, policy_) : local_file(source);
  const std::vector<std::string> names = is_index(file_) ? read_index() : fellow_shards(file_);
  if (names.empty()) shards_.push_back(file_);
  for (const std::string& name : names) {
    const std::optional<fs::path> shard = beside(name, policy_);
    if (!shard) {
      throw Refusal(
          formatted("{} belongs to a model in {}, and {} is missing\n  put them all into one folder, and "
                    "name that in `weights`",
                    file_.string(), counted(std::ssize(names), "shard"), name));
    }
    shards_.push_back(*shard);
  }
}

std::vector<std::string> WeightSource::read_index() try {
  const Value places = from_json(read_file(file_))["weight_map"];
  if (places.keys().empty()) throw Error("it has no `weight_map`");
  listed_tensors_ = places.keys();
  std::set<std::string> names;
  for (const std::string& name : places.texts()) {
    if (name.find('/') != std::string::npos) throw Error(formatted("its shard {} lies in another folder", name));
    names.insert(name);
  }
  return {names.begin(), names.end()};
} catch (const Error& error) {
  throw Refusal(formatted("{} is no index of shards: {}\n  name a safetensors or PyTorch file, or its folder",
                          file_.string(), error.what()));
}

std::optional<fs::path> WeightSource::beside(const std::string& name, const RetryPolicy& policy) const {
  if (!hub_name_.empty()) return fetch_beside(hub_name_, file_, name, policy);
  const fs::path path = file_.parent_path() / name;
  return storage::is_file(path) ? std::optional(path) : std::nullopt;
}

// Cached weights stay usable on a machine that cannot reach the hub, with a warning. A hub that fails is waited for.
Value WeightSource::description(const std::string& name) const try {
  const std::optional<fs::path> path = beside(name, {policy_.wait, was_cached_});
  return path ? from_json(read_file(*path)) : Value();
} catch (const StorageError&) {
  throw;
} catch (const std::exception& error) {
  const std::string_view why = error.what();
  std::fprintf(stderr, "warning: going on without %s, which may state the weights' normalisation: %s\n", name.c_str(),
               printable(why.substr(0, why.find('\n'))).c_str());
  return {};
}

Value WeightSource::stated_normalization() const {
  // Among the other files of someone's folder, a description may be another model's.
  const bool is_the_folders_model =
      shards_.size() > 1 || std::ranges::count(usual_files, file_.filename().string()) > 0;
  if (hub_name_.empty() && !is_the_folders_model) return {};
  constexpr double to_fractions = 1.0 / 255;
  const Value config = description("config.json");
  const Value& timm = config.contains("pretrained_cfg") ? config["pretrained_cfg"] : config;
  if (Value stated = in_levels(timm["mean"], timm["std"], to_fractions); !stated.is_null()) return stated;

  const Value processor = description("preprocessor_config.json");
  const double factor = processor["rescale_factor"].is_number() ? processor["rescale_factor"].real() : to_fractions;
  const double scale = processor["do_rescale"] == Value(false) ? 1 : factor;
  if (processor.contains("image_mean") && processor["do_normalize"] == Value(false)) {
    return in_levels(Value::list({0, 0, 0}), Value::list({1, 1, 1}), scale);
  }
  return in_levels(processor["image_mean"], processor["image_std"], scale);
}

}  // namespace flowrun::weights
