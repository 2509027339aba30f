// Text as people save it and misspell it, and as messages show it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun {

bool is_utf8(std::string_view text);

// Of white space, the no-break space included.
std::string_view trim(std::string_view text);

// Of ASCII letters.
std::string lower(std::string_view text);

std::vector<std::string> split(std::string_view text, char separator);

// Trimmed. They end in LF, or in CR if the text has no other.
std::vector<std::string> lines_of(std::string_view text);

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

// For messages: "a, b, c and 17 more".
std::string join_some(std::span<const std::string> parts, std::size_t most = 12);

// The whole text as a finite number, whatever the locale.
std::optional<double> parse_number(std::string_view text);

// `did you mean "flip"? ` with its trailing space, or nothing if no candidate is close.
std::string did_you_mean(std::string_view name, std::span<const std::string> candidates);

// Likewise among values, where a wrong guess would be taken and change the results. It names none if several are close,
// and does not take other digits for a slip: "float16" is not "float32".
std::string did_you_mean_value(std::string_view value, std::span<const std::string> choices);

// "9,600"
std::string with_commas(std::int64_t number);

// "1 sample", "9,600 samples"
std::string counted(std::int64_t number, std::string_view noun);

// Spells out control characters, line ends, bidirectional overrides and bytes that are not UTF-8. JSON stays valid.
std::string printable(std::string_view text);

}  // namespace flowrun
