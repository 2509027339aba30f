#include <algorithm>
#include <cmath>
#include <flowrun/stage.hpp>
#include <map>

#include "formats/bytes.hpp"
#include "formats/digest.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/array/input.hpp"
#include "plugins/read/array/targets.hpp"
#include "plugins/read/membership.hpp"
#include "plugins/read/split.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

std::array<fs::path, 2> sample_folders(const fs::path& folder) {
  return {folder, find_folder(folder, {"data", "samples", "inputs"}).value_or(folder)};
}

template <std::size_t least = 1>
bool holds_arrays(const fs::path& folder) {
  return std::ranges::any_of(sample_folders(folder),
                             [](const fs::path& place) { return list_arrays(place).size() >= least; });
}

class MatReader {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Read an array for each sample from MATLAB or NumPy files, with its targets. `input` is a raster of float32 "
        "[channels, height, width], and `targets` float32 [count].");
    schema.example("root = 'demo:spots'\nsplit = 'val'");
    split_.add_to(schema, "A folder under the root");
    input_.add_to(schema);
    schema.param("labels", labels_,
                 "A folder of files named as the samples, a CSV file, or one array, in the split's folder or the root; "
                 "or `none`. If empty: `labels` or `targets`, with any extension.");
    schema.param("target_columns", columns_,
                 "The headings of the targets in a CSV file. If empty, all columns of numbers.");
    schema
        .param("label_order", order_,
               "For labels without names: whether they follow the files' names by their numbers, 2 before 10, or "
               "letter by letter. `auto` refuses names for which that matters.")
        .one_of({"auto", "natural", "plain"});
    schema
        .param("invariant_targets", are_invariant_,
               "True if the targets stay right when the input is flipped, turned or cropped. Such stages warn "
               "otherwise.")
        .operational();
  }

  // A file or two beside other data are its labels or its statistics.
  static Value recognize(const Value& request) {
    const Split all{request["folder"].text()};
    const std::vector<std::string> splits = all.folders(holds_arrays);
    if (splits.empty() && !holds_arrays<3>(all.root)) return {};
    return Proposal(request, "MATLAB or NumPy files", 0, splits).table;
  }

  void setup(Setup& setup) {
    const fs::path folder = split_.locate(holds_arrays, setup);
    const fs::path source = labels_ == "none" ? fs::path() : find_labels(folder);
    const std::vector<std::string> files = list_samples(folder, source);
    input_.learn_shape(files, setup);
    Targets targets{{}, std::vector<Targets::Row>(files.size())};
    if (labels_ != "none") {
      targets =
          read_targets({SampleNames(files, folder, source), source, input_.target_variable, columns_, order_}, setup);
    }
    for (std::size_t i = 0; i < files.size(); ++i) {
      const std::string key = fs::path(files[i]).stem().string();
      if (!split_.has(key)) continue;
      if (labels_ == "none" || !targets.rows[i].values.empty() || !targets.rows[i].problem.empty()) {
        entries_.push_back({key, files[i], std::move(targets.rows[i])});
      } else {
        setup.node.report(
            {"sample_without_label", Action::skipped, files[i], 0, source.string() + " has no label of this name"});
      }
    }
    // Arrays are often numbered from 1 in each split, so a name points to a copy only with the same targets. `flowrun
    // check` has no use for names at all, since it compares the arrays.
    describe_samples(
        setup, entries_.size(),
        [&](std::size_t i) { return entries_[i].key + std::string(characters(entries_[i].targets.values)); },
        [&](std::size_t i) { return entries_[i].file; });
    setup.stream.entry(&contract::Stream::keys_are_places) = true;
    if (std::ranges::none_of(files,
                             [&](const std::string& file) { return split_.has(fs::path(file).stem().string()); })) {
      split_.refuse_empty_share();
    }
    if (labels_ != "none") describe_targets(targets.names, source, setup);
    input_.describe_input(setup);
    setup.stream.entry(&contract::Stream::input_reader) = Value::table({{"stage", "array_files"},
                                                                        {"variable", input_.variable},
                                                                        {"axes", input_.axes},
                                                                        {"target_variable", input_.target_variable},
                                                                        {"shape", Value::list(input_.shape)}});
    setup.stream.entry(&contract::Stream::samples_per_chunk) =
        std::clamp<std::size_t>(32768 / input_.shape.elements(), 1, 16);
    setup.stream.entry(&contract::Stream::fingerprint) = fingerprint(setup.run);
  }

  std::size_t count() const { return entries_.size(); }

  void read(std::int64_t index, Sample& sample) const {
    const auto& [key, file, targets] = entries_.at(std::size_t(index));
    sample.identify(key, file);
    if (!targets.problem.empty()) throw Unreadable(targets.problem);
    input_.add_input(*ArrayFile::open(file), sample);
    if (targets.values.empty()) return;
    std::ranges::copy(targets.values,
                      sample.add<float>("targets", Meaning::data, {std::ssize(targets.values)}).begin());
  }

 private:
  struct Entry {
    std::string key;
    std::string file;
    Targets::Row targets;
  };

  // Empty if the samples' own files hold them.
  fs::path find_labels(const fs::path& folder) const {
    for (const fs::path& place : {folder, split_.root}) {
      if (!labels_.empty() && storage::exists(place / labels_)) return place / labels_;
      if (!labels_.empty()) continue;
      std::vector<std::string> found;
      for (const fs::path& path : storage::list(place)) {
        const std::string stem = lower(path.stem().string());
        if (stem == "labels" || stem == "label" || stem == "targets") found.push_back(path.string());
      }
      if (found.size() > 1) {
        throw Refusal(formatted("the labels could be any of {}\n  name one in `labels`", join(found)));
      }
      if (!found.empty()) return found[0];
    }
    if (labels_.empty() && !input_.target_variable.empty()) return {};
    throw Refusal(
        formatted("there is no {} in {}{}\n  name the labels in `labels`, or in `target_variable` if each sample's "
                  "file holds its own",
                  labels_.empty() ? "labels/, labels.csv or labels.mat" : labels_, folder.string(),
                  folder != split_.root ? " or above it" : ""));
  }

  static std::vector<std::string> list_samples(const fs::path& folder, const fs::path& labels) {
    std::vector<std::string> files;
    for (const fs::path& place : sample_folders(folder)) {
      for (auto& [stem, namesakes] : list_arrays(place)) {
        std::erase(namesakes, labels.string());
        if (namesakes.size() > 1) {
          throw Refusal(
              formatted("{} and {} have one name\n  remove or rename one of them", namesakes[0], namesakes[1]));
        }
        if (!namesakes.empty()) files.push_back(namesakes[0]);
      }
      if (files.empty()) continue;
      std::ranges::sort(files, in_natural_order);
      return files;
    }
    throw Refusal(
        formatted("there are no .mat or .npy files in {}\n  put one for each sample there, or in data/ below it",
                  folder.string()));
  }

  // The model scales its outputs by their mean and deviation.
  void describe_targets(std::vector<std::string> names, const fs::path& source, Setup& setup) {
    std::map<std::size_t, std::size_t> counts;
    for (const Entry& entry : entries_) {
      if (entry.targets.problem.empty()) ++counts[entry.targets.values.size()];
    }
    if (counts.empty()) {
      throw Refusal(
          entries_.empty()
              ? formatted("{} labels none of the samples\n  labels go by the samples' file names", source.string())
              : entries_[0].targets.problem);
    }
    const std::size_t width =
        std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; })->first;
    std::vector<double> mean(width);
    std::vector<double> spread(width);
    double seen = 0;
    for (auto& [key, file, targets] : entries_) {
      if (!targets.problem.empty()) continue;
      if (targets.values.size() != width) {
        targets.problem = formatted("its label has {} values, and the others {}", targets.values.size(), width);
      }
      if (!std::ranges::all_of(targets.values, [](float value) { return std::isfinite(value); })) {
        targets.problem = "its label is NaN or infinite";
      }
      if (!targets.problem.empty()) continue;
      ++seen;
      for (std::size_t i = 0; i < width; ++i) {
        const double before = targets.values[i] - mean[i];
        mean[i] += before / seen;
        spread[i] += before * (targets.values[i] - mean[i]);
      }
    }
    for (double& value : spread) value = std::sqrt(value / std::max(seen, 1.0));
    while (names.size() < width) names.push_back(width == 1 ? "target" : formatted("target {}", names.size() + 1));
    setup.note(formatted("inputs of {} (channels, height, width), and {}: {}", input_.shape.text(),
                         counted(std::ssize(names), "target"),
                         join(std::span(names).first(std::min<std::size_t>(width, 12)))));
    setup.stream.entry(&contract::Stream::fields).entry("targets") = Value::table({{"meaning", name_of(Meaning::data)},
                                                                                   {"names", Value::list(names)},
                                                                                   {"mean", Value::list(mean)},
                                                                                   {"std", Value::list(spread)}});
    if (are_invariant_) {
      setup.stream.entry(&contract::Stream::fields).entry("targets").entry(&contract::FieldDescription::invariant) =
          true;
    }
  }

  std::string fingerprint(const Value& run) const {
    const std::vector<std::uintmax_t> sizes =
        file_sizes(entries_.size(), run, [&](std::size_t i) { return entries_[i].file; });
    Digest digest;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      digest.add(entries_[i].key).add(sizes[i]).add(characters(entries_[i].targets.values));
    }
    return digest.hex();
  }

  Split split_;
  InputSettings input_;
  std::string labels_;
  std::vector<std::string> columns_;
  std::string order_ = "auto";
  bool are_invariant_ = false;
  std::vector<Entry> entries_;
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("mat_reader", flowrun::read::MatReader)
