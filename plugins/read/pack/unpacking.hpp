// Shards that are compressed with gzip or Zstandard. Those can be read only from their start, so each is unpacked
// once, into the user's cache folder.
#pragma once

#include <filesystem>
#include <flowrun/value.hpp>

namespace flowrun::read {

// By its name.
bool can_unpack(const std::filesystem::path& shard);

// The copy. It refuses a shard that is damaged. `run` is as in Setup.
std::filesystem::path unpacked(const std::filesystem::path& shard, const Value& run);

}  // namespace flowrun::read
