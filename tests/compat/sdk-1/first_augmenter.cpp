// Written for the first C++ SDK, and compiled with the present one.
#include <flowrun/stage.hpp>

struct FirstAugmenter {
  double probability = 1;
  flowrun::Range gain{2, 2};
  std::optional<flowrun::Color> fill;
  std::vector<std::string> names;

  void describe(flowrun::Schema& schema) {
    schema.summary("Mirror, widen by a pixel, brighten, and count the boxes.").example("probability = 1");
    schema.needs(flowrun::Meaning::image).reads(flowrun::Meaning::boxes).makes("count", flowrun::Meaning::data);
    schema.param("probability", probability, "Of all that.").between(0, 1);
    schema.param("gain", gain, "A factor.").above(0);
    schema.param("fill", fill, "Of the new pixels.");
    schema.param("names", names, "To print.").operational();
  }

  void setup(flowrun::Setup& setup) const {
    if (names.size() > setup.classes().size()) throw flowrun::Refusal("it has more names than classes");
    for (const std::string& name : names) setup.note(name);
  }

  bool apply(flowrun::Sample& sample, flowrun::Random& random) const {
    sample.add<std::int64_t>("count", flowrun::Meaning::data, {})[0] = std::ssize(sample.boxes());
    if (!random.chance(probability)) return false;
    sample.recolor(flowrun::ColorOp::linear(random.uniform(gain), 0));
    sample.warp(flowrun::Affine::mirror_x(sample.width()), {sample.width() + 1, sample.height()}, fill);
    sample.keep_boxes([](const flowrun::Box& box) { return box.x1 > box.x0; });
    sample.edit("image").values<std::uint8_t>()[0] = 255;
    return true;
  }
};

FLOWRUN_STAGE("first_augmenter", FirstAugmenter)
