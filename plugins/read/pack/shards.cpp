#include "plugins/read/pack/shards.hpp"

#include <algorithm>
#include <flowrun/error.hpp>
#include <flowrun/storage.hpp>
#include <utility>

#include "formats/formatted.hpp"
#include "plugins/read/pack/unpacking.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {

// The files that stay open leave room for other readers, and for the reads that are under way.
Shards::Shards(std::vector<std::filesystem::path> paths, const Value& run)
    : paths_(std::move(paths)),
      sources_(paths_),
      sizes_(paths_.size()),
      kept_(paths_.size()),
      room_(std::uint64_t(std::min(storage::concurrency() / 4, 4096))) {
  const auto look_at = [&](std::size_t shard) {
    if (!storage::is_file(paths_[shard])) {
      throw Refusal(formatted("there is no file {}\n  copy it again", paths_[shard].string()));
    }
    if (can_unpack(paths_[shard])) sources_[shard] = unpacked(paths_[shard], run);
    return storage::status(sources_[shard]).size;
  };
  load_in_order(count(), shards_at_once, run, look_at,
                [&](std::size_t shard, const auto& get) { sizes_[shard] = get(); });
}

// A request for each header would take far longer than all the bytes between them.
FileWindow Shards::window_for_walk(std::size_t shard, const InputFile& file) const {
  FileWindow window(file, sizes_[shard]);
  if (is_remote(shard)) window.least_read = 4U << 20U;
  return window;
}

std::string Shards::place(std::size_t shard, std::string_view inside) const {
  return std::string(paths_[shard].native()).append("#").append(inside);
}

std::shared_ptr<const InputFile> Shards::open(std::size_t shard) const {
  std::unique_lock lock(mutex_);
  if (kept_[shard]) return kept_[shard];
  if (latest_.second && latest_.first == shard) return latest_.second;
  lock.unlock();
  auto file = std::make_shared<const InputFile>(sources_[shard]);
  decltype(latest_) former;
  lock.lock();
  if (room_ > 0 && !kept_[shard]) {
    kept_[shard] = file;
    --room_;
  } else {
    former = std::exchange(latest_, {shard, file});
  }
  lock.unlock();  // before the former is closed, which may wait for a server
  return file;
}

void Shards::refuse(std::size_t shard, std::string_view problem) const {
  const std::string start = open(shard)->contents(32);
  for (const std::string_view signature : {"\x1F\x8B", "BZh", "\xFD\x37zXZ", "\x28\xB5\x2F\xFD", "\x04\x22\x4D\x18"}) {
    if (!start.starts_with(signature)) continue;
    throw Refusal(formatted(
        "{} is compressed, whatever its name says, so its samples cannot be read in any order\n  unpack it first, as "
        "with gunzip < OLD > NEW",
        paths_[shard].string()));
  }
  throw Refusal(formatted("{}: {}\n  {}", paths_[shard].string(), problem,
                          start.starts_with("version https://git-lfs")
                              ? "it only points to a file in Git LFS; fetch that with `git lfs pull`"
                              : "copy or write it again, or move it out of the folder"));
}

}  // namespace flowrun::read
