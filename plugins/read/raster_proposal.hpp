// For `flowrun init`: a graph for files that an 8-bit RGB image cannot hold.
#pragma once

#include <flowrun/value.hpp>
#include <span>
#include <string>

namespace flowrun::read {

// Looks at the headers of up to 9 of the files, evenly spaced. If most of them have more than 8 bits, or channels that
// are no RGB or RGBA, the proposal gets a `variant`, which makes the shipped graph one for rasters and tells the user.
void propose_raster_decoder(Value& proposal, std::span<const std::string> some_files);

}  // namespace flowrun::read
