// Values as Python's json module spells them, for messages to and from Python. Unlike json.hpp, it keeps numbers that
// are not finite, and the bytes of a text that is not UTF-8, such as a file's name.
#pragma once

#include <flowrun/value.hpp>
#include <string>

namespace flowrun {

std::string to_exact_json(const Value& value);
Value from_exact_json(std::string text);

}  // namespace flowrun
