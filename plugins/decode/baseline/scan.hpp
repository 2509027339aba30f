// Turns the compressed data of a JPEG into coefficients. Every method is false if the data is not as the standard says.
#pragma once

#include <array>
#include <vector>

#include "plugins/decode/baseline/coefficients.hpp"
#include "plugins/decode/baseline/entry_points.hpp"
#include "plugins/decode/baseline/huffman.hpp"
#include "plugins/decode/baseline/layout.hpp"

namespace flowrun::decode {

// One for each row of blocks in a unit, laid out as blocks.hpp says. The luma's come first.
using BlockRows = std::array<std::int16_t*, 4>;

// It keeps its memory from image to image.
class Scan {
 public:
  // `entries` may be null. It must have been prepared, and is used and added to unless there are restart markers.
  bool open(const Layout& layout, EntryPoints* entries);

  // Reads `count` units from `first` on into rows that hold zeros. It only goes forward. The units on the way are
  // passed over, without a look if there are restart markers or entry points.
  bool read(int first, int count, const BlockRows& rows);

  // The same for two rows of units at once, which is quicker. It takes a place to start from near each.
  bool can_read_two(int upper, int lower, int count) const;
  bool read_two(int upper, int lower, int count, const BlockRows& upper_rows, const BlockRows& lower_rows);

 private:
  struct Cursor {
    int interval = 0;
    int unit = 0;
    std::size_t bit = 0;
    std::array<std::uint16_t, 3> dc_values{};  // of each component's last block
  };

  // One block of a unit.
  struct Member {
    const CodeTable* dc;
    const AcTable* ac;
    std::size_t component;
    std::size_t row;
    std::size_t column;
    std::size_t columns;  // of its component in a unit
  };

  bool remove_markers(Bytes scan);
  bool restart(int interval);
  int note_entry_point();
  bool jump_towards(int unit);  // as far as it gets without reading
  bool move_to(int unit);
  std::size_t end_of(const Cursor& cursor) const { return 8 * starts_[std::size_t(cursor.interval) + 1]; }

  // These stay within one restart interval. `place` counts the units that the rows already hold.
  bool keep_units(int count, const BlockRows& rows, std::size_t place);
  bool pass_units(int count);
  bool keep_two(Cursor& upper, int count, const BlockRows& upper_rows, const BlockRows& lower_rows);
  bool pass_two(Cursor& upper, int count);
  template <bool Keep>
  static bool begin_block(const Member& member, Cursor& cursor, const BlockRows& rows, std::size_t place,
                          AcReader<Keep>& block);
  template <bool Keep>
  bool read_units(int count, const BlockRows& rows, std::size_t place);
  template <bool Keep>
  bool read_units_of_two(Cursor& upper, int count, const BlockRows& upper_rows, const BlockRows& lower_rows);

  std::array<CodeTable, 4> dc_tables_;
  std::array<AcTable, 4> ac_tables_;
  std::vector<Member> members_;
  std::vector<std::uint8_t> data_;
  std::vector<std::size_t> starts_;  // in `data_`, of each restart interval and of the end
  int interval_units_ = 0;
  EntryPoints* entries_ = nullptr;
  Cursor cursor_;
};

}  // namespace flowrun::decode
