// What `flowrun init` makes of data whose objects may have masks or keypoints.
#pragma once

#include <flowrun/geometry.hpp>
#include <functional>
#include <string>
#include <vector>

#include "plugins/read/split_names.hpp"

namespace flowrun::read {

struct InstanceKinds {
  bool masks = false;
  bool keypoints = false;

  // By the flags --set masks=true and --set keypoints=true.
  static InstanceKinds asked_for(const Value& request);
};

// Names the task `instances` if the request asks for either kind, and otherwise notes those that were `seen`.
void propose_instances(const Value& request, InstanceKinds seen, const std::function<int()>& image_side,
                       Proposal& proposal);

// For a proposal's `image_side`: the median of the square roots of some images' areas. `size_of` gets numbers below
// `count`, and may throw an Error.
int usual_side(std::size_t count, const std::function<Size(std::size_t)>& size_of);
int usual_side(const std::vector<std::string>& image_files);

}  // namespace flowrun::read
