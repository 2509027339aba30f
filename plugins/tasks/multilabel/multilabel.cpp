#include <algorithm>
#include <cmath>
#include <flowrun/task.hpp>
#include <numeric>

#include "plugins/tasks/charts/precision_recall.hpp"
#include "plugins/tasks/class_names.hpp"
#include "plugins/tasks/drawing.hpp"
#include "plugins/tasks/whole_image_recipe.hpp"

namespace flowrun::tasks {
namespace {

double probability_of(double logit) { return 1 / (1 + std::exp(-logit)); }

// The precision at each distinct score, weighted by the recall that this score adds. Nothing is interpolated.
double stepwise_average_precision(ClassOutcomes own) {
  std::ranges::sort(own.outcomes, std::greater{}, &ClassOutcomes::Outcome::score);
  double sum = 0;
  double found = 0;
  double found_before = 0;
  for (std::size_t i = 0; i < own.outcomes.size(); ++i) {
    found += own.outcomes[i].right ? 1 : 0;
    if (i + 1 < own.outcomes.size() && own.outcomes[i + 1].score == own.outcomes[i].score) continue;
    sum += (found - found_before) * found / double(i + 1);
    found_before = found;
  }
  return sum / double(own.objects);
}

class Multilabel {
 public:
  static void describe(Schema& schema) {
    schema.summary(
        "Score a model's `logits` for samples with any number of labels, by mean average precision and F1, and predict "
        "the classes whose scores reach 0.5.");
  }

  static TaskDisplay display() {
    TaskDisplay shown{.titles = Value::table({{"map", "mAP"},
                                              {"ap_by_class", "AP"},
                                              {"f1", "F1"},
                                              {"f1_macro", "mean F1 of the classes"},
                                              {"badness", "loss"}})};
    shown.styles.entry("map") = {.label = "mAP", .decimals = 3};
    return shown;
  }

  static contract::Recipe recipe(const contract::RecipeRequest& request) {
    contract::Recipe chosen = whole_image_recipe(request, "multi-label classifier");
    chosen.notes.emplace_back("the images are not cropped, since a crop could lose what a label is for");
    return chosen;
  }

  void setup(Setup& setup) {
    classes_ = {setup.run[&contract::Run::trained][&contract::Stream::classes].texts()};
    outcomes_.resize(classes_.size());
    min_score_ = get_key(setup.run, &contract::Run::min_score).value_or(0.5);
  }

  static Value goals() { return Value::table({{"map", "max"}, {"f1", "max"}, {"f1_macro", "max"}}); }

  void add(const Sample& batch) {
    for (std::int64_t row = 0; row < batch.read("labels").shape[0]; ++row) {
      const std::vector<bool> truth = truth_of(batch, row);
      for (std::size_t label = 0; const float logit : logits_of(batch, row)) {
        outcomes_[label].objects += truth[label] ? 1 : 0;
        outcomes_[label].outcomes.push_back({std::isnan(logit) ? -INFINITY : logit, truth[label]});
        ++label;
      }
    }
  }

  std::vector<double> badness(const Sample& batch) const {
    std::vector<double> losses(std::size_t(batch.read("labels").shape[0]));
    for (std::int64_t row = 0; double& loss : losses) {
      const std::vector<bool> truth = truth_of(batch, row);
      for (std::size_t label = 0; const float logit : logits_of(batch, row)) {
        const double against = truth[label++] ? -logit : logit;
        loss += std::max(against, 0.0) + std::log1p(std::exp(-std::abs(against)));
      }
      ++row;
    }
    return losses;
  }

  Charts charts() const {
    std::vector<double> precisions;
    precisions.reserve(outcomes_.size());
    for (const ClassOutcomes& own : outcomes_) {
      precisions.push_back(own.objects > 0 ? stepwise_average_precision(own) : 1);
    }
    std::vector<std::int64_t> worst_first(outcomes_.size());
    std::iota(worst_first.begin(), worst_first.end(), 0);
    std::ranges::stable_sort(worst_first, {}, [&](std::int64_t label) { return precisions[std::size_t(label)]; });
    contract::Plot plot = precision_recall(outcomes_, classes_.distinct, worst_first);
    for (contract::Curve& curve : plot.curves) {
      for (double& at : curve.at) at = std::round(1e4 * probability_of(at)) / 1e4;
    }
    return {.plots = {plot}};
  }

  // A class that no sample has enters neither mean, but its false answers count in `f1`.
  Value finish() {
    Value by_class = Value::table();
    Value f1_by_class = Value::table();
    double all_hits = 0;
    double all_cases = 0;  // the labels and the answers together
    for (std::size_t label = 0; label < classes_.size(); ++label) {
      ClassOutcomes own = std::exchange(outcomes_[label], {});
      double hits = 0;
      auto cases = double(own.objects);
      for (const auto& [logit, right] : own.outcomes) {
        hits += logit >= 0 && right ? 1 : 0;
        cases += logit >= 0 ? 1 : 0;
      }
      all_hits += hits;
      all_cases += cases;
      if (own.objects == 0) continue;
      f1_by_class.entry(classes_.distinct[label]) = 2 * hits / cases;
      by_class.entry(classes_.distinct[label]) = stepwise_average_precision(std::move(own));
    }
    return Value::table({{"map", mean_of(by_class)},
                         {"f1", all_cases > 0 ? Value(2 * all_hits / all_cases) : Value()},
                         {"f1_macro", mean_of(f1_by_class)},
                         {"ap_by_class", by_class}});
  }

  Value predict(const Sample& batch, std::int64_t row) const {
    if (!std::ranges::all_of(logits_of(batch, row), [](float logit) { return std::isfinite(logit); })) {
      throw Error("the model's logits are not finite");
    }
    Value list = Value::list();
    for (const auto& [label, score] : answers(batch, row)) list.append(classes_.scored(label, score));
    return Value::table({{"classes", list}});
  }

  void draw(const Sample& batch, std::int64_t row, const Tensor& photo) const {
    const Pen pen = Pen::on_photo(photo);
    for (int line = 0; const auto& [label, score] : answers(batch, row)) {
      pen.tag(classes_.caption(label, score), {0, 14 * pen.zoom * ++line}, label);
    }
  }

  Value show(const Sample& batch, std::int64_t row) const {
    const auto listed = [](const std::vector<std::string>& names) {
      return names.empty() ? "(none)" : join_some(names);
    };
    Value shown;
    if (batch.find("labels")) {
      std::vector<std::string> names;
      for (std::int64_t label = 0; const bool is_true : truth_of(batch, row)) {
        if (is_true) names.push_back(classes_.name(label));
        ++label;
      }
      shown.entry("truth") = listed(names);
    }
    if (batch.find("logits")) {
      // In the order of the truth, so that a right answer reads the same.
      std::vector<Answer> found = answers(batch, row);
      std::ranges::sort(found);
      std::vector<std::string> names;
      names.reserve(found.size());
      for (const auto& [label, score] : found) names.push_back(classes_.name(label));
      shown.entry("prediction") = listed(names);
    }
    return shown;
  }

 private:
  using Answer = std::pair<std::int64_t, float>;  // a label and its score

  std::span<const float> logits_of(const Sample& batch, std::int64_t row) const {
    return output_row(batch, "logits", row, classes_.size());
  }

  std::vector<bool> truth_of(const Sample& batch, std::int64_t row) const {
    std::vector<bool> truth(classes_.size());
    for (const std::int64_t label : batch.read("labels").row(row).values<const std::int64_t>()) {
      if (label >= 0) truth.at(std::size_t(label)) = true;
    }
    return truth;
  }

  // The best first.
  std::vector<Answer> answers(const Sample& batch, std::int64_t row) const {
    std::vector<Answer> found;
    for (std::int64_t label = 0; const float logit : logits_of(batch, row)) {
      if (probability_of(logit) >= min_score_) found.emplace_back(label, float(probability_of(logit)));
      ++label;
    }
    std::ranges::stable_sort(found, std::greater{}, &Answer::second);
    return found;
  }

  ClassNames classes_;
  std::vector<ClassOutcomes> outcomes_;  // by class, of this pass; their scores are logits, which do not saturate
  double min_score_ = 0.5;
};

}  // namespace
}  // namespace flowrun::tasks

FLOWRUN_TASK_STAGE("multilabel", flowrun::tasks::Multilabel)
