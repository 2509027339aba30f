// MAT-files of version 4 to 7.3.
#pragma once

#include "plugins/read/array/array.hpp"

namespace flowrun::read {

// `bytes` are the file's contents.
std::unique_ptr<ArrayFile> open_matlab(std::string bytes);

// Through matio, whatever the file holds.
std::unique_ptr<ArrayFile> open_with_matio(std::string_view bytes, bool is_level_5);

// Null for a file that is left to matio.
std::unique_ptr<ArrayFile> open_plain_matlab(std::string bytes);

}  // namespace flowrun::read
