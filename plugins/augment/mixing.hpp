// What mixup and cutmix share. Each sample keeps its label, and gets its neighbour's with the share that it has of that
// image. Since neighbours stay the same, several such stages add up.
#pragma once

#include <cmath>
#include <flowrun/stage.hpp>

#include "formats/formatted.hpp"

namespace flowrun::augment {

// Its logarithm, by the method of Marsaglia and Tsang (2000). For a small shape the number itself would round to 0.
inline double log_of_gamma_draw(double shape, Random& random) {
  const double d = shape + 1 - 1.0 / 3;
  while (true) {
    const double x = random.normal();
    const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
    if (v > 0 && std::log(1 - random.uniform()) < x * x / 2 + d - d * v + d * std::log(v)) {
      return std::log(d * v) + std::log(1 - random.uniform()) / shape;
    }
  }
}

// From Beta(alpha, alpha).
inline double draw_share(double alpha, Random& random) {
  const double own = log_of_gamma_draw(alpha, random);
  return 1 / (1 + std::exp(own - log_of_gamma_draw(alpha, random)));
}

// `Blend` has `static double blend(first, second, share, random)`, which changes both images and returns the true
// share.
template <class Blend>
struct Mixing {
  double probability = 1;
  double alpha = Blend::usual_alpha;

  void describe(Schema& schema) {
    schema.summary(Blend::summary)
        .needs(Meaning::image)
        .reads(Meaning::labels)
        .keeps_geometry()
        .makes("mixed_labels", Meaning::data)
        .makes("mixed_share", Meaning::data);
    schema.param("probability", probability, "Chance that a pair is mixed.").between(0, 1);
    schema
        .param("alpha", alpha, "The share is drawn from Beta(alpha, alpha): near 0 or 1 if alpha is small, even at 1.")
        .between(0.001, 1000);
  }

  static void setup(Setup& setup) {
    for (const Value& field : setup.stream[&contract::Stream::fields].items()) {
      const Meaning meaning = find_meaning(field[&contract::FieldDescription::meaning].text()).value_or(Meaning::data);
      if (!is_placed(meaning)) continue;
      const bool are_masks = meaning == Meaning::mask || meaning == Meaning::class_map;
      throw Refusal(formatted("it mixes samples of one class each, and these have {}\n  remove it",
                              are_masks ? "masks" : name_of(meaning)));
    }
    setup.stream.entry(&contract::Stream::mixed_by).append(setup.run[&contract::Run::node]);
  }

  void apply_to_pair(Sample& first, Sample* second, Random& random) const {
    if (second == nullptr) return record(first, first, 0);
    double share = 0;
    if (random.chance(probability)) {
      if (first.size() != second->size()) {
        throw Refusal(
            formatted("its image is {} by {}, and its neighbour's {} by {}\n  move this stage behind `resize`",
                      first.width(), first.height(), second->width(), second->height()));
      }
      share = Blend::blend(first, *second, draw_share(alpha, random), random);
    }
    const double of_first = share_so_far(first);
    const double of_second = share_so_far(*second);
    record(first, *second, std::lerp(of_first, 1 - of_second, share));
    record(*second, first, std::lerp(of_second, 1 - of_first, share));
  }

  static double share_so_far(const Sample& sample) {
    return sample.find("mixed_share") ? sample.read("mixed_share").values<const float>()[0] : 0;
  }

  static void record(Sample& sample, const Sample& neighbour, double share) {
    const Field labels = neighbour.read("labels");
    if (labels.shape.rank() > 0) throw Refusal("it needs one label for each sample\n  remove this stage");
    const std::int64_t label = labels.values<const std::int64_t>()[0];
    sample.add<std::int64_t>("mixed_labels", Meaning::data, {})[0] = label;
    sample.add<float>("mixed_share", Meaning::data, {})[0] = float(share);
  }
};

}  // namespace flowrun::augment
