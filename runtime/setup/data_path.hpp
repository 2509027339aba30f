// Everything from some readers to one batcher and the stages on its batches, set up and ready to run.
#pragma once

#include <algorithm>
#include <flowrun/color.hpp>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/locations.hpp"
#include "runtime/graph/graph.hpp"
#include "runtime/plugin/stage.hpp"
#include "runtime/sample/record.hpp"
#include "runtime/sampler/sampler.hpp"

namespace flowrun::runtime {

struct PathNode {
  const GraphNode* node = nullptr;
  Stage* stage = nullptr;  // null if the node is switched off
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> outputs;
  bool joins = false;
  bool augments = false;                              // so that the path works without it
  bool keeps_images = false;                          // which it gets just as they were decoded
  std::map<std::string, std::size_t> input_of_field;  // if it joins
  Color fill;                                         // the mean that its images will be normalised by
  std::vector<float> raster_fill;                     // likewise for a raster's channels, while that is yet to come
  Random random{0};
  Stretch steps{0, std::numeric_limits<std::int64_t>::max()};  // in which it acts, counted from 0
};

struct PathReader {
  std::size_t node = 0;
  std::int64_t count = 0;
  std::int64_t samples_per_chunk = 1;
  std::shared_ptr<const BlockLayout> blocks;  // null without
  std::string key_prefix;
  bool reads_inputs = false;                // of `predict`, which reports each one that is unreadable, and goes on
  std::vector<std::int64_t> class_numbers;  // from the reader's labels to the run's
  Value keypoint_mirror;                    // which its samples get as an attribute
  std::optional<std::size_t> keeper;        // a node whose kept samples need not be read and decoded again
  std::size_t last_alike = 0;               // the last node that gives all repeats of a sample the same
};

struct DataPath {
  std::vector<PathNode> nodes;  // each after its inputs, so only stages on whole batches follow the batcher
  std::vector<PathReader> readers;
  Sampler sampler;
  Value stream;          // of the batches, as they leave the path
  Value batcher_stream;  // as they leave the batcher
  bool fuse = true;
  bool discards = false;  // its samples at the batcher, to time what comes before
  // Sees each sample as it leaves a node or reaches the batcher, on any thread. It may throw as a stage does.
  std::function<void(std::size_t node, const Draw& draw, Record& sample)> inspect;
  // For a path of one reader whose samples make no batches. It is called with each index, on any thread.
  std::function<void(std::int64_t)> read_instead;
  const Devices* devices = nullptr;
  ImageRoute route = ImageRoute::floats;

  Mixture all_of(std::size_t reader) const {
    return {.reader = reader, .count = readers[reader].count, .blocks = readers[reader].blocks};
  }

  std::size_t batcher_place() const {
    std::size_t place = nodes.size() - 1;
    while (nodes[place].node->role == Role::batch_transform) --place;
    return place;
  }
  const GraphNode& batcher() const { return *nodes[batcher_place()].node; }

  // The places of the stages on whole batches that are switched on.
  std::vector<std::size_t> batch_stages() const {
    std::vector<std::size_t> places;
    for (std::size_t place = batcher_place() + 1; place < nodes.size(); ++place) {
      if (nodes[place].stage != nullptr) places.push_back(place);
    }
    return places;
  }

  // The last of those, or else the batcher's. Its count of samples is the path's.
  std::size_t last_place() const {
    std::size_t place = nodes.size() - 1;
    while (nodes[place].stage == nullptr) --place;
    return place;
  }

  bool is_generated() const {
    return std::ranges::any_of(readers, [&](const PathReader& reader) {
      return std::ranges::any_of(nodes[reader.node].node->parameters.items(), [](const Value& value) {
        return value.type() == Value::Type::text && value.text().starts_with(demo_prefix);
      });
    });
  }
};

}  // namespace flowrun::runtime
