#include <flowrun/task.hpp>
#include <numeric>

#include "plugins/tasks/charts/confusion.hpp"
#include "plugins/tasks/charts/precision_recall.hpp"
#include "plugins/tasks/class_names.hpp"
#include "plugins/tasks/classification/softmax.hpp"
#include "plugins/tasks/drawing.hpp"

namespace flowrun::tasks {
namespace {

class Classification {
 public:
  static void describe(Schema& schema) {
    schema.summary("Score a model's `logits` by top-1 and top-5 accuracy, and predict the likeliest classes.");
  }

  static TaskDisplay display() {
    return {.titles =
                Value::table({{"top1", "top-1"}, {"top5", "top-5"}, {"top1_by_class", "top-1"}, {"badness", "loss"}})};
  }

  void setup(Setup& setup) {
    classes_ = {setup.run[&contract::Run::trained][&contract::Stream::classes].texts()};
    counts_.resize(classes_.size());
    outcomes_.resize(classes_.size());
    min_score_ = get_key(setup.run, &contract::Run::min_score).value_or(0);
  }

  static Value goals() { return Value::table({{"top1", "max"}, {"top5", "max"}}); }

  void add(const Sample& batch) {
    for (std::int64_t row = 0; const std::int64_t label : batch.read("labels").values<const std::int64_t>()) {
      const std::span<const float> logits = logits_of(batch, row++);
      Counts& counts = counts_.at(std::size_t(label));
      const float own = logits[std::size_t(label)];
      // The first of equal ones wins, and NaN never does.
      const auto ahead =
          std::count_if(logits.begin(), logits.begin() + label, [&](float other) { return other >= own; }) +
          std::count_if(logits.begin() + label, logits.end(), [&](float other) { return other > own; });
      ++counts.samples;
      counts.top1 += ahead < 1 && !std::isnan(own) ? 1 : 0;
      counts.top5 += ahead < 5 && !std::isnan(own) ? 1 : 0;
      add_to_charts(logits, label);
    }
  }

  Charts charts() const {
    return {.plots = {precision_recall(outcomes_, classes_.distinct, confusion_.most_confused())},
            .matrices = {confusion_.matrix(classes_.distinct, /*with_background=*/false)}};
  }

  std::vector<double> badness(const Sample& batch) const {
    std::vector<double> losses;
    for (std::int64_t row = 0; const std::int64_t label : batch.read("labels").values<const std::int64_t>()) {
      const std::span<const float> logits = logits_of(batch, row++);
      losses.push_back(std::size_t(label) < logits.size() ? Softmax(logits).loss(std::size_t(label)) : NAN);
    }
    return losses;
  }

  Value finish() {
    confusion_ = {};
    outcomes_ = std::vector<ClassOutcomes>(classes_.size());
    Counts all;
    Value by_class = Value::table();
    for (std::size_t label = 0; label < classes_.size(); ++label) {
      const Counts own = std::exchange(counts_[label], {});
      all = {all.samples + own.samples, all.top1 + own.top1, all.top5 + own.top5};
      if (own.samples > 0) by_class.entry(classes_.distinct[label]) = own.top1 / own.samples;
    }
    return Value::table(
        {{"top1", all.top1 / all.samples}, {"top5", all.top5 / all.samples}, {"top1_by_class", by_class}});
  }

  Value predict(const Sample& batch, std::int64_t row) const {
    const std::vector<Guess> guesses = likeliest(batch, row);
    Value prediction = classes_.scored(guesses.at(0).label, guesses.at(0).score);
    Value& list = prediction.entry("classes") = Value::list();
    for (const auto& [label, score] : guesses) {
      if (score >= min_score_) list.append(classes_.scored(label, score));
    }
    return prediction;
  }

  void draw(const Sample& batch, std::int64_t row, const Tensor& photo) const {
    const Guess best = likeliest(batch, row).at(0);
    Pen::on_photo(photo).tag(classes_.caption(best.label, best.score), {0, 0}, best.label);
  }

  Value show(const Sample& batch, std::int64_t row) const {
    if (!batch.find("logits")) return {};
    const std::span<const float> logits = logits_of(batch, row);
    return Value::table({{"prediction", classes_.name(std::ranges::max_element(logits) - logits.begin())}});
  }

 private:
  struct Counts {
    double samples = 0;
    double top1 = 0;
    double top5 = 0;
  };

  struct Guess {
    std::int64_t label;
    float score;
  };

  std::span<const float> logits_of(const Sample& batch, std::int64_t row) const {
    return output_row(batch, "logits", row, classes_.size());
  }

  // However many classes there are, a sample has at most 50 with such a probability.
  void add_to_charts(std::span<const float> logits, std::int64_t truth) {
    constexpr double least_probability = 0.02;
    ++outcomes_[std::size_t(truth)].objects;
    const Softmax softmax(logits);
    if (!softmax.exists()) return;
    confusion_.add(truth, softmax.best());
    softmax.each_from(least_probability, [&](std::size_t label, float probability) {
      outcomes_[label].outcomes.push_back({probability, label == std::size_t(truth)});
    });
  }

  // Five at most, the best first.
  std::vector<Guess> likeliest(const Sample& batch, std::int64_t row) const {
    const std::span<const float> logits = logits_of(batch, row);
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
      throw Error("the model's logits are not finite");
    }
    std::vector<std::size_t> order(logits.size());
    std::iota(order.begin(), order.end(), 0);
    const std::span<std::size_t> best = std::span(order).first(std::min(order.size(), std::size_t{5}));
    std::ranges::partial_sort(order, order.begin() + std::ssize(best), {},
                              [&](std::size_t label) { return std::pair(-logits[label], label); });
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - logits[order[0]]);
    std::vector<Guess> guesses;
    for (const std::size_t label : best) {
      guesses.push_back({std::int64_t(label), float(std::exp(logits[label] - logits[order[0]]) / total)});
    }
    return guesses;
  }

  ClassNames classes_;
  std::vector<Counts> counts_;           // by class, of this pass
  std::vector<ClassOutcomes> outcomes_;  // likewise
  Confusion confusion_;
  double min_score_ = 0;
};

}  // namespace
}  // namespace flowrun::tasks

FLOWRUN_TASK_STAGE("classification", flowrun::tasks::Classification)
