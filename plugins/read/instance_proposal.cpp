#include "plugins/read/instance_proposal.hpp"

#include <algorithm>
#include <cmath>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "plugins/decode/image_header.hpp"

namespace flowrun::read {

InstanceKinds InstanceKinds::asked_for(const Value& request) {
  return {request["with"]["masks"] == Value("true"), request["with"]["keypoints"] == Value("true")};
}

void propose_instances(const Value& request, InstanceKinds seen, const std::function<int()>& image_side,
                       Proposal& proposal) {
  const InstanceKinds asked = InstanceKinds::asked_for(request);
  const auto mention = [&](const char* key) {
    proposal.note(formatted("the objects have {0} too; --set {0}=true trains a model for those", key));
  };
  if (!asked.masks && !asked.keypoints) {
    if (seen.masks) mention("masks");
    if (seen.keypoints) mention("keypoints");
    return;
  }
  proposal.table.entry("task") = "instances";
  proposal.table.entry("image_side") = image_side();
  // It goes before any format that lies beside it and has only boxes.
  const std::int64_t priority = proposal.table["priority"].integer();
  if (priority >= 0) proposal.table.entry("priority") = priority + 4;
}

int usual_side(std::size_t count, const std::function<Size(std::size_t)>& size_of) {
  constexpr int without_images = 512;
  std::vector<int> sides;
  for (std::size_t i = 0; i < count; i += 1 + count / 32) {
    try {
      const Size size = size_of(i);
      if (size != Size{}) sides.push_back(int(std::lround(std::sqrt(double(size.width) * size.height))));
    } catch (const Error&) {
      continue;  // it is counted when it is read
    }
  }
  std::ranges::sort(sides);
  return sides.empty() ? without_images : sides[sides.size() / 2];
}

int usual_side(const std::vector<std::string>& image_files) {
  return usual_side(image_files.size(), [&](std::size_t i) {
    if (!storage::is_file(image_files[i])) return Size{};
    return decode::peek_image_header([&](std::size_t count) { return read_start(image_files[i], count); }).size;
  });
}

}  // namespace flowrun::read
