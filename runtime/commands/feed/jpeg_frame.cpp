#include "runtime/commands/feed/jpeg_frame.hpp"

#include <string_view>

namespace flowrun::runtime {

std::optional<Size> color_jpeg_size(std::span<const std::uint8_t> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (!text.starts_with("\xFF\xD8")) return std::nullopt;
  const std::size_t end = text.rfind("\xFF\xD9");
  if (end == std::string_view::npos || text.find("\xFF\xDA", end) != std::string_view::npos) return std::nullopt;

  const auto number_at = [&](std::size_t at) { return file[at] * 256 + file[at + 1]; };
  // A segment is a marker and a length. That of a frame goes on with the bits, the height, the width and the channels.
  for (std::size_t at = 2; at + 10 <= end && file[at] == 0xFF; at += 2 + std::size_t(number_at(at + 2))) {
    if (file[at + 1] < 0xC0 || file[at + 1] == 0xDA || file[at + 1] == 0xFF) break;
    if (file[at + 1] > 0xC2) continue;
    if (file[at + 4] == 8 && file[at + 9] == 3) return Size{number_at(at + 7), number_at(at + 5)};
    break;
  }
  return std::nullopt;
}

}  // namespace flowrun::runtime
