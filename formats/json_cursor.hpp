// Walks through JSON of any size without keeping it, and knows its line. It takes NaN and Infinity, as Python writes
// them. All faults are thrown as Error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/limits.hpp"

namespace flowrun {

class JsonCursor {
 public:
  explicit JsonCursor(std::string_view text) : text_(text) {}

  std::int64_t line() const { return line_; }

  // The first character of what comes next, or 0 at the end.
  char peek();

  // `visit` must take one value each time. A key is valid until then.
  template <class Visit>
  void members(const Visit& visit) {
    for (bool more = enter('{', '}'); more; more = proceed('}')) visit(key());
  }
  template <class Visit>
  void items(const Visit& visit) {
    for (bool more = enter('[', ']'); more; more = proceed(']')) visit();
  }

  // Takes a value: a string's text, a number or word as it is spelt, and nothing for null, a list or a table. It is
  // valid until the next call.
  std::string_view take();

  void expect_end();

 private:
  bool enter(char opening, char closing);
  bool proceed(char closing);
  std::string_view key();
  std::string_view quoted();
  void unescape();
  std::uint32_t code_unit();
  [[noreturn]] void fail(std::string_view expected) const;

  std::string_view text_;
  std::size_t at_ = 0;
  std::int64_t line_ = 1;
  int levels_left_ = nesting_limit();
  std::string unescaped_;
};

}  // namespace flowrun
