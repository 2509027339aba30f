// What augmenters ask of the host. Each edit is applied here, once, to every field that it concerns.
#pragma once

#include <flowrun/abi.h>

#include <cstdint>
#include <span>

#include "runtime/sample/record.hpp"

namespace flowrun::runtime {

// abi.h describes each of these, under the same name.
Size image_size(const Record& sample);
void warp(Record& sample, const flowrun_warp& request);
void recolor(Record& sample, const ColorOp& op);
void map_levels(Record& sample, const LevelTable& table);
void cover(Record& sample, const flowrun_rect& area, const Color& color);
void normalize(Record& sample, const Normalization& normalization);
void keep_boxes(Record& sample, std::span<const std::uint8_t> flags);
bool keep_decoded(Record& sample, std::string_view name, const std::function<bool(std::size_t)>& grant);
void render(Record& sample, std::string_view name, const Tensor& target);

bool has_row_per_box(const StoredField& field);

// Throws unless the labels, the attributes and each stack of masks have one row for each box.
void check_rows(const Record& sample);

}  // namespace flowrun::runtime
