// The `filter` of a stage that resamples.
#pragma once

#include <flowrun/stage.hpp>
#include <string>

namespace flowrun::augment {

struct FilterChoice {
  std::string name = "bilinear";

  void add_to(Schema& schema) {
    schema.param("filter", name, "How pixels are interpolated. All but `nearest` antialias.")
        .one_of({"bilinear", "bicubic", "nearest"});
  }

  Filter get() const {
    return name == "bilinear" ? Filter::bilinear : name == "bicubic" ? Filter::bicubic : Filter::nearest;
  }
};

}  // namespace flowrun::augment
