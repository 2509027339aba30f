#include "plugins/read/pack/numbering.hpp"

#include <flowrun/error.hpp>
#include <map>
#include <regex>
#include <utility>

#include "formats/formatted.hpp"

namespace flowrun::read {

std::string without_numbers(std::string stem) {
  const auto drop_number = [&] { stem.erase(stem.find_last_not_of("0123456789") + 1); };
  drop_number();
  if (stem.ends_with("-of-") || stem.ends_with("_of_")) stem.resize(stem.size() - 4);
  drop_number();
  return stem.erase(stem.find_last_not_of("-_. ") + 1);
}

std::vector<std::string> check_numbering(std::span<const NumberedFile> chosen) {
  static const std::regex numbered(R"((\d{1,9})(?:[-_]of[-_](\d{1,9}))?$)");
  std::map<std::string, std::vector<const NumberedFile*>> by_split;
  for (const NumberedFile& file : chosen) by_split[file.split].push_back(&file);
  std::vector<std::string> gaps;
  for (const auto& [split, files] : by_split) {
    int before = 0;
    for (std::size_t i = 0; i < files.size(); ++i) {
      std::smatch match;
      if (!std::regex_search(files[i]->stem, match, numbered)) continue;
      if (match[2].matched && std::ssize(files) < std::stoi(match[2])) {
        throw Refusal(
            formatted("{} is one of {} files, and only {} of them are there\n  fetch the others, or rename these to "
                      "read only them",
                      files[i]->path.string(), std::stoi(match[2]), files.size()));
      }
      if (const int number = std::stoi(match[1]);
          number > std::exchange(before, number) + 1 && i > 0 && gaps.size() < 3) {
        gaps.push_back(
            formatted("{} and {} are read as one split, with no file between them\n  if none is missing and they are "
                      "two splits, name one with `split`",
                      files[i - 1]->path.string(), files[i]->path.filename().string()));
      }
    }
  }
  return gaps;
}

}  // namespace flowrun::read
