// What a user's file may hold. The environment sets these, since they apply before any graph has been read.
#pragma once

#include <cstdint>
#include <string>

namespace flowrun {

// In bytes, of an annotation, a list or a graph.
std::uint64_t file_limit();
inline constexpr const char* file_limit_remedy = "if it is the right file, raise FLOWRUN_MAX_FILE_MIB";

// Of tables, lists and elements within each other. Parsers recurse, so it cannot be raised past `deepest_nesting`.
int nesting_limit();
inline constexpr int deepest_nesting = 250;

// "nested over 64 deep", and the remedy.
std::string too_deep();

}  // namespace flowrun
