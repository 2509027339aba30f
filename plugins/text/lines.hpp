// The lines of a file, plain or gzip, and their words. Only LF ends a line.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace flowrun::text {

inline constexpr std::string_view standard_input = "/dev/stdin";

// Whole lines, each with its LF.
struct Lines {
  std::string text;
  std::int64_t count = 0;
};

class LineReader {
 public:
  // Refuses other kinds of compression, and UTF-16.
  explicit LineReader(std::filesystem::path file);

  // It stops after that many lines, or with the line that reaches that many bytes. None at the file's end.
  Lines take(std::int64_t most_lines, std::size_t enough_bytes = SIZE_MAX);

  // Reads on to the end.
  std::int64_t count_all();

 private:
  bool fill();

  std::filesystem::path file_;
  std::shared_ptr<void> stream_;
  std::string buffer_;
  std::size_t start_ = 0;  // of what has not been taken
  std::int64_t taken_ = 0;
};

// Removes the first line, and returns it without its line end and without a byte order mark.
std::string_view pop_line(std::string_view& lines);

// Spaces and control characters part words.
inline bool is_gap(char letter) { return std::uint8_t(letter) <= ' '; }

template <class Visit>
void for_each_word(std::string_view line, const Visit& visit) {
  for (std::size_t begin = 0, end = 0; begin < line.size(); begin = end + 1) {
    for (end = begin; end < line.size() && !is_gap(line[end]);) ++end;
    if (end > begin) visit(line.substr(begin, end - begin));
  }
}

}  // namespace flowrun::text
