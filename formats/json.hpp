// Values as JSON.
#pragma once

#include <filesystem>
#include <flowrun/value.hpp>
#include <string>
#include <string_view>

namespace flowrun {

// On one line, unless `indent` is given. Numbers that are not finite become null.
std::string to_json(const Value& value, int indent = -1);

Value from_json(std::string_view text);

// A table that flowrun stored, whose `format` must be `newest` or older.
Value read_versioned_json(const std::filesystem::path& path, int newest);

}  // namespace flowrun
