// How far below the head each parameter lies, as far as the names tell.
#pragma once

#include <string>
#include <vector>

namespace flowrun::train {

// A layer is a numbered block, such as blocks.3 or layer2.1, or the stem before the first, or the head.
struct Depths {
  std::vector<int> of_names;        // 0 for the head, and 1 more for each layer below
  std::vector<std::string> blocks;  // the lowest first
  int layers = 1;
};

// `names` are in the model's order. Where they show no block, all is head.
Depths depths_of(const std::vector<std::string>& names);

}  // namespace flowrun::train
