#include <cmath>
#include <flowrun/task.hpp>

#include "formats/distinct_names.hpp"
#include "plugins/tasks/outputs.hpp"
#include "plugins/tasks/whole_image_recipe.hpp"

namespace flowrun::tasks {
namespace {

class Regression {
 public:
  static void describe(Schema& schema) {
    schema.summary("Score a model's `values` by RMSE and MAE, and predict them under the targets' names.");
  }

  static TaskDisplay display() {
    return {.titles = Value::table({{"rmse", "RMSE"},
                                    {"mae", "MAE"},
                                    {"rmse_by_target", "RMSE"},
                                    {"mae_by_target", "MAE"},
                                    {"badness", "RMSE"}}),
            .minor = {"rmse_of_mean"},
            .unbounded = {"rmse_by_target", "mae_by_target"}};
  }

  // For images. `init` knows the graph for arrays by itself.
  static contract::Recipe recipe(const contract::RecipeRequest& request) {
    contract::Recipe chosen = whole_image_recipe(request, "regressor");
    chosen.changes.entry("train.flip.enabled") = false;
    chosen.notes.emplace_back(
        "the images are neither cropped nor flipped, since that could change their numbers; if it does not, switch "
        "`random_crop` and `flip` on");
    return chosen;
  }

  void setup(Setup& setup) {
    // A validation chain may have names of its own, and that of `flowrun predict` has no targets.
    const Value& stream =
        setup.stream[&contract::Stream::fields].contains("targets") ? setup.stream : setup.run[&contract::Run::trained];
    names_ = distinct_names(stream[&contract::Stream::fields]["targets"][&contract::FieldDescription::names].texts());
    errors_.resize(names_.size());
  }

  static Value goals() { return Value::table({{"rmse", "min"}, {"mae", "min"}}); }

  void add(const Sample& batch) {
    for (std::int64_t row = 0; row < batch.read("targets").shape[0]; ++row) {
      const std::span<const float> targets = output_row(batch, "targets", row, names_.size());
      const std::span<const float> values = output_row(batch, "values", row, names_.size());
      ++samples_;
      for (std::size_t i = 0; i < targets.size(); ++i) errors_[i].add(values[i], targets[i], samples_);
    }
  }

  std::vector<double> badness(const Sample& batch) const {
    std::vector<double> errors;
    for (std::int64_t row = 0; row < batch.read("targets").shape[0]; ++row) {
      const std::span<const float> targets = output_row(batch, "targets", row, names_.size());
      const std::span<const float> values = output_row(batch, "values", row, names_.size());
      double squares = 0;
      for (std::size_t i = 0; i < targets.size(); ++i) squares += std::pow(double(values[i]) - targets[i], 2);
      errors.push_back(std::sqrt(squares / double(targets.size())));
    }
    return errors;
  }

  Value finish() {
    const double samples = std::exchange(samples_, 0);
    Value rmse = Value::table();
    Value mae = Value::table();
    double squares = 0;
    double spread = 0;
    for (std::size_t i = 0; i < names_.size(); ++i) {
      const Errors errors = std::exchange(errors_[i], {});
      rmse.entry(names_[i]) = std::sqrt(errors.squares / samples);
      mae.entry(names_[i]) = errors.distances / samples;
      squares += errors.squares;
      spread += errors.spread;
    }
    const double count = samples * double(names_.size());
    return Value::table({{"rmse", std::sqrt(squares / count)},
                         {"mae", mean_of(mae)},
                         {"rmse_of_mean", std::sqrt(spread / count)},
                         {"rmse_by_target", rmse},
                         {"mae_by_target", mae}});
  }

  Value predict(const Sample& batch, std::int64_t row) const {
    Value table = Value::table();
    const std::span<const float> found = output_row(batch, "values", row, names_.size());
    for (std::size_t i = 0; i < found.size(); ++i) table.entry(names_[i]) = number(found[i]);
    return Value::table({{"values", table}});
  }

  static Value show(const Sample& batch, std::int64_t row) {
    Value shown;
    for (const auto& [key, field] : {std::pair{"truth", "targets"}, {"prediction", "values"}}) {
      if (!batch.find(field)) continue;
      const auto values = batch.read(field).row(row).values<const float>();
      std::string text;
      for (const float value : values.first(std::min<std::size_t>(values.size(), 6))) {
        text += formatted("{}{:.3g}", text.empty() ? "" : ", ", value);
      }
      shown.entry(key) = text;
    }
    return shown;
  }

 private:
  struct Errors {
    double squares = 0;
    double distances = 0;
    double mean = 0;    // of the targets
    double spread = 0;  // their squared distances from it

    void add(double value, double target, double samples) {
      squares += (value - target) * (value - target);
      distances += std::abs(value - target);
      const double before = target - mean;
      mean += before / samples;
      spread += before * (target - mean);
    }
  };

  std::vector<std::string> names_;
  std::vector<Errors> errors_;
  double samples_ = 0;
};

}  // namespace
}  // namespace flowrun::tasks

FLOWRUN_TASK_STAGE("regression", flowrun::tasks::Regression)
