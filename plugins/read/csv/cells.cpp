#include "plugins/read/csv/cells.hpp"

#include <algorithm>

#include "formats/text.hpp"

namespace flowrun::read {
namespace {

bool is_digits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char letter) { return letter >= '0' && letter <= '9'; });
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

std::string_view between(std::string_view text, char first, char last) {
  const bool is_enclosed = text.size() >= 2 && text.front() == first && text.back() == last;
  return is_enclosed ? trim(text.substr(1, text.size() - 2)) : text;
}

}  // namespace

std::string squeezed(std::string_view heading) {
  std::string letters = lower(heading);
  std::erase_if(letters, [](char letter) { return (letter < 'a' || letter > 'z') && (letter < '0' || letter > '9'); });
  return letters;
}

bool is_headed(std::string_view heading, std::initializer_list<std::string_view> squeezed_forms) {
  return is_one_of(squeezed(heading), squeezed_forms);
}

bool is_missing(std::string_view cell) {
  return is_one_of(cell, {"", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "null", "NULL", "#N/A", "#NV", "#VALUE!",
                          "#REF!", "#DIV/0!", "#NAME?"});
}

std::string_view without_zero_fraction(std::string_view cell) {
  const std::size_t mark = cell.find_last_not_of('0');
  if (mark == std::string_view::npos || (cell[mark] != '.' && cell[mark] != ',')) return cell;
  const std::size_t zeros = cell.size() - mark - 1;
  const std::string_view whole = cell.substr(0, mark);
  // "1,000" may be a thousand.
  return zeros != 0 && zeros != 3 && is_digits(whole.substr(whole.starts_with('-') ? 1 : 0)) ? whole : cell;
}

std::string folded_name(std::string_view name) {
  name = without_zero_fraction(name);
  if (is_digits(name)) name.remove_prefix(std::min(name.find_first_not_of('0'), name.size() - 1));
  return lower(name);
}

bool is_rounded_id(std::string_view cell) {
  const std::size_t power = std::min(cell.find("E+"), cell.find("e+"));
  return power != std::string_view::npos && is_digits(cell.substr(0, 1)) && is_digits(cell.substr(power + 2)) &&
         cell.find_first_not_of("0123456789.,") == power;
}

std::optional<bool> flag_in(std::string_view cell) {
  if (cell == "0" || cell == "1") return cell == "1";
  const std::string word = lower(without_zero_fraction(cell));
  if (is_one_of(word, {"1", "true", "yes", "wahr", "vrai", "verdadero"})) return true;
  if (is_one_of(word, {"0", "false", "no", "falsch", "faux", "falso"})) return false;
  return std::nullopt;
}

std::vector<std::string_view> names_in(std::string_view cell, std::string_view separator) {
  std::vector<std::string_view> names;
  for (cell = between(cell, '[', ']'); !cell.empty();) {
    const bool is_quoted = cell[0] == '\'' || cell[0] == '"';
    const std::size_t closing = is_quoted ? cell.find(cell[0], 1) : 0;
    const std::size_t end = std::min(cell.find(separator, closing < cell.size() ? closing : 0), cell.size());
    const std::string_view name = between(between(trim(cell.substr(0, end)), '\'', '\''), '"', '"');
    if (!name.empty()) names.push_back(without_zero_fraction(name));
    cell = trim(cell.substr(std::min(end + std::max<std::size_t>(separator.size(), 1), cell.size())));
  }
  return names;
}

}  // namespace flowrun::read
