#include <cmath>
#include <flowrun/stage.hpp>

struct Gamma {
  double probability = 0.5;
  flowrun::Range power{0.8, 1.2};

  void describe(flowrun::Schema& schema) {
    schema.summary("Raise the levels, taken from 0 to 1, to a power.").needs(flowrun::Meaning::image).keeps_geometry();
    schema.param("probability", probability, "Chance of doing so.").between(0, 1);
    schema.param("power", power, "Above 1 it darkens.").between(0.01, 100);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (!random.chance(probability)) return;
    const double exponent = random.uniform(power);
    sample.recolor(flowrun::LevelTable::of([exponent](int level) { return 255 * std::pow(level / 255.0, exponent); }));
  }
};

FLOWRUN_STAGE("gamma", Gamma)
