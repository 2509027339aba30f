// The images of a batch. Its route decides whether they are rendered as they come, or staged for a device.
#pragma once

#include <span>
#include <string>

#include "runtime/sample/record.hpp"

namespace flowrun::runtime {

// As abi.h describes them.
void add_images(Record& batch, const std::string& name, std::int64_t slots, Size size, BatchFormat format = {});
void place_image(Record& batch, const std::string& name, std::int64_t slot, Record& sample);

// Removes the slots without a sample from the fields that `add_images` has made.
void close_holes(Record& batch, std::span<flowrun_sample* const> samples);

}  // namespace flowrun::runtime
