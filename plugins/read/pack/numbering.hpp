// The numbers in the names of a split's files.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace flowrun::read {

// "train" for train-0007, train_7 and train-00007-of-00010.
std::string without_numbers(std::string stem);

struct NumberedFile {
  std::filesystem::path path;
  std::string stem;
  std::string split;
};

// A download that was cut off leaves fewer files than their names promise, or a gap in their numbers.
// It refuses the first, and returns warnings of the second. The files are in the order of their numbers.
std::vector<std::string> check_numbering(std::span<const NumberedFile> chosen);

}  // namespace flowrun::read
