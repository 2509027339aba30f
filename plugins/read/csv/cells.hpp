// What a single cell of a table says.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun::read {

// In lower case, and with letters and digits alone: "Image ID" and "image_id" are both "imageid".
std::string squeezed(std::string_view heading);
bool is_headed(std::string_view heading, std::initializer_list<std::string_view> squeezed_forms);

// Empty, or what R, pandas and spreadsheets write for a value that is not known.
bool is_missing(std::string_view cell);

// "3" for "3.0" and "3,00", which a column of whole numbers becomes in pandas once it has a gap.
std::string_view without_zero_fraction(std::string_view cell);

// What is left of a name when case, leading zeros and such a fraction do not count.
std::string folded_name(std::string_view name);

// As "1,23E+11", to which a spreadsheet rounds a long number.
bool is_rounded_id(std::string_view cell);

// For 1, 0, TRUE, no and the like.
std::optional<bool> flag_in(std::string_view cell);

// The names in "a|b", or in "['a', 'b']".
std::vector<std::string_view> names_in(std::string_view cell, std::string_view separator);

}  // namespace flowrun::read
