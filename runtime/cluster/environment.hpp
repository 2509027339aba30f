// What a process can learn of its launch: its variables, and its ancestors.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace flowrun::runtime {

// Empty if the variable is not set.
std::string text_in(const char* variable);

// Nothing if it is not set or empty. Refuses what is no whole number in the range, which `expected` describes.
std::optional<int> number_in(const char* variable, int least, int most, const std::string& expected);
std::optional<int> seconds_in(const char* variable);

struct Ancestor {
  pid_t id = 0;
  std::string name;

  // Whether it was started with this process's values of them. False if its environment cannot be read.
  bool shares(const std::vector<const char*>& variables) const;
  bool is_python() const;
};

// From the parent upwards.
std::vector<Ancestor> ancestors();

}  // namespace flowrun::runtime
