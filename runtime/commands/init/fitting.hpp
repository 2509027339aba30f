// Gives a draft its model, makes sure that the model can be had, and times it.
#pragma once

#include <filesystem>
#include <optional>

#include "runtime/commands/init/draft.hpp"

namespace flowrun::runtime {

struct FittingRequest {
  std::string model;                   // empty for the default
  std::filesystem::path home;          // the folder of the new graph
  std::vector<std::string> overrides;  // of devices and threads, which the graph does not keep
  bool times = true;
};

struct Fitting {
  std::string model;
  std::int64_t steps = 0;
  std::optional<double> seconds;  // for the whole run, unless it was not timed
  std::string machine;            // as in "2 CPU threads"

  // Empty unless it was timed.
  std::string time_text() const;
};

// The draft has been tried out. It gets notes on what was chosen.
Fitting fit_model(Draft& draft, const FittingRequest& request);

}  // namespace flowrun::runtime
