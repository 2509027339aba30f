#include "formats/pack_index.hpp"

#include <algorithm>
#include <array>
#include <flowrun/contracts/stream.hpp>

#include "formats/bytes.hpp"
#include "formats/checksum.hpp"
#include "formats/digest.hpp"
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/pack_sample.hpp"

namespace flowrun {
namespace {

constexpr std::string_view magic = "FLOWPACK";
constexpr std::uint64_t newest_format = 2;  // which has added compressed members
constexpr std::uint64_t head_size = 16;     // of the file, and of each section

static_assert(sizeof(PackIndex::Entry) == 32);

// Calls `visit` with each section, in the order of the file.
template <class Index, class Visit>
void for_each_section(Index& index, std::string& description, const Visit& visit) {
  visit(description);
  visit(index.shard_sizes);
  visit(index.entries);
  visit(index.keys.ends);
  visit(index.keys.values);
  visit(index.labels.ends);
  visit(index.labels.values);
}

template <class T>
bool has_rows(const Ragged<T>& rows, std::size_t count) {
  return rows.size() == count && std::ranges::is_sorted(rows.ends) &&
         (count == 0 || rows.ends.back() == rows.values.size());
}

bool is_consistent(const PackIndex& index) {
  const auto lies_in_its_shard = [&](const PackIndex::Entry& entry) {
    if (entry.shard >= index.shard_sizes.size()) return false;
    const std::uint64_t size = index.shard_sizes[entry.shard];
    return entry.members.offset <= size && entry.members.size <= size - entry.members.offset;
  };
  return has_rows(index.keys, index.entries.size()) && has_rows(index.labels, index.entries.size()) &&
         std::ranges::all_of(index.entries, lies_in_its_shard) && index.stream.type() == Value::Type::table;
}

// The oldest that can hold such samples.
std::uint64_t format_for(const Value& stream) {
  const auto is_compressed = [](const Value& field) {
    const std::optional<Meaning> meaning = find_meaning(field[&contract::FieldDescription::meaning].text());
    return meaning && is_packed_with_gzip(*meaning);
  };
  return std::ranges::any_of(stream[&contract::Stream::fields].items(), is_compressed) ? 2 : 1;
}

PackIndex read_sections(const InputFile& file, FileWindow& window) {
  PackIndex index;
  std::string description;
  std::uint64_t offset = head_size;
  for_each_section(index, description, [&](auto& values) {
    const auto [size, sum] = load<std::array<std::uint64_t, 2>>(window.at({offset, head_size}));
    window.require({offset + head_size, size});
    values.resize(size / sizeof(values[0]));
    file.read(std::as_writable_bytes(std::span(values)), offset + head_size);
    if (checksum(characters(values)) != sum) {
      throw Error(formatted("the section at byte {} does not match its checksum", offset));
    }
    offset += head_size + size;
  });
  index.stream = from_json(description)["stream"];
  if (!is_consistent(index)) throw Error("its sections contradict each other");
  return index;
}

}  // namespace

PackIndex PackIndex::read(const std::filesystem::path& file) {
  std::uint64_t format = 0;
  try {
    const InputFile source(file);
    FileWindow window(source, source.size());
    const std::string_view head = window.at({0, head_size});
    if (!head.starts_with(magic)) throw Error("it does not start as one");
    format = load<std::uint64_t>(head, magic.size());
    if (format <= newest_format) return read_sections(source, window);
  } catch (const Error& error) {
    throw Refusal(formatted("{} is not a whole index of a pack: {}\n  copy it again, or run `flowrun pack` again",
                            file.string(), error.what()));
  }
  throw Refusal(formatted("{} has format {}, and this flowrun reads up to {}\n  upgrade flowrun", file.string(), format,
                          newest_format));
}

std::string PackIndex::bytes() const {
  std::string file(magic);
  file += characters(std::array{format_for(stream)});
  std::string description = to_json(Value::table({{"stream", stream}}));
  for_each_section(*this, description, [&](const auto& values) {
    const std::string_view section = characters(values);
    file.append(characters(std::array<std::uint64_t, 2>{section.size(), checksum(section)})).append(section);
  });
  return file;
}

std::string PackIndex::fingerprint() const {
  Digest digest;
  digest.add(to_json(stream));
  for (const Entry& entry : entries) digest.add(entry.checksum);
  return digest.hex();
}

std::filesystem::path pack_shard_path(const std::filesystem::path& index_file, std::size_t shard) {
  return index_file.parent_path() / formatted("{}-{:06}.tar", index_file.stem().string(), shard);
}

}  // namespace flowrun
