// One gzip member in memory, of less than 4 GiB.
#pragma once

#include <string>
#include <string_view>

namespace flowrun {

std::string to_gzip(std::string_view bytes);

// Throws Error if it is damaged.
std::string from_gzip(std::string_view file);

}  // namespace flowrun
