#include "formats/checksum_list.hpp"

#include <flowrun/error.hpp>

#include "formats/checksum.hpp"
#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun {

std::string checksum_line(const std::filesystem::path& folder, const std::string& name) {
  return formatted("XXH3_{:016x}  {}\n", checksum_of_file(folder / name), name);
}

std::string find_mismatch(const std::filesystem::path& folder, const std::string& last) try {
  const std::string checksums = read_file(folder / "checksums");
  if (!checksums.ends_with("  " + last + "\n")) return "its list of checksums is cut off";
  for (const std::string& line : split(checksums, '\n')) {
    const std::string name = line.substr(line.find("  ") == std::string::npos ? 0 : line.find("  ") + 2);
    if (!line.empty() && checksum_line(folder, name) != line + "\n") return name + " does not match its checksum";
  }
  return {};
} catch (const Error& error) {
  return error.what();
}

}  // namespace flowrun
