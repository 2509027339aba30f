#include "formats/text.hpp"

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <cmath>
#include <numeric>

#include "formats/formatted.hpp"

namespace flowrun {
namespace {

namespace utf = boost::locale::utf;

// Insertions, deletions, replacements and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> previous(b.size() + 1);
  std::vector<std::size_t> current(b.size() + 1);
  std::iota(previous.begin(), previous.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    current[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      current[j] = std::min({previous[j] + 1, current[j - 1] + 1, previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        current[j] = std::min(current[j], older[j - 2] + 1);
      }
    }
    older.swap(previous);
    previous.swap(current);
  }
  return previous.back();
}

// Beyond ASCII's: the C1 controls, the separators of lines and paragraphs, and what reorders bidirectional text.
bool steers_terminal(std::uint32_t code) {
  return (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

bool is_utf8(std::string_view text) {
  for (const char* at = text.begin(); at != text.end();) {
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(at, text.end()))) return false;
  }
  return true;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view no_break = "\u00A0";
  const auto is_space = [](char letter) { return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n'; };
  while (!text.empty() && (is_space(text[0]) || text.starts_with(no_break))) {
    text.remove_prefix(is_space(text[0]) ? 1 : 2);
  }
  while (!text.empty() && (is_space(text.back()) || text.ends_with(no_break))) {
    text.remove_suffix(is_space(text.back()) ? 1 : 2);
  }
  return text;
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = char(letter - 'A' + 'a');
  }
  return result;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.emplace_back(text.substr(0, end));
  }
  return parts;
}

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines = split(text, trim(text).find('\n') == std::string::npos ? '\r' : '\n');
  for (std::string& line : lines) line = trim(line);
  return lines;
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string result;
  for (const std::string& part : parts) {
    if (&part != parts.data()) result += separator;
    result += part;
  }
  return result;
}

std::string join_some(std::span<const std::string> parts, std::size_t most) {
  if (parts.size() <= most) return printable(join(parts));
  return formatted("{} and {} more", printable(join(parts.first(most))),
                   with_commas(std::int64_t(parts.size() - most)));
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::string did_you_mean(std::string_view name, std::span<const std::string> candidates) {
  const std::string wanted = lower(name.substr(0, 200));
  const std::size_t tolerated = std::max<std::size_t>(1, (wanted.size() + 1) / 3);
  std::size_t best = tolerated + 2;
  std::string_view nearest;
  for (const std::string& candidate : candidates) {
    const std::string known = lower(candidate);
    std::size_t distance = edit_distance(wanted, known);
    if (distance > tolerated) {
      const bool part = std::min(wanted.size(), known.size()) >= 3 &&
                        (known.find(wanted) != std::string::npos || wanted.find(known) != std::string::npos);
      distance = tolerated + (part ? 1 : 2);
    }
    if (distance < best) {
      best = distance;
      nearest = candidate;
    }
  }
  return nearest.empty() ? "" : formatted("did you mean \"{}\"? ", printable(nearest));
}

std::string did_you_mean_value(std::string_view value, std::span<const std::string> choices) {
  const auto digits_of = [](std::string_view text) {
    std::string digits(text);
    std::erase_if(digits, [](char letter) { return letter < '0' || letter > '9'; });
    return digits;
  };
  const std::string wanted = digits_of(value);
  std::vector<std::string> close;
  for (const std::string& choice : choices) {
    if (!wanted.empty() && digits_of(choice) != wanted) continue;
    if (!did_you_mean(value, std::span(&choice, 1)).empty()) close.push_back(choice);
  }
  return close.size() == 1 ? did_you_mean(value, close) : "";
}

std::string with_commas(std::int64_t number) {
  std::string digits = std::to_string(number);
  for (auto at = std::ptrdiff_t(digits.size()) - 3; at > (number < 0 ? 1 : 0); at -= 3) {
    digits.insert(std::size_t(at), ",");
  }
  return digits;
}

std::string counted(std::int64_t number, std::string_view noun) {
  const bool hisses = noun.ends_with('x') || noun.ends_with("ch") || noun.ends_with('s');
  return formatted("{} {}{}", with_commas(number), noun, number == 1 ? "" : hisses && noun != "epoch" ? "es" : "s");
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char* at = text.begin(); at != text.end();) {
    const char* start = at;
    const utf::code_point code = utf::utf_traits<char>::decode(at, text.end());
    if (code < 0x20 || !utf::is_valid_codepoint(code)) {
      result += formatted("\\x{:02x}", std::uint8_t(*start));
      at = start + 1;
    } else {
      result += steers_terminal(code) ? formatted("\\u{:04x}", code) : std::string(start, at);
    }
  }
  return result;
}

}  // namespace flowrun
