// For `flowrun init`: a graph for files that an 8-bit RGB image cannot hold.
#pragma once

#include <flowrun/value.hpp>
#include <functional>
#include <span>
#include <string>

namespace flowrun::read {

// Looks at the headers of up to 9 of the files, evenly spaced. If most of them have more than 8 bits, or channels that
// are no RGB or RGBA, the proposal gets a `variant`, which makes the shipped graph one for rasters and tells the user.
void propose_raster_decoder(Value& proposal, std::span<const std::string> some_files);

// The same for `count` files that lie elsewhere. `start(number, bytes)` gives up to that many of one's first bytes.
void propose_raster_decoder(Value& proposal, std::size_t count,
                            const std::function<std::string(std::size_t, std::size_t)>& start);

}  // namespace flowrun::read
