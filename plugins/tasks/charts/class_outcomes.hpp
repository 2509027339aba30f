// A model's scored answers for one class, over a pass.
#pragma once

#include <cstdint>
#include <vector>

namespace flowrun::tasks {

struct ClassOutcomes {
  struct Outcome {
    float score;
    bool right;
  };

  std::int64_t objects = 0;  // that there are to find
  std::vector<Outcome> outcomes;
};

}  // namespace flowrun::tasks
