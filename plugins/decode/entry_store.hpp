// The entry points of the JPEG files that a decoder has seen. It knows a file by its contents, so a changed one is new.
#pragma once

#include <array>
#include <cstdint>
#include <flowrun/setup.hpp>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "plugins/decode/baseline/entry_points.hpp"
#include "plugins/decode/image_header.hpp"

namespace flowrun::decode {

// Any thread may use it. Nothing ever leaves it: every epoch needs every file, so no file is worth more than another.
class EntryStore : public std::enable_shared_from_this<EntryStore> {
 public:
  // With its place in the table.
  static constexpr std::size_t bytes_per_file = 2000;

  struct Entry {
    std::size_t length = 0;  // of the file, as a second check
    std::mutex mutex;        // for the points; a thread that finds it taken does without them
    EntryPoints points;
  };

  // The memory is claimed through that node.
  explicit EntryStore(Node node) : node_(node) {}

  // Null if there is no memory for it, or if the image is too small to gain.
  std::shared_ptr<Entry> find(Bytes file, Size size);

 private:
  struct Shard {
    std::mutex mutex;
    std::unordered_map<std::uint64_t, Entry> files;  // by checksum
  };

  Node node_;
  std::array<Shard, 256> shards_;
};

}  // namespace flowrun::decode
