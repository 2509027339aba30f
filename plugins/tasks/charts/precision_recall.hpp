// Precision against recall, as the threshold of the score falls.
#pragma once

#include <flowrun/contracts/charts.hpp>
#include <span>

#include "plugins/tasks/charts/class_outcomes.hpp"

namespace flowrun::tasks {

// One curve for all classes together, and one each for the first seven of `preferred` that have something to find.
// A curve has a point for its best right answer, one wherever its recall reaches another 2%, and one for its last.
contract::Plot precision_recall(std::span<const ClassOutcomes> classes, const std::vector<std::string>& names,
                                std::vector<std::int64_t> preferred);

}  // namespace flowrun::tasks
