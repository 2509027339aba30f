// One sample of a pack as members of a tar archive, named as WebDataset groups them. docs/packs.md lists them.
#pragma once

#include <cstdint>
#include <flowrun/sample.hpp>
#include <span>
#include <string>
#include <string_view>

#include "formats/file_window.hpp"

namespace flowrun {

// Owns every member. It tells a pack's shard from someone else's where the index is missing.
inline constexpr std::string_view pack_group = "flowrun-pack";

// What the names of sample `number`'s members start with. Its own key may hold dots, at which WebDataset would cut it.
std::string pack_member_stem(std::int64_t number);

// Masks and class maps are nearly all runs, so a pack compresses them.
inline bool is_packed_with_gzip(Meaning meaning) { return meaning == Meaning::mask || meaning == Meaning::class_map; }

// Throws for what would not come back exactly.
void check_fits_json(const Value& value, std::string_view what);

std::string pack_sample(std::int64_t number, const std::string& key, const Value& attributes,
                        std::span<const Field> fields);
std::string pack_unreadable_sample(std::int64_t number, const std::string& key, const std::string& problem);
std::string pack_dropped_sample(std::int64_t number, const std::string& key);

// Adds the fields and attributes of the members from `offset` to the window's end, or throws as the packed reader
// did. It reads the file only for what the window does not hold yet.
void unpack_sample(FileWindow& window, std::uint64_t offset, Sample& sample);

}  // namespace flowrun
