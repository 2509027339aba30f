// Which samples a mask_reader gives, and what it reports about the others.
#pragma once

#include "plugins/read/mask/inventory.hpp"
#include "plugins/read/mask/layout.hpp"
#include "plugins/read/split.hpp"

namespace flowrun::read {

MaskSplit choose_split(const MaskLayout& layout, Split& split, Setup& setup);

// Those of `surveyed` that are sound, in the list if there is one, and on this side of a holdout. Never none.
std::vector<MaskSample> select_samples(std::span<const MaskSample> surveyed, const MaskListing& files,
                                       const std::filesystem::path& list, const Split& split, Setup& setup);

}  // namespace flowrun::read
