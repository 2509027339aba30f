// A folder's file `checksums`, as `xxhsum -H3` writes it and `xxhsum -c` checks it.
#pragma once

#include <filesystem>
#include <string>

namespace flowrun {

std::string checksum_line(const std::filesystem::path& folder, const std::string& name);

// What is wrong with the list or a file on it; empty if nothing is. A list that is cut off lacks the name `last`.
std::string find_mismatch(const std::filesystem::path& folder, const std::string& last);

}  // namespace flowrun
