#include "plugins/read/pack/record_list.hpp"

#include <algorithm>
#include <charconv>
#include <flowrun/storage.hpp>
#include <unordered_map>

#include "formats/encoding.hpp"
#include "formats/formatted.hpp"
#include "formats/recordio.hpp"
#include "formats/text.hpp"
#include "plugins/read/place.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

// A line for each of 200 million records.
constexpr std::uint64_t index_limit = std::uint64_t{4} << 30U;

struct Survey {
  std::vector<ListedRecord> records;          // in the order of the file
  std::vector<std::uint64_t> identity_lists;  // their offsets, in order
};

// The record with id 0 has no image, and a label that gives the ids of the other lists.
Survey walk(const Shards& shards, std::size_t shard) {
  const std::shared_ptr<const InputFile> file = shards.open(shard);
  FileWindow window = shards.window_for_walk(shard, *file);
  Survey survey;
  bool has_head = false;
  try {
    for (std::uint64_t offset = 0; offset < window.end(); offset = survey.records.back().extent.end()) {
      const ImageRecord record(window, offset);
      survey.records.push_back({shard, std::ssize(survey.records), record.extent()});
      if (!record.is_valid() || record.image_size() > 0 || record.label().size() != 2) continue;
      survey.identity_lists.push_back(offset);
      has_head = has_head || record.id() == 0;
    }
  } catch (const Error& error) {
    shards.refuse(shard, error.what());
  }
  if (survey.records.empty()) shards.refuse(shard, "it is empty");
  if (!has_head) survey.identity_lists.clear();
  return survey;
}

std::optional<std::int64_t> take_number(std::string_view& line) {
  line = trim(line);
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(line.begin(), line.end(), number);
  line = {end, line.end()};
  return error == std::errc() ? std::optional(number) : std::nullopt;
}

// Each line is a key and the offset of a record.
std::vector<ListedRecord> select_listed(const fs::path& index_file, const fs::path& record_file,
                                        const std::vector<ListedRecord>& all, const Node& node) {
  const std::string text = text_of_file(index_file, read_file(index_file, index_limit));
  const char line_end = trim(text).find('\n') == std::string::npos ? '\r' : '\n';
  Place place{node, index_file.string()};
  const auto refusal = [&](const std::string& problem) {
    return Refusal(formatted("{}:{}: {}\n  write it again, or remove it: {} can be read without it", place.file,
                             std::max<std::int64_t>(place.line, 1), problem, record_file.filename().string()));
  };
  std::vector<ListedRecord> listed;
  std::vector<bool> is_listed(all.size());
  std::unordered_map<std::int64_t, std::uint64_t> offsets;  // by key
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find(line_end, begin), text.size());
    ++place.line;
    std::string_view line = trim(std::string_view(text).substr(begin, end - begin));
    if (line.empty()) continue;
    const std::optional<std::int64_t> key = take_number(line);
    const std::optional<std::int64_t> number = take_number(line);
    if (!key || !number || !line.empty()) throw refusal("expected a key and an offset, as two whole numbers");
    const auto offset = std::uint64_t(*number);
    const auto record = std::ranges::lower_bound(all, offset, {}, [](const auto& one) { return one.extent.offset; });
    if (record == all.end() || record->extent.offset != offset) {
      throw refusal(formatted("no record starts at byte {}, so {}", *number,
                              offset >= all.back().extent.end()
                                  ? "the .rec file is cut short, or this list is another's"
                                  : "this list is another file's"));
    }
    if (const auto [known, is_new] = offsets.emplace(*key, offset); !is_new) {
      if (known->second != offset) throw refusal(formatted("the key {} names two different records", *key));
      place.report("listed_twice", Action::repaired, formatted("the key {} is listed twice, and read once", *key));
      continue;
    }
    is_listed[std::size_t(record - all.begin())] = true;
    listed.push_back({record->shard, *key, record->extent});
  }
  if (listed.empty()) throw refusal("it lists no record");
  if (const auto left_out = std::ranges::count(is_listed, false); left_out > 0) {
    node.report({"records_not_listed", Action::skipped, place.file, 0,
                 formatted("it leaves out {} of the {} in {}; remove it to read them all", with_commas(left_out),
                           counted(std::ssize(all), "record"), record_file.filename().string())});
  }
  return listed;
}

}  // namespace

RecordList list_records(const Shards& shards, std::size_t shard, const Node& node) {
  Survey survey = walk(shards, shard);
  if (const fs::path index_file = fs::path(shards.path(shard)).replace_extension(".idx"); storage::exists(index_file)) {
    survey.records = select_listed(index_file, shards.path(shard), survey.records, node);
  }
  std::erase_if(survey.records, [&](const ListedRecord& record) {
    return std::ranges::binary_search(survey.identity_lists, record.extent.offset);
  });
  return {std::move(survey.records), !survey.identity_lists.empty()};
}

}  // namespace flowrun::read
