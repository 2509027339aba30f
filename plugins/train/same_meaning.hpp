// Tensors of the right shapes always load. These refuse the ones that would mean something else in this run.
#pragma once

#include "plugins/train/settings.hpp"
#include "plugins/train/weights/contents.hpp"

namespace flowrun::train {

// Other words, or another split into heads.
void require_same_meaning(const weights::Contents& file, const std::string& title, const contract::Stream& stream);

// Images on another scale. Where nothing tells what the file expects, it says so.
void require_same_normalization(const weights::Contents& file, const Settings& settings, Setup& setup);

}  // namespace flowrun::train
