// Which files under a root make a split.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace flowrun::read {

enum class PackFormat : std::uint8_t { indexed, web, records };

struct PackFiles {
  PackFormat format = PackFormat::indexed;
  std::vector<std::filesystem::path> files;  // one index, or shards in the order of their numbers
  std::vector<std::string> warnings;
};

// The names that `find_pack` takes for this root.
std::vector<std::string> pack_splits(const std::filesystem::path& root);

// Never empty. It refuses to guess among several splits, since that could mix training and validation.
PackFiles find_pack(const std::filesystem::path& root, const std::optional<std::string>& split);

}  // namespace flowrun::read
