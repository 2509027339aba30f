// The command line.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/tracer.hpp"
#include "runtime/graph/document.hpp"

namespace flowrun::runtime {

struct InitOptions {
  std::string folder;
  std::string format;
  std::optional<std::string> train;
  std::optional<std::string> val;
  std::optional<double> holdout;
  std::vector<std::string> languages;
  std::vector<std::string> keys;
  std::string model;
  bool no_timing = false;
};

struct Options {
  std::vector<std::string> arguments;  // as they were typed
  std::string command;
  std::string graph;
  std::filesystem::path run;
  std::vector<std::string> sets;
  std::optional<int> threads;
  std::optional<int> replicas;
  std::optional<std::string> devices;
  std::optional<std::filesystem::path> out;
  std::string chain;
  bool json = false;

  std::optional<std::int64_t> stop_after;
  bool fresh = false;
  bool resume = false;
  std::int64_t batches = 1;
  std::optional<double> seconds;
  std::optional<std::filesystem::path> trace;
  std::optional<double> cores;
  std::optional<double> device_rate;
  std::optional<std::string> link;
  std::vector<std::filesystem::path> runs;
  bool trainer = false;
  bool same_batch = false;
  bool progress = false;
  std::vector<std::string> against;
  std::int64_t steps = 3;
  double tolerance = 1;
  std::int64_t count = 16;
  std::string checkpoint = "best";
  std::vector<std::string> inputs;
  std::optional<double> min_score;
  bool trust = false;
  bool raw = false;
  bool text = false;
  std::string shard_size = "1 GiB";
  std::string format = "dot";
  std::string stage;
  bool markdown = false;
  bool json_schema = false;
  bool verify = false;
  std::string kind = "augmenter";
  std::string shell;
  std::optional<std::string> line;
  InitOptions init;

  // Each --set, then the flags that stand for one, as PATH=VALUE.
  std::vector<std::string> overrides() const;

  // The graph with those applied.
  Document document() const { return overridden(Document::load(graph)); }
  Document overridden(Document result) const;

  // Null without --trace.
  std::unique_ptr<Tracer> open_tracer(int rank) const {
    return trace ? std::make_unique<Tracer>(*trace, rank) : nullptr;
  }
};

// Nothing if help or the version was asked for, and has been printed. Bad flags are refused.
std::optional<Options> parse_options(std::vector<std::string> arguments);

// By command: its first `argument` with its `choices`, and its `flags`, each with `takes_value` and `choices`.
Value command_table();

}  // namespace flowrun::runtime
