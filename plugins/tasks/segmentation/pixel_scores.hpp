// One confusion matrix over the pixels of a pass, and the metrics that follow from it.
#pragma once

#include <flowrun/original_masks.hpp>

#include "plugins/tasks/charts/confusion.hpp"
#include "plugins/tasks/outputs.hpp"
#include "plugins/tasks/segmentation/pixel_classes.hpp"

namespace flowrun::tasks {

class PixelScores {
 public:
  // Pixels that are ignored or unseen are left out. An undecided one is a miss.
  void add(std::span<const OriginalMasks::Run> truth, const cv::Mat_<std::int16_t>& predicted) {
    const std::int16_t* at = predicted[0];
    const std::int16_t* const last = at + predicted.total();
    for (const auto& [label, length] : truth) {
      if (length < 0 || length > last - at) throw Error("the original mask has more pixels than its size says");
      const std::int16_t* const end = at + length;
      while (label >= 0 && at != end) {
        const std::int16_t* const next = std::find_if(at, end, [&](std::int16_t guess) { return guess != *at; });
        if (*at != PixelClasses::unseen) confusion_.add(label, *at, next - at);
        at = next;
      }
      at = end;
    }
  }

  // A class that neither the masks nor the predictions have is left out. Without any pixel, the means are null.
  Value metrics(const std::vector<std::string>& names) const {
    struct Counts {
      double shared = 0;
      double both = 0;  // those of the masks plus those of the predictions
    };
    std::vector<Counts> classes(names.size());
    double pixels = 0;
    double hits = 0;
    for (const auto& [pair, count] : confusion_.counts()) {
      const auto [truth, guess] = pair;
      pixels += double(count);
      classes.at(std::size_t(truth)).both += double(count);
      if (guess >= 0) classes.at(std::size_t(guess)).both += double(count);
      if (guess == truth) hits += classes[std::size_t(truth)].shared = double(count);
    }
    Value ious = Value::table();
    Value dices = Value::table();
    for (std::size_t label = 0; label < names.size(); ++label) {
      const auto [shared, both] = classes[label];
      if (both == 0) continue;
      ious.entry(names[label]) = shared / (both - shared);
      dices.entry(names[label]) = 2 * shared / both;
    }
    return Value::table({{"miou", mean_of(ious)},
                         {"dice", mean_of(dices)},
                         {"pixel_accuracy", pixels > 0 ? Value(hits / pixels) : Value()},
                         {"iou_by_class", ious},
                         {"dice_by_class", dices}});
  }

  contract::Matrix matrix(const std::vector<std::string>& names) const {
    static_assert(PixelClasses::undecided == Confusion::background);
    const bool has_undecided =
        std::ranges::any_of(confusion_.counts(), [](const auto& cell) { return cell.first.second < 0; });
    contract::Matrix result = confusion_.matrix(names, has_undecided);
    result.title = "confusion matrix of the pixels";
    if (has_undecided) result.rows.back() = result.columns.back() = "(not a number)";
    return result;
  }

 private:
  Confusion confusion_;
};

}  // namespace flowrun::tasks
