// The stream
#pragma once

#include <flowrun/contracts/exchange.hpp>

namespace flowrun::contract {

// A batch holds (level - mean) / std.
struct Normalization {
  std::array<double, 3> mean{0, 0, 0};  // For red, green and blue, in levels of 255.
  std::array<double, 3> std{1, 1, 1};   // For red, green and blue, in levels of 255.

  FLOWRUN_MEMBERS(mean, std)
};

// This describes one field of the samples.
struct FieldDescription {
  std::string meaning;                         // What the field is, as in `image` or `boxes`.
  std::optional<std::string> changed_by;       // The last node that may have changed it.
  std::optional<std::string> moved_by;         // The last node that may have moved it.
  std::optional<std::string> decoded_by;       // The node that has decoded the image.
  std::optional<Normalization> normalization;  // How the image's levels become floats.
  std::optional<std::array<int, 2>> size;      // The image's width and height, if all have the same.
  // The colour around the images, if they have got that size with their aspect kept.
  std::optional<std::array<double, 3>> padded_with;
  std::optional<std::string> dtype;  // The type of a batch's images or of a raster, unless it is `float32`.
  bool channels_last = false;        // True if a batch's images are [B, H, W, 3].
  std::vector<std::int64_t> shape;   // A raster's channels, height and width, with 0 for a side that varies.
  std::vector<std::string> names;    // The name of each target, or of each keypoint.
  std::vector<double> mean;          // The mean of each target.
  std::vector<double> std;           // The standard deviation of each target.
  bool several = false;              // True for labels of the whole sample, of which it may have any number.
  std::vector<int> mirror;           // For each keypoint, the one that a mirror turns it into, if that is known.
  std::vector<double> sigmas;        // For each keypoint, its spread in COCO's keypoint similarity.
  ByName<std::vector<int>> levels;   // For each class of a class map, its grey level or its colour in the mask files.
  bool invariant = false;            // True for targets that stay right when the input is flipped, turned or cropped.
  bool fixed_size = false;           // True if the model takes this raster only at the size that it is trained on.

  FLOWRUN_MEMBERS(meaning, changed_by, moved_by, decoded_by, normalization, size, padded_with, dtype, channels_last,
                  shape, names, mean, std, several, mirror, sigmas, levels, invariant, fixed_size)
};

// `setup.suggest` leaves this for the runs that a stage holds back.
struct Remedy {
  std::vector<std::string> cures;  // The kinds of bottleneck that it helps with.
  std::string advice;              // An instruction, as in "save less often".
  std::vector<std::string> sets;   // The `PATH=VALUE` assignments that follow the advice.

  FLOWRUN_MEMBERS(cures, advice, sets)
};

// This describes the vocabulary of one field of tokens.
struct Vocabulary {
  std::int64_t size = 0;     // The number of tokens.
  std::int64_t end = 0;      // The token that ends a sentence.
  std::int64_t unknown = 0;  // The token that stands for an unknown word.
  std::string checksum;      // This differs between different vocabularies.

  FLOWRUN_MEMBERS(size, end, unknown, checksum)
};

// These are the samples that a reader has left out during its set-up.
struct LeftOut {
  std::int64_t count = 0;  // How many there are.
  std::string place;       // The file of one of them.
  std::string message;     // What is wrong with that one.

  FLOWRUN_MEMBERS(count, place, message)
};

// This says how a trainer rounds.
struct Numerics {
  std::optional<std::string> precision;  // The type that it computes in, `float32`, `bf16` or `fp16`.
  double rounding = 0;                   // The relative error of one operation.
  std::optional<bool> tf32;              // True if a GPU rounds the inputs of float32 convolutions.
  std::optional<bool> tf32_matmul;       // True if it rounds those of float32 matrix products.
  std::optional<bool> autotune;          // True if cuDNN chooses its algorithms by timing them.
  std::optional<bool> deterministic;     // True if a GPU gives the same bits every time.

  FLOWRUN_MEMBERS(precision, rounding, tf32, tf32_matmul, autotune, deterministic)
};

// A stage gets this description of its samples in `setup.stream`, and may change it for the stages after it.
struct Stream {
  ByName<FieldDescription> fields;   // The fields that each sample has.
  std::vector<std::string> classes;  // The names that the labels index.

  // Any stage may set these, and the host takes them out again:
  std::vector<std::string> warnings;           // Warnings to show before the run starts.
  std::vector<std::string> notes;              // Notes to show before the run starts.
  std::vector<Remedy> remedies;                // Remedies for the verdict, the best first.
  std::optional<std::int64_t> reserved_bytes;  // The memory that the stage may keep.
  ByName<std::string> attachments;             // The files that checkpoints are to keep a copy of.

  // A reader may set:
  Value fingerprint;             // What stands for its data in the run's hash.
  bool exact_classes = false;    // True if names that differ only in case are different classes.
  std::string key_hashes;        // 16 characters for each sample's key, to find those that splits share.
  std::string file_hashes;       // 16 characters for each sample's file, for the same purpose.
  bool keys_are_places = false;  // True if equal keys in two splits mean nothing.
  std::optional<std::int64_t> samples_per_chunk;  // How many samples travel through the pipeline together.
  std::optional<std::int64_t> blocks_at_once;     // How many of its blocks a shuffle may mix, if it has blocks.
  ByName<Vocabulary> vocabularies;                // The vocabulary of each field of tokens.
  std::optional<LeftOut> unreadable;              // The samples that it has left out.
  std::optional<std::string> boxes_on;            // The image that boxes were drawn on, as the reader has decided.
  Value input_reader;                             // The node that takes its place under `predict`, and gets `files`.
  Value inputs;  // That node's list of its samples' keys, or of each `file` with its `lines`.

  // Other stages of the data path may set:
  Value decoding;                            // A decoder's keys that shape pixels.
  std::optional<std::string> kept_by;        // The node that keeps decoded samples.
  std::vector<std::string> mixed_by;         // The nodes that mix samples.
  bool bucket = false;                       // True if the batcher wants samples of like length together.
  int repeats = 1;                           // How many times the batcher wants each sample in its batch.
  std::optional<std::int64_t> batch_tokens;  // The most tokens that the batcher wants in a batch.

  // A model may set:
  std::optional<std::string> task;             // The task that the model solves, such as `detection`.
  Value architecture;                          // What a checkpoint must match although no shape shows it.
  std::vector<std::string> sparse_parameters;  // The parameters of which a step uses only some rows.
  std::vector<std::string> host_fields;        // The fields that stay in main memory.
  std::optional<double> smallest_prior;      // The side of a detector's smallest prior in pixels, if the run `checks`.
  bool skips_search = false;                 // True if it evaluates without translating.
  bool without_batch_norm = false;           // True if it has no BatchNorm.
  bool own_statistics = false;               // True if it has a BatchNorm that is not flowrun's.
  bool row_major = false;                    // True if its images must not be channels-last.
  std::optional<std::string> interpreter;    // The plugin that `predict` uses in place of `predictions`.
  ByName<Value> sources;                     // The checksums of the files that it is made from, for the run's hash.
  std::optional<std::string> usual_weights;  // The pretrained weights to name if the graph has none.
  std::vector<std::string> added_layers;     // Patterns of the layers that a pretrained backbone lacks.
  std::string wrapper;                       // A prefix of the parameters' names, which `export` drops.
  ByName<bool> programs;                     // The attachments that are code, which `export` leaves out.
  // Which of `masks` and `keypoints` a detector gives, if not all that its samples have.
  std::optional<std::vector<std::string>> detects;
  // The BatchNorm that learns the scale of a raw input, and so must not be frozen before it has done that.
  std::optional<std::string> input_norm;
  // What its weights expect, if it converts the batch's images to that by itself.
  std::optional<Normalization> model_normalization;

  // A trainer may set:
  bool simulated = false;           // True if it takes no cores.
  int accumulate = 1;               // The parts that it computes a batch in.
  int group = 1;                    // The neighbours in a batch that no cut between replicas or parts may separate.
  Numerics numerics;                // How it rounds.
  bool always_synchronous = false;  // True if it has no `local_steps`, so that nothing suggests them.
  Value pretrained;                 // What it has loaded of pretrained weights, for `summary.json`.

  // A collective may set:
  std::optional<Exchange> exchange;  // How the replicas exchange their gradients.

  // An evaluator may set:
  ByName<std::string> metrics;     // For each metric, whether `min` or `max` is best, the main one first.
  bool own_normalization = false;  // True if its chain may normalise otherwise than training does.

  // An observer whose log a resumed run continues sets:
  std::optional<std::string> logged_by;  // Its own node, so that it gets each report before the checkpointer.

  FLOWRUN_MEMBERS(fields, classes, warnings, notes, remedies, reserved_bytes, attachments, fingerprint, exact_classes,
                  key_hashes, file_hashes, keys_are_places, samples_per_chunk, blocks_at_once, vocabularies, unreadable,
                  boxes_on, input_reader, inputs, decoding, kept_by, mixed_by, bucket, repeats, batch_tokens, task,
                  architecture, sparse_parameters, host_fields, smallest_prior, skips_search, without_batch_norm,
                  own_statistics, row_major, interpreter, sources, usual_weights, added_layers, wrapper, programs,
                  detects, input_norm, model_normalization, simulated, accumulate, group, numerics, always_synchronous,
                  pretrained, exchange, metrics, own_normalization, logged_by)
};

// That of the field "image", and blank if there is none.
inline FieldDescription image_of(const Value& stream) { return get_key(stream, &Stream::fields)["image"]; }

}  // namespace flowrun::contract
