#include "plugins/decode/entry_store.hpp"

#include "formats/checksum.hpp"

namespace flowrun::decode {

std::shared_ptr<EntryStore::Entry> EntryStore::find(Bytes file, Size size) {
  constexpr double least_pixels = 128 * 128;
  constexpr std::size_t allocator_and_bucket = 56;
  static_assert(EntryPoints::most_bytes + sizeof(std::uint64_t) + sizeof(Entry) + allocator_and_bucket <=
                bytes_per_file);
  if (double(size.width) * size.height < least_pixels) return {};
  const std::uint64_t key = checksum({reinterpret_cast<const char*>(file.data()), file.size()});
  Shard& shard = shards_[key >> 56U];
  const std::scoped_lock lock(shard.mutex);
  auto found = shard.files.find(key);
  if (found == shard.files.end()) {
    if (!node_.claim_memory(bytes_per_file)) return {};
    found = shard.files.try_emplace(key).first;
    found->second.length = file.size();
  }
  if (found->second.length != file.size()) return {};
  return {shared_from_this(), &found->second};
}

}  // namespace flowrun::decode
