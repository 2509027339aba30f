#include "runtime/commands/init/recognition.hpp"

#include <unistd.h>

#include <algorithm>
#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/status.hpp"
#include "runtime/plugin/stand_in.hpp"

namespace flowrun::runtime {
namespace {

namespace fs = std::filesystem;

// Loading every plugin to ask for the ability would load LibTorch and CUDA too.
constexpr std::string_view reader_suffix = "_reader";

// Priorities. A sure proposal has 0 or more.
constexpr double doubtful = -0.5;
constexpr double last_resort = -1;
constexpr double broken = -100;

std::string format_of(const std::string& stage) { return stage.substr(0, stage.size() - reader_suffix.size()); }

struct Contents {
  std::vector<std::string> folders;
  std::map<std::string, std::int64_t> files;  // by extension

  explicit Contents(const fs::path& folder) {
    if (!storage::is_remote(folder) && ::access(folder.c_str(), R_OK) != 0) return;
    storage::for_each_entry(folder, [&](const storage::Entry& entry) {
      if (entry.name.starts_with('.') || entry.name == "__MACOSX") return;
      if (entry.is_folder()) return void(folders.emplace_back(entry.name));
      ++files[entry.path().has_extension() ? lower(entry.path().extension().string()) : "other"];
    });
    std::ranges::sort(folders);
  }

  std::string text() const {
    std::vector<std::string> parts;
    parts.reserve(files.size() + 1);
    for (const auto& [extension, count] : files) parts.push_back(counted(count, extension + " file"));
    if (!folders.empty()) {
      parts.push_back((folders.size() == 1 ? "the folder " : "the folders ") + join_some(folders, 8));
    }
    return parts.empty() ? "nothing" : join_some(parts);
  }
};

class Recognition {
 public:
  Recognition(Value request, const std::string& format, Catalog& catalog) : request_(std::move(request)) {
    if (!format.empty()) request_.entry("format") = format;
    for (const std::string& name : catalog.names()) {
      if (!name.ends_with(reader_suffix) || !catalog.load(name).has(FLOWRUN_RECOGNIZER)) continue;
      if (catalog.load(name).has(stand_in_ability)) {
        has_stand_in = true;
        continue;
      }
      formats.push_back(format_of(name));
      if (format.empty() || format == formats.back()) readers_.push_back(&catalog.load(name));
    }
    if (readers_.empty()) {
      throw Refusal(formatted("--format {}: there is no such format\n  {}choose one of: {}", format,
                              did_you_mean(format, formats), join(formats)));
    }
  }

  // Those of the folder, the likeliest first. What a reader has refused has `doubt`.
  std::vector<Value> proposals_for(const fs::path& folder) {
    request_.entry("folder") = folder.string();
    std::vector<Value> proposals;
    for (const Plugin* reader : readers_) {
      Value proposal;
      try {
        const auto* ability = static_cast<const flowrun_recognizer*>(reader->functions().ability(FLOWRUN_RECOGNIZER));
        check(ability->recognize(ValueView(request_).get(), proposal.receiver()));
      } catch (const std::runtime_error& error) {
        if (storage::is_remote(folder) && dynamic_cast<const StorageError*>(&error) != nullptr) throw;
        const bool is_doubt = dynamic_cast<const Refusal*>(&error) != nullptr;
        proposal = Value::table({{"title", format_of(reader->name())},
                                 {"priority", is_doubt ? doubtful : broken},
                                 {"doubt", error.what()}});
      }
      if (proposal.is_null()) continue;
      proposal.entry("stage") = reader->name();
      proposal.entry("format") = format_of(reader->name());
      proposal.entry("folder") = folder.string();
      proposals.push_back(std::move(proposal));
    }
    std::ranges::stable_sort(proposals, std::greater{}, priority_of);
    return proposals;
  }

  // Null if there is none.
  Value best_in_or_below(const fs::path& folder, int levels) {
    const std::vector<Value> own = proposals_for(folder);
    std::vector<Value> below;
    if (levels > 0 && (own.empty() || priority_of(own[0]) <= last_resort)) {
      const std::vector<std::string> names = Contents(folder).folders;
      for (const std::string& name : std::span(names).first(std::min<std::size_t>(names.size(), 20))) {
        Value found = best_in_or_below(folder / name, levels - 1);
        if (!found.is_null() && priority_of(found) > (own.empty() ? broken : priority_of(own[0]))) {
          below.push_back(std::move(found));
        }
      }
    }
    // Class folders with arrays or archives among their images are still one data set.
    if (below.size() > 1 && (own.empty() || priority_of(own[0]) < last_resort)) return several(folder, below);
    if (below.size() == 1) return with_neighbours(below[0], folder, own);
    if (own.empty()) return {};
    Value best = own[0];
    for (const Value& other : std::span(own).subspan(1)) {
      if (priority_of(other) <= last_resort) continue;
      if (priority_of(other) >= 0) best.entry("other_formats").append(other["format"]);
      best.entry("notes").append(
          formatted("it also holds {}, which --format {} takes", other["title"].text(), other["format"].text()));
    }
    return best;
  }

  std::vector<std::string> formats;
  bool has_stand_in = false;  // for the reader of Parquet files

 private:
  static double priority_of(const Value& proposal) {
    return proposal["priority"].is_null() ? 0 : proposal["priority"].real();
  }

  // A data set below the folder may be only a part of what the user means.
  static Value with_neighbours(Value found, const fs::path& folder, const std::vector<Value>& own) {
    std::vector<std::string> others = Contents(folder).folders;
    std::erase(others, fs::path(found["folder"].text()).lexically_relative(folder).begin()->string());
    if (others.empty()) return found;
    const std::string hint = own.empty() ? ""
                                         : formatted("; --format {} takes the whole for {}", own[0]["format"].text(),
                                                     own[0]["title"].text());
    found.entry("notes").append(formatted("of {}, it leaves out {}{}", folder.string(), join_some(others, 8), hint));
    return found;
  }

  static Value several(const fs::path& folder, const std::vector<Value>& found) {
    std::vector<std::string> places;
    places.reserve(found.size());
    for (const Value& one : found) places.push_back(formatted("{} in {}", one["title"].text(), one["folder"].text()));
    return Value::table(
        {{"title", "usable"},
         {"folder", folder.string()},
         {"priority", doubtful},
         {"doubt", formatted("in several sets: {}\n  name one of these folders; the graph can then merge more readers",
                             join_some(places))}});
  }

  Value request_;
  std::vector<const Plugin*> readers_;
};

}  // namespace

Value recognize_folder(const fs::path& folder, const Value& request, const std::string& format, Catalog& catalog) {
  Recognition recognition(request, format, catalog);
  Value best = recognition.best_in_or_below(folder, 2);
  if (best.is_null()) {
    throw Refusal(formatted(
        "{} holds no {}data set that flowrun knows, but {}\n  name the folder that holds both the samples and their "
        "labels\n  the formats are {}; `flowrun stages FORMAT_reader` describes each{}",
        folder.string(), format.empty() ? "" : format + " ", Contents(folder).text(), join(recognition.formats),
        recognition.has_stand_in ? "\n  for Parquet files, pip install 'flowrun[parquet]'" : ""));
  }
  if (best.contains("doubt")) {
    throw Refusal(formatted("{} seems to hold {} data, but {}", best["folder"].text(), best["title"].text(),
                            best["doubt"].text()));
  }
  return best;
}

}  // namespace flowrun::runtime
