// Finds where a step's numbers stopped being finite.
#pragma once

#include <flowrun/replica.hpp>
#include <flowrun/torch/model.hpp>
#include <functional>
#include <string>
#include <vector>

#include "plugins/train/parts.hpp"

namespace flowrun::train {

// Says which layer and which samples of all the replicas were the first. All call it, and get the same text. It runs
// the forward pass again, after `prepare`, in which they must exchange nothing. The parameters still have the step's
// gradients.
std::string explain_non_finite(Network& network, const std::vector<Part>& parts, const Replica& replica,
                               const std::function<void(const Part&)>& prepare);

}  // namespace flowrun::train
