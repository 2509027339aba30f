#include "plugins/decode/baseline/scan.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "plugins/decode/baseline/blocks.hpp"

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

class BitReader {
 public:
  BitReader(const std::uint8_t* data, std::size_t bit) : next_(data + bit / 8) {
    refill();
    drop(bit % 8);
  }

  // At least 25 bits are valid after one `drop`, so a look-up need not wait for the refill.
  std::uint64_t front() const { return bits_; }

  void drop(std::size_t count) {
    bits_ <<= count;
    count_ -= count;
  }

  // To 56 bits or more, without a branch.
  void refill() {
    std::uint64_t word = 0;
    std::memcpy(&word, next_, sizeof word);
    bits_ |= (std::endian::native == std::endian::little ? __builtin_bswap64(word) : word) >> count_;
    next_ += (count_ ^ 63U) / 8;
    count_ |= 56U;
  }

  std::size_t position(const std::uint8_t* data) const { return std::size_t(next_ - data) * 8 - count_; }

 private:
  const std::uint8_t* next_;
  std::uint64_t bits_ = 0;
  std::size_t count_ = 0;
};

int take_value(BitReader& reader, Code code) {
  const unsigned size = code.symbol & 15U;
  const int value = signed_value(reader.front() << code.length, size);
  reader.drop(code.length + size);
  return value;
}

template <bool Keep>
bool read_ac(BitReader& reader, const AcTable& table, std::int16_t* block) {
  const auto put = [block]([[maybe_unused]] std::size_t at, [[maybe_unused]] auto value) {
    if constexpr (Keep) block[coefficient_places[at]] = std::int16_t(value);
  };
  constexpr std::size_t last = 63;
  for (std::size_t at = 0;;) {
    const Stride& stride = table.strides[reader.front() >> (64 - AcTable::stride_bits)];
    reader.refill();
    const std::size_t bits = stride.bits;
    const std::size_t first = at + stride.first_advance;
    const std::size_t second = at + stride.advance;
    const auto take_both = [&] {
      put(first, stride.first_value);
      put(second, (reader.front() >> (-bits & 63U)) + stride.bias);
      reader.drop(bits);
    };
    if (second < last) [[likely]] {
      take_both();
      at = second;
    } else if (first >= last && stride.first_bits > 0) [[unlikely]] {
      // The block is full after the first, and what follows belongs to the next block.
      put(last, stride.first_value);
      reader.drop(stride.first_bits);
      return first == last;
    } else if (stride.advance == Stride::ends_block) [[likely]] {
      put(first, stride.first_value);
      reader.drop(bits);
      return true;
    } else if (stride.advance == Stride::unknown) {
      const Code code = table.codes.find(reader.front());
      const int value = take_value(reader, code);
      if (code.symbol % 16 == 0 && code.symbol != 0xF0) return code.length > 0 && code.symbol == 0;
      at += code.symbol / 16U + 1;
      if (at > last) return false;
      put(at, value);
      if (at == last) return true;
    } else {
      if (second == last) take_both();
      return second == last;
    }
  }
}

}  // namespace

template <bool Keep>
bool Scan::read_units(int count, const BlockRows& rows, std::size_t place) {
  const std::uint8_t* data = data_.data();
  const std::size_t end = 8 * starts_[std::size_t(interval_) + 1];
  BitReader reader(data, bit_);
  for (const std::size_t stop = place + std::size_t(count); place < stop; ++place) {
    for (const Member& member : members_) {
      const Code code = member.dc->find(reader.front());
      reader.refill();
      if (code.length == 0 || code.symbol > 15) return false;
      const std::uint16_t dc = dc_values_[member.component] += std::uint16_t(take_value(reader, code));
      std::int16_t* block = nullptr;
      if constexpr (Keep) {
        block = rows[member.row] + block_offset(place * member.columns + member.column);
        *block = std::int16_t(dc);
      }
      if (!read_ac<Keep>(reader, *member.ac, block)) return false;
    }
    if (reader.position(data) > end) return false;
  }
  bit_ = reader.position(data);
  unit_ += count;
  return true;
}

WITH_FAST_SHIFTS bool Scan::keep_units(int count, const BlockRows& rows, std::size_t place) {
  return read_units<true>(count, rows, place);
}

WITH_FAST_SHIFTS bool Scan::pass_units(int count) { return read_units<false>(count, {}, 0); }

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
  while (scan.size() >= 2) {
    const auto* found = static_cast<const std::uint8_t*>(std::memchr(scan.data(), 0xFF, scan.size() - 1));
    if (found == nullptr) break;
    const auto plain = std::size_t(found - scan.data());
    const std::uint8_t marker = found[1];
    std::memcpy(&data_[length], scan.data(), plain + 1);
    length += plain + (marker == 0 ? 1 : 0);
    scan = scan.subspan(plain + (marker == 0xFF ? 1 : 2));  // a marker may be padded with more of 255
    if (marker == 0xFF && (scan.size() < 2 || scan[1] == 0)) break;
    if (marker == 0 || marker == 0xFF) continue;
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
  interval_ = interval;
  unit_ = interval * interval_units_;
  bit_ = 8 * starts_[std::size_t(interval)];
  dc_values_ = {};
  return true;
}

void Scan::jump_towards(int unit) {
  if (entries_ == nullptr) return;
  const int number = std::min(unit / entries_->spacing(), entries_->count() - 1);
  if (number * entries_->spacing() <= unit_) return;
  const EntryPoints::Point point = entries_->at(number);
  unit_ = number * entries_->spacing();
  bit_ = point.bit;
  dc_values_ = point.dc_values;
}

// Returns the unit where the next is to be noted.
int Scan::note_entry_point() {
  if (entries_ != nullptr && entries_->count() * entries_->spacing() == unit_ && !entries_->add({bit_, dc_values_})) {
    entries_ = nullptr;
  }
  return entries_ != nullptr ? entries_->count() * entries_->spacing() : std::numeric_limits<int>::max();
}

bool Scan::read(int first, int count, const BlockRows& rows) {
  jump_towards(first);
  for (int next = first; next < first + count; next = unit_) {
    if (next / interval_units_ != interval_ && !restart(next / interval_units_)) return false;
    while (unit_ < next) {
      if (!pass_units(std::min(next, note_entry_point()) - unit_)) return false;
    }
    const int run =
        std::min({first + count - next, interval_units_ - next % interval_units_, note_entry_point() - next});
    if (!keep_units(run, rows, std::size_t(next - first))) return false;
  }
  return true;
}

}  // namespace flowrun::decode
