// The members of WebDataset shards, grouped into samples. A member's name up to the first dot after its last slash is
// its sample's key, and the rest, in lower case, its suffix.
#pragma once

#include <cstdint>
#include <flowrun/setup.hpp>
#include <map>
#include <string>
#include <vector>

#include "formats/file_window.hpp"
#include "formats/ragged.hpp"
#include "plugins/read/pack/shards.hpp"

namespace flowrun::read {

struct WebSamples {
  struct Suffix {
    std::size_t number = 0;
    std::int64_t members = 0;
    std::string example;  // the place of the first
  };

  struct Member {
    std::size_t suffix = 0;  // its number
    Extent contents;
  };

  std::map<std::string, Suffix> suffixes;

  // A row for each sample.
  std::vector<std::size_t> shards;
  Ragged<char> keys;
  Ragged<Member> members;

  // The contents of a remote shard's small members, by shard and offset, since each would cost a request.
  std::map<std::pair<std::size_t, std::uint64_t>, std::string> small_members;
};

// Reads only headers. A sample's members lie in one shard, though not necessarily side by side.
WebSamples find_web_samples(const Shards& shards, const Setup& setup);

}  // namespace flowrun::read
