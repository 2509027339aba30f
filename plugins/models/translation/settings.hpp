// The parameters that all translators have.
#pragma once

#include <flowrun/schema.hpp>
#include <flowrun/setup.hpp>
#include <optional>

#include "plugins/models/translation/search.hpp"

namespace flowrun::models {

struct TranslatorSettings {
  struct Side {
    std::int64_t size = 0;
    std::int64_t end = 0;
  };

  std::int64_t width = 512;
  double dropout = 0.1;
  double label_smoothing = 0;
  std::string tie = "none";
  std::int64_t negatives = 0;
  std::optional<std::int64_t> chunk;
  SearchSettings search;
  bool bleu = true;

  // From the run.
  Side source;
  Side target;

  void add_to(Schema& schema);
  void setup(Setup& setup);
};

}  // namespace flowrun::models
