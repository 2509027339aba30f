// The description of the samples on each edge: what a node may rely on, and what happens where branches meet.
// Each field's entry has its `meaning`, and `changed_by`, the last node that may have changed it; `moved_by` is
// the last that may have moved it.
#pragma once

#include <flowrun/value.hpp>
#include <map>
#include <string>

#include "runtime/graph/graph.hpp"

namespace flowrun::runtime {

// What leaves each node.
using Streams = std::map<const GraphNode*, Value>;

struct Inflow {
  Value stream;
  std::map<std::string, std::size_t> input_of_field;  // at a join: whose version of each field goes on
};

// Refuses merged readers with different fields, and branches that both changed a field.
Inflow gather_inputs(const GraphNode& node, const Streams& streams);

void check_needs(const GraphNode& node, const Plugin& plugin, const Value& stream);

// Marks the fields that the node has made or may have changed.
void mark_changes(const GraphNode& node, Value& stream);

// Refuses two streams in which a field's columns, such as a regression's targets, have different `names`. Wholly other
// names are taken for synonyms.
void check_column_names(const GraphNode& node, const Value& first, const Value& second);

// That of the stream's first normalised image, as a table of `mean` and `std`, or null. For a raster, the keys are
// `channel_mean` and `channel_std`, as in the stage `normalize`.
Value normalization_of(const Value& stream);

// The description of the field "image", or else of the raster "input". Null if there is neither.
const Value& scene_of(const Value& stream);

// Whether the node has decoded that field. `stream` is what leaves it.
bool is_decoder(const GraphNode& node, const Value& stream);

// Refuses a validation whose rasters have other channels than in training, or another size where the model has marked
// the field with `fixed_size`.
void check_raster_shapes(const GraphNode& evaluator, const Value& trained, const Value& stream);

}  // namespace flowrun::runtime
