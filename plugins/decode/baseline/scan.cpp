#include "plugins/decode/baseline/scan.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "plugins/decode/baseline/blocks.hpp"
#include "plugins/decode/baseline/kernels.hpp"

// Shifts by a variable count are most of the work, and slow without BMI2.
#if defined(__x86_64__) && !defined(__clang__)
#define WITH_FAST_SHIFTS [[gnu::flatten, gnu::target_clones("arch=x86-64-v3", "default")]]
#else
#define WITH_FAST_SHIFTS
#endif

namespace flowrun::decode {
namespace {

// The end of the data is checked once per unit, so there must be room for the longest unit after it.
constexpr std::size_t overrun = std::size_t{6} * 64 * 4 + 16;

}  // namespace

template <bool Keep>
bool Scan::begin_block(const Member& member, Cursor& cursor, const BlockRows& rows, std::size_t place,
                       AcReader<Keep>& block) {
  const Code code = member.dc->find(block.reader.front());
  block.reader.refill();
  if (code.length == 0 || code.symbol > 15) return false;
  const std::uint16_t dc = cursor.dc_values[member.component] += std::uint16_t(take_value(block.reader, code));
  block.at = 0;
  if constexpr (Keep) {
    block.block = rows[member.row] + block_offset(place * member.columns + member.column);
    *block.block = std::int16_t(dc);
  }
  return true;
}

template <bool Keep>
bool Scan::read_units(int count, const BlockRows& rows, std::size_t place) {
  const std::uint8_t* data = data_.data();
  const std::size_t end = end_of(cursor_);
  AcReader<Keep> block{{data, cursor_.bit}, nullptr};
  for (const std::size_t stop = place + std::size_t(count); place < stop; ++place) {
    for (const Member& member : members_) {
      if (!begin_block(member, cursor_, rows, place, block) || !block.finish(*member.ac)) return false;
    }
    if (block.reader.position(data) > end) return false;
  }
  cursor_.bit = block.reader.position(data);
  cursor_.unit += count;
  return true;
}

WITH_FAST_SHIFTS bool Scan::keep_units(int count, const BlockRows& rows, std::size_t place) {
  return read_units<true>(count, rows, place);
}

WITH_FAST_SHIFTS bool Scan::pass_units(int count) { return read_units<false>(count, {}, 0); }

template <bool Keep>
bool Scan::read_units_of_two(Cursor& upper, int count, const BlockRows& upper_rows, const BlockRows& lower_rows) {
  const std::uint8_t* data = data_.data();
  AcReader<Keep> one{{data, upper.bit}, nullptr};
  AcReader<Keep> other{{data, cursor_.bit}, nullptr};
  for (std::size_t place = 0; std::cmp_less(place, count); ++place) {
    for (const Member& member : members_) {
      if (!begin_block(member, upper, upper_rows, place, one) ||
          !begin_block(member, cursor_, lower_rows, place, other) || !finish_both(one, other, *member.ac)) {
        return false;
      }
    }
    if (one.reader.position(data) > end_of(upper) || other.reader.position(data) > end_of(cursor_)) return false;
  }
  upper.bit = one.reader.position(data);
  upper.unit += count;
  cursor_.bit = other.reader.position(data);
  cursor_.unit += count;
  return true;
}

WITH_FAST_SHIFTS bool Scan::keep_two(Cursor& upper, int count, const BlockRows& upper_rows,
                                     const BlockRows& lower_rows) {
  return read_units_of_two<true>(upper, count, upper_rows, lower_rows);
}

WITH_FAST_SHIFTS bool Scan::pass_two(Cursor& upper, int count) {
  return read_units_of_two<false>(upper, count, {}, {});
}

bool Scan::open(const Layout& layout, EntryPoints* entries) {
  entries_ = layout.restart_interval > 0 ? nullptr : entries;
  members_.clear();
  std::size_t row = 0;
  for (std::size_t index = 0; index < layout.components.size(); ++index) {
    const Component& component = layout.components[index];
    CodeTable& dc = dc_tables_[component.dc_table];
    AcTable& ac = ac_tables_[component.ac_table];
    if (!dc.assign(layout.dc_tables[component.dc_table]) || !ac.assign(layout.ac_tables[component.ac_table])) {
      return false;
    }
    const auto columns = std::size_t(component.blocks.width);
    for (int y = 0; y < component.blocks.height; ++y, ++row) {
      for (std::size_t x = 0; x < columns; ++x) members_.push_back({&dc, &ac, index, row, x, columns});
    }
  }
  interval_units_ = layout.restart_interval > 0 ? layout.restart_interval : std::numeric_limits<int>::max();
  return remove_markers(layout.scan) && restart(0);
}

// In the file, a byte of 255 is followed by a 0 if it is data, and otherwise by the number of a marker.
bool Scan::remove_markers(Bytes scan) {
  if (data_.size() < scan.size() + overrun) data_.resize(scan.size() + overrun);
  starts_.assign(1, 0);
  std::size_t length = 0;
  for (;;) {
    const auto [read, written] = copy_plain_data(scan.data(), scan.size(), &data_[length]);
    length += written;
    if (read + 2 > scan.size()) break;
    const std::uint8_t marker = scan[read + 1];
    scan = scan.subspan(read + (marker == 0xFF ? 1 : 2));  // a marker may be padded with more of 255
    if (marker == 0xFF && (scan.size() < 2 || scan[1] == 0)) break;
    if (marker == 0xFF) continue;
    const bool in_turn = marker == 0xD0 + (starts_.size() - 1) % 8;
    starts_.push_back(length);
    if (in_turn) continue;
    std::fill_n(&data_[length], overrun, 0);
    return marker == 0xD9;
  }
  return false;
}

bool Scan::restart(int interval) {
  if (interval + 1 >= std::ssize(starts_)) return false;
  cursor_ = {interval, interval * interval_units_, 8 * starts_[std::size_t(interval)], {}};
  return true;
}

// Returns the unit where the next is to be noted.
int Scan::note_entry_point() {
  if (entries_ != nullptr && entries_->frontier() == cursor_.unit && !entries_->add({cursor_.bit, cursor_.dc_values})) {
    entries_ = nullptr;
  }
  return entries_ != nullptr ? entries_->frontier() : std::numeric_limits<int>::max();
}

bool Scan::jump_towards(int unit) {
  if (unit / interval_units_ != cursor_.interval && !restart(unit / interval_units_)) return false;
  if (entries_ != nullptr) {
    const int number = std::min(unit / entries_->spacing(), entries_->count() - 1);
    if (number * entries_->spacing() > cursor_.unit) {
      const EntryPoints::Point point = entries_->at(number);
      cursor_ = {0, number * entries_->spacing(), point.bit, point.dc_values};
    }
  }
  return true;
}

bool Scan::move_to(int unit) {
  if (!jump_towards(unit)) return false;
  while (cursor_.unit < unit) {
    if (!pass_units(std::min(unit, note_entry_point()) - cursor_.unit)) return false;
  }
  return true;
}

bool Scan::read(int first, int count, const BlockRows& rows) {
  for (int next = first; next < first + count; next = cursor_.unit) {
    if (!move_to(next)) return false;
    const int run =
        std::min({first + count - next, interval_units_ - next % interval_units_, note_entry_point() - next});
    if (!keep_units(run, rows, std::size_t(next - first))) return false;
  }
  return true;
}

bool Scan::can_read_two(int upper, int lower, int count) const {
  if (entries_ != nullptr) return lower + count <= entries_->frontier() && lower - upper >= entries_->spacing();
  const auto interval_of = [&](int unit) { return unit / interval_units_; };
  return interval_of(upper) != interval_of(lower) && interval_of(upper) == interval_of(upper + count - 1) &&
         interval_of(lower) == interval_of(lower + count - 1);
}

bool Scan::read_two(int upper, int lower, int count, const BlockRows& upper_rows, const BlockRows& lower_rows) {
  if (!jump_towards(upper)) return false;
  Cursor first = cursor_;
  if (!jump_towards(lower) || !pass_two(first, std::min(upper - first.unit, lower - cursor_.unit))) return false;
  std::swap(first, cursor_);
  if (!move_to(upper)) return false;
  std::swap(first, cursor_);
  return move_to(lower) && keep_two(first, count, upper_rows, lower_rows);
}

}  // namespace flowrun::decode
