#include "plugins/tasks/translation/bleu.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace flowrun::text {
namespace {

// The bytes of the white space that `text` starts with, by Python's idea of it.
std::size_t leading_space(std::string_view text) {
  if (std::string_view("\t\n\v\f\r\x1C\x1D\x1E\x1F ").find(text[0]) != std::string_view::npos) return 1;
  if (text.starts_with("\u0085") || text.starts_with("\u00A0")) return 2;
  const std::string_view three = text.substr(0, 3);
  const std::array<std::string_view, 6> others{"\u1680", "\u2028", "\u2029", "\u202F", "\u205F", "\u3000"};
  return (three >= "\u2000" && three <= "\u200A") || std::ranges::count(others, three) > 0 ? 3 : 0;
}

std::vector<std::string_view> split_at_spaces(std::string_view text) {
  std::vector<std::string_view> words;
  for (std::size_t begin = 0, end = 0; begin < text.size(); ++end) {
    const std::size_t gap = end < text.size() ? leading_space(text.substr(end)) : 1;
    if (gap == 0) continue;
    if (end > begin) words.push_back(text.substr(begin, end - begin));
    begin = (end += gap - 1) + 1;
  }
  return words;
}

void replace_all(std::string& text, std::string_view old, std::string_view replacement) {
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += replacement.size()) {
    text.replace(at, old.size(), replacement);
  }
}

// As a regular expression would, from the left and without overlaps. A space goes between the two, and one before or
// after them.
template <class Matches>
std::string part_neighbours(std::string_view text, bool space_before, const Matches& matches) {
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (at + 1 < text.size() && matches(text[at], text[at + 1])) {
      const std::string parted{text[at], ' ', text[at + 1]};
      result += space_before ? ' ' + parted : parted + ' ';
      ++at;
    } else {
      result += text[at];
    }
  }
  return result;
}

}  // namespace

std::string tokenize_13a(std::string_view line) {
  std::string text(line);
  for (const auto& [old, replacement] :
       {std::pair{"<skipped>", ""}, {"&quot;", "\""}, {"&amp;", "&"}, {"&lt;", "<"}, {"&gt;", ">"}}) {
    replace_all(text, old, replacement);
  }
  constexpr std::string_view symbols = "!\"#$%&()*+/:;<=>?@[\\]^_`{|}~";
  std::string spaced = " ";
  for (const char letter : text) {
    spaced += symbols.find(letter) != std::string_view::npos ? std::string{' ', letter, ' '} : std::string{letter};
  }
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  const auto is_stop = [](char letter) { return letter == '.' || letter == ','; };
  text = part_neighbours(spaced + ' ', false, [&](char one, char next) { return !is_digit(one) && is_stop(next); });
  text = part_neighbours(text, true, [&](char one, char next) { return is_stop(one) && !is_digit(next); });
  return part_neighbours(text, false, [&](char one, char next) { return is_digit(one) && next == '-'; });
}

double word_error_rate(std::string_view hypothesis, std::string_view reference) {
  const std::vector<std::string_view> wanted = split_at_spaces(reference);
  std::vector<std::size_t> edits(wanted.size() + 1);  // from the words so far to each beginning of the reference
  std::iota(edits.begin(), edits.end(), 0);
  for (const std::string_view word : split_at_spaces(hypothesis)) {
    std::size_t diagonal = edits[0]++;
    for (std::size_t i = 1; i < edits.size(); ++i) {
      const std::size_t fewest = std::min({edits[i] + 1, edits[i - 1] + 1, diagonal + (word == wanted[i - 1] ? 0 : 1)});
      diagonal = std::exchange(edits[i], fewest);
    }
  }
  return double(edits.back()) / double(std::max<std::size_t>(1, wanted.size()));
}

void Bleu::add(std::string_view hypothesis, std::string_view reference) {
  const std::vector<std::string_view> found = split_at_spaces(hypothesis);
  const std::vector<std::string_view> wanted = split_at_spaces(reference);
  reference_length_ += std::ssize(wanted);
  for (std::size_t order = 0; order < orders; ++order) {
    const auto gram = [&](const std::vector<std::string_view>& words, std::size_t at) {
      std::array<std::string_view, orders> result;
      std::ranges::copy(std::span(words).subspan(at, order + 1), result.begin());
      return result;
    };
    std::map<std::array<std::string_view, orders>, int> left;
    for (std::size_t at = 0; at + order < wanted.size(); ++at) ++left[gram(wanted, at)];
    for (std::size_t at = 0; at + order < found.size(); ++at) {
      ++total_[order];
      if (left[gram(found, at)]-- > 0) ++matched_[order];
    }
  }
}

double Bleu::score() const {
  if (matched_[0] == 0 || total_.back() == 0) return 0;
  double logarithm = std::min(0.0, 1 - double(reference_length_) / double(total_[0]));
  double stand_in = 1;
  for (std::size_t order = 0; order < orders; ++order) {
    const double matched = matched_[order] > 0 ? double(matched_[order]) : stand_in /= 2;
    logarithm += std::log(matched / double(total_[order])) / orders;
  }
  return 100 * std::exp(logarithm);
}

}  // namespace flowrun::text
