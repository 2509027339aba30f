// A data path without its augmenters, which `check` inspects and `profile` times.
#pragma once

#include "runtime/setup/data_path.hpp"

namespace flowrun::runtime {

// False for a node that is switched off.
inline bool takes_partners(const PathNode& at) { return at.stage != nullptr && at.node->takes_partners(); }

// A mosaic is one even where it changes the image's size. The stages after it need one that makes fields.
inline bool is_augmenter(const PathNode& at) {
  return at.augments || (takes_partners(at) && at.node->plugin->schema()["makes"].size() == 0);
}

}  // namespace flowrun::runtime
