// The keys of a graph that belong to the runtime rather than to a stage. They are declared as a stage's are.
#pragma once

#include <filesystem>
#include <flowrun/schema.hpp>
#include <optional>
#include <string>
#include <vector>

namespace flowrun::runtime {

struct RunKeys {
  static constexpr std::int64_t default_storage_cache = std::int64_t{10} << 30U;

  std::int64_t seed = 0;
  std::optional<std::int64_t> steps;
  std::optional<std::int64_t> epochs;
  std::string devices = "auto";
  std::string images = "windows";
  std::optional<int> replicas;
  std::optional<int> threads;
  std::optional<Bytes> memory;
  bool fuse = true;
  Interval storage_timeout{300, Interval::Unit::seconds};
  std::optional<Bytes> storage_cache;
  std::optional<std::filesystem::path> mirror;
  std::vector<std::filesystem::path> plugin_path;

  void describe(Schema& schema) {
    schema.param("seed", seed, "Decides the order of the samples, the augmentation and the first weights.");
    schema.param("steps", steps, "Optimizer updates to train for. Clears `epochs`.").between(1, 1e12);
    schema.param("epochs", epochs, "Passes over the training data. Clears `steps`.").between(1, 1e6);
    schema
        .param("devices", devices,
               "`cpu`, `cuda`, a list such as `cuda:0,cuda:2`, or `auto`: as many usable GPUs as suit the batch.")
        .operational();
    schema
        .param("images", images,
               "What a GPU is sent: finished `floats`, decoded `windows` to resample, or `jpeg` files to decode too.")
        .one_of({"floats", "windows", "jpeg"})
        .operational();
    schema.param("replicas", replicas, "Copies of the trainer, in all. One per device if not set.")
        .between(1, 1024)
        .operational();
    schema.param("threads", threads, "Cores to use. If not set, all that its affinity and cgroup quota allow.")
        .between(1, 4096)
        .operational();
    schema
        .param("memory", memory,
               "A batcher's `queue` shrinks to fit it, and a `cache` takes its size from it. If not set, the cgroup's "
               "limit or the machine's.")
        .at_least(1)
        .operational();
    schema.param("fuse", fuse, "Make pixels once, at the end. `false` renders after every stage.");
    schema
        .param("storage_timeout", storage_timeout,
               "How long to wait for storage that fails or hangs, as a time. The run then saves and stops.")
        .above(0)
        .operational();
    schema.param("storage_cache", storage_cache, "The local disk that remote files may take. 10 GiB if not set.")
        .operational();
    schema
        .param("mirror", mirror,
               "An s3:// folder that gets a copy of the run at each checkpoint, to resume from on another machine.")
        .operational();
    schema.param("plugin_path", plugin_path, "Folders to search for stages before the built-in one.").operational();
  }
};

struct NodeKeys {
  std::string stage;
  std::optional<std::string> name;
  bool enabled = true;
  std::vector<std::string> from;
  std::vector<double> shares;
  bool allow_unaligned = false;
  std::optional<int> queue;
  std::optional<int> concurrency;

  void describe(Schema& schema) {
    schema.param("stage", stage, "The plugin that does the work.").required();
    schema.param("name", name, "Unique within the chain. The stage's name if not set.");
    schema.param("enabled", enabled, "Off: samples pass through, and a reader gives none.");
    schema.param("from", from, "The nodes to read from. The one above if not set.");
    schema.param("shares", shares, "With several readers in `from`: how much of an epoch each gives.")
        .between(1e-9, 1e9);
    schema
        .param("allow_unaligned", allow_unaligned,
               "Where branches join: accept boxes, points or masks that have not moved with the image.")
        .operational();
    schema
        .param("queue", queue,
               "Chunks that may wait here; at a batcher, batches ahead of the trainer. None wait at a reader.")
        .between(1, 1e6);
    schema.param("concurrency", concurrency, "The most threads in this node at once. All if not set.").between(1, 4096);
  }
};

struct ReaderKeys {
  bool shuffle = false;
  double balance = 0;
  double max_skipped = 0.05;

  void describe(Schema& schema) {
    schema.param("shuffle", shuffle, "A new order every epoch.");
    schema
        .param("balance", balance,
               "1 draws all classes equally often, 0.5 by the square root of their size. It shuffles.")
        .between(0, 1);
    schema.param("max_skipped", max_skipped, "The share of samples that may be unreadable; 3 always may.")
        .between(0, 1)
        .operational();
  }
};

// A stage that declares one of these names itself keeps it.
struct SpanKeys {
  std::optional<Interval> skip_first;
  std::optional<Interval> skip_last;
  std::optional<Interval> only_first;
  std::optional<Interval> only_last;

  void describe(Schema& schema) {
    schema.param("skip_first", skip_first, "Leave it out at the start of the run.").in_steps();
    schema.param("skip_last", skip_last, "Leave it out at the end of the run.").in_steps();
    schema.param("only_first", only_first, "Apply it only at the start of the run.").in_steps();
    schema.param("only_last", only_last, "Apply it only at the end of the run.").in_steps();
  }
};

// The declarations of a struct with `describe`.
template <class Keys>
Value declarations_of() {
  Keys keys;
  Schema schema;
  keys.describe(schema);
  return schema.description()["parameters"];
}

template <class Keys>
Keys keys_from(const Value& values) {
  Keys keys;
  Schema schema;
  keys.describe(schema);
  schema.assign(values);
  return keys;
}

}  // namespace flowrun::runtime
