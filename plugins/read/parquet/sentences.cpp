#include "plugins/read/parquet/sentences.hpp"

#include <fcntl.h>

#include "formats/digest.hpp"
#include "formats/files.hpp"
#include "formats/made_once.hpp"
#include "plugins/read/survey.hpp"
#include "plugins/text/pair_reader.hpp"

namespace flowrun::read {
namespace {

std::string as_lines(const Cells& cells) {
  std::string lines;
  for (std::size_t row = 0; row < cells.row_ends.size(); ++row) {
    std::ranges::replace_copy(cells.text_of(row), std::back_inserter(lines), '\n', ' ');
    lines += '\n';
  }
  return lines;
}

}  // namespace

text::BySide<std::filesystem::path> sentences_of(std::span<const ParquetFile> files, const ParquetColumns& columns,
                                                 const Value& run) {
  constexpr std::size_t groups_at_once = 256;
  const text::BySide<std::string> names{columns.source, columns.target};
  require_like_columns(files, names);
  Digest home;
  Digest stamp;
  std::vector<std::pair<const ParquetFile*, int>> groups;
  for (const ParquetFile& file : files) {
    home.add(file.path().native());
    stamp.add(storage::status(file.path()).version);
    for (int group = 0; group < file.groups(); ++group) groups.emplace_back(&file, group);
  }
  const auto write = [&](const std::filesystem::path& folder) {
    const text::BySide<File> sides{File(folder / text::side_names[0], O_WRONLY | O_CREAT),
                                   File(folder / text::side_names[1], O_WRONLY | O_CREAT)};
    const auto load = [&](std::size_t i) { return groups[i].first->read(groups[i].second, names); };
    load_in_order(groups.size(), groups_at_once, run, load, [&](std::size_t, const auto& get) {
      const std::vector<Cells> cells = get();
      for (std::size_t side = 0; side < 2; ++side) sides[side].write(as_lines(cells[side]));
    });
    for (const File& side : sides) side.sync();
  };
  const std::filesystem::path folder =
      made_once(text::folder_for_text(run) / "parquet" / home.hex(), stamp.hex(), names[0] + '\0' + names[1], write);
  return {folder / text::side_names[0], folder / text::side_names[1]};
}

}  // namespace flowrun::read
