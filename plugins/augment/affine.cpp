#include <algorithm>
#include <cmath>
#include <flowrun/stage.hpp>
#include <numbers>

#include "plugins/augment/filter_choice.hpp"
#include "plugins/augment/target_size.hpp"

struct RandomAffine {
  double probability = 1;
  flowrun::Range degrees{0, 0};
  flowrun::Range scale{1, 1};
  flowrun::Range shear_x{0, 0};
  flowrun::Range shear_y{0, 0};
  double translate = 0;
  flowrun::augment::TargetSize target;
  std::optional<flowrun::Color> fill;
  flowrun::augment::FilterChoice filter;
  double min_visible = 0;
  double min_side = 0;

  void describe(flowrun::Schema& schema) {
    schema
        .summary(
            "Shear, scale and turn the image about its centre, and shift it. With a size, that centre goes to the "
            "centre "
            "of a canvas of that size. A box becomes the upright box around its moved corners.")
        .needs(flowrun::Meaning::image);
    schema.example("degrees = [-10, 10]\nscale = [0.5, 1.5]\ntranslate = 0.1");
    schema.param("probability", probability, "Chance of a random map. The size applies either way.").between(0, 1);
    schema.param("degrees", degrees, "Counter-clockwise.").between(-360, 360);
    schema.param("scale", scale, "A factor for both sides.").between(0.01, 100);
    schema.param("shear_x", shear_x, "Degrees by which columns lean; a positive one moves the top to the right.")
        .between(-80, 80);
    schema.param("shear_y", shear_y, "Degrees by which rows lean; a positive one moves the right side up.")
        .between(-80, 80);
    schema.param("translate", translate, "The longest shift either way, as a share of each side of the result.")
        .between(0, 1);
    target.add_to(schema);
    schema.param("fill", fill, "For what the image does not cover. The normalising mean if not set.").between(0, 255);
    filter.add_to(schema);
    schema.param("min_visible", min_visible, "Drop a box if less than this share of it is left.").between(0, 1);
    schema.param("min_side", min_side, "Drop a box if what is left has a side of fewer pixels than this.").at_least(0);
  }

  void setup(flowrun::Setup& setup) const {
    flowrun::augment::warn_of_fill(setup, fill.has_value());
    if (probability > 0) flowrun::augment::warn_of_targets(setup);
    if (!target.get()) return;
    const bool is_stretched = flowrun::augment::TargetSize::known(setup).has_value();
    flowrun::augment::TargetSize::announce(setup, target.get(), is_stretched ? std::nullopt : fill);
  }

  flowrun::Affine draw(flowrun::Size size, flowrun::Random& random) const {
    const auto slope = [&](flowrun::Range range) { return std::tan(random.uniform(range) * std::numbers::pi / 180); };
    const flowrun::Affine across{1, -slope(shear_x), 0, 0, 1, 0};
    const flowrun::Affine down{1, 0, 0, -slope(shear_y), 1, 0};
    const flowrun::Affine turn = flowrun::Affine::rotation(random.uniform(degrees), {0, 0});
    const double factor = random.uniform(scale);
    const double x = size.width * random.uniform(-translate, translate);
    const double y = size.height * random.uniform(-translate, translate);
    return across.then(down).then(turn).then({factor, 0, x, 0, factor, y});
  }

  bool is_left(const flowrun::Box& box, const flowrun::Affine& map, flowrun::Size size) const {
    const flowrun::Point center = map(box.center());
    const double width = std::abs(map.xx) * box.width() + std::abs(map.xy) * box.height();
    const double height = std::abs(map.yx) * box.width() + std::abs(map.yy) * box.height();
    const double seen_width = std::min(center.x + width / 2, double(size.width)) - std::max(center.x - width / 2, 0.0);
    const double seen_height =
        std::min(center.y + height / 2, double(size.height)) - std::max(center.y - height / 2, 0.0);
    return std::min(seen_width, seen_height) >= min_side &&
           seen_width * seen_height >= (min_visible - 1e-9) * width * height;
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    const flowrun::Size old = sample.size();
    const flowrun::Size size = target.get().value_or(old);
    // The canvas lies on whole pixels, so that a map which changes nothing blurs nothing.
    const flowrun::Affine onto_canvas = flowrun::Affine::shift(std::trunc((size.width - old.width) / 2.0),
                                                               std::trunc((size.height - old.height) / 2.0));
    const flowrun::Affine to_center = flowrun::Affine::shift(old.width / 2.0, old.height / 2.0);
    const flowrun::Affine change = random.chance(probability) ? draw(size, random) : flowrun::Affine{};
    const flowrun::Affine map = to_center.inverse().then(change).then(to_center).then(onto_canvas);
    if (!sample.boxes().empty()) sample.keep_boxes([&](const flowrun::Box& box) { return is_left(box, map, size); });
    sample.warp(map, size, fill, filter.get());
  }
};

FLOWRUN_STAGE("affine", RandomAffine)
