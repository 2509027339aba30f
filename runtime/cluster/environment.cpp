#include "runtime/cluster/environment.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <flowrun/error.hpp>
#include <fstream>
#include <limits>
#include <map>

#include "formats/formatted.hpp"

namespace flowrun::runtime {

std::string text_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? text : "";
}

std::optional<int> number_in(const char* variable, int least, int most, const std::string& expected) {
  const std::string text = text_in(variable);
  if (text.empty()) return std::nullopt;
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && end == text.data() + text.size() && number >= least && number <= most) return number;
  throw Refusal(formatted("{} is \"{}\"\n  give {}", variable, text, expected));
}

std::optional<int> seconds_in(const char* variable) {
  return number_in(variable, 0, std::numeric_limits<int>::max(), "a whole number of seconds, or unset it");
}

bool Ancestor::shares(const std::vector<const char*>& variables) const {
  std::ifstream file(formatted("/proc/{}/environ", id));
  std::map<std::string, std::string> values;
  for (std::string entry; std::getline(file, entry, '\0');) {
    const std::size_t sign = entry.find('=');
    if (sign != std::string::npos) values.emplace(entry.substr(0, sign), entry.substr(sign + 1));
  }
  return std::ranges::all_of(variables, [&](const char* variable) { return values[variable] == text_in(variable); });
}

// `name` would be that of the script.
bool Ancestor::is_python() const {
  std::error_code unreadable;
  return std::filesystem::read_symlink(formatted("/proc/{}/exe", id), unreadable)
      .filename()
      .string()
      .starts_with("python");
}

std::vector<Ancestor> ancestors() {
  std::vector<Ancestor> found;
  for (pid_t id = ::getppid(); id > 0;) {
    // "ID (NAME) STATE PARENT ...", where the name may hold brackets too.
    std::string line;
    std::getline(std::ifstream(formatted("/proc/{}/stat", id)), line);
    const std::size_t begin = line.find('(') + 1;
    const std::size_t end = line.rfind(") ");
    if (end == std::string::npos || end + 4 >= line.size()) break;
    found.push_back({id, line.substr(begin, end - begin)});
    id = pid_t(std::strtol(&line[end + 4], nullptr, 10));
  }
  return found;
}

}  // namespace flowrun::runtime
