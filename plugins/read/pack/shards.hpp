// The files of a pack, of which there may be more than a process can have open.
#pragma once

#include <cstdint>
#include <filesystem>
#include <flowrun/value.hpp>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file_window.hpp"

namespace flowrun::read {

struct ShardExtent {
  std::size_t shard = 0;
  Extent extent;
};

class Shards {
 public:
  // Refuses a file that is missing. One that is compressed is read from an unpacked copy. `run` is as in Setup.
  Shards(std::vector<std::filesystem::path> paths, const Value& run);

  std::size_t count() const { return paths_.size(); }
  const std::filesystem::path& path(std::size_t shard) const { return paths_[shard]; }
  std::uint64_t size(std::size_t shard) const { return sizes_[shard]; }
  bool is_remote(std::size_t shard) const { return storage::is_remote(sources_[shard]); }

  // For going through all of a shard's headers.
  FileWindow window_for_walk(std::size_t shard, const InputFile& file) const;

  // How messages name something inside a shard.
  std::string place(std::size_t shard, std::string_view inside) const;

  // From any thread. The first files to be asked for stay open, and the others are opened each time: reads come in
  // random order, so replacing one by another would gain nothing.
  std::shared_ptr<const InputFile> open(std::size_t shard) const;

  // For a shard that cannot be walked. It tells compressed files from damaged ones.
  [[noreturn]] void refuse(std::size_t shard, std::string_view problem) const;

 private:
  std::vector<std::filesystem::path> paths_;
  std::vector<std::filesystem::path> sources_;  // the same, or their unpacked copies
  std::vector<std::uint64_t> sizes_;

  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const InputFile>> kept_;
  mutable std::uint64_t room_;
  mutable std::pair<std::size_t, std::shared_ptr<const InputFile>> latest_;  // of the others, for reads in order
};

}  // namespace flowrun::read
