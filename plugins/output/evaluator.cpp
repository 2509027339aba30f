#include <algorithm>
#include <flowrun/stage.hpp>

#include "plugins/output/average_precision.hpp"

namespace flowrun::output {
namespace {

std::vector<Truth> truths_of(const Sample& batch, std::int64_t image) {
  const auto* boxes = static_cast<const Box*>(batch.read("boxes").row(image).data);
  const auto labels = batch.read("labels").row(image).values<const std::int64_t>();
  const auto difficult = batch.find("difficult") ? batch.read("difficult").row(image).values<const std::uint8_t>()
                                                 : std::span<const std::uint8_t>();
  std::vector<Truth> truths;
  for (std::size_t i = 0; i < labels.size() && labels[i] >= 0; ++i) {
    truths.push_back({boxes[i], labels[i], !difficult.empty() && difficult[i] != 0});
  }
  return truths;
}

// Each row of "detections" is x0, y0, x1, y1, score and class; the class is -1 where it is padding.
std::vector<Detection> detections_of(const Sample& batch, std::int64_t image) {
  const auto values = batch.read("detections").row(image).values<const float>();
  std::vector<Detection> detections;
  for (std::size_t at = 0; at + 6 <= values.size() && values[at + 5] >= 0; at += 6) {
    detections.push_back(
        {{values[at], values[at + 1], values[at + 2], values[at + 3]}, std::int64_t(values[at + 5]), values[at + 4]});
  }
  return detections;
}

class Evaluator {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Measure the model on this chain's batches, at intervals and at the end. It gives `loss`, and for a detector "
        "`map50` (all-point), `map50_11point`, and both by class under `ap50` and `ap50_11point`. Objects marked "
        "`difficult` count neither for nor against.");
    schema.param("trainer", trainer_, "Whose model to measure. The graph's trainer if not set.")
        .names_node(FLOWRUN_TRAINER)
        .operational();
    schema.param("every", every_, "How often.").above(0).operational();
  }

  void setup(Setup& setup) {
    metronome_ = Metronome(every_);
    classes_ = setup.classes();
    if (setup.stream["task"] == Value("detection")) {
      precision_.emplace(classes_.size());
      setup.stream.entry("metrics") = Value::table({{"map50", "max"}, {"map50_11point", "max"}});
    }
    setup.stream.entry("metrics").entry("loss") = "min";
  }

  bool due(const Value& progress) { return metronome_.due(progress); }

  void add(const Sample& batch) {
    const Value attributes = batch.attributes();
    if (attributes.contains("loss_sum")) {
      loss_ = loss_.value_or(0) + attributes["loss_sum"].real();
      count_ += attributes["loss_count"].real();
    }
    if (!precision_) return;
    for (std::int64_t image = 0; image < batch.read("boxes").shape[0]; ++image) {
      precision_->add_image(truths_of(batch, image), detections_of(batch, image));
    }
  }

  Value finish() {
    Value metrics =
        precision_ ? detection_metrics(std::exchange(*precision_, AveragePrecision(classes_.size()))) : Value::table();
    metrics.entry("loss") = loss_ ? Value(*loss_ / std::max(1.0, count_)) : Value();
    loss_.reset();
    count_ = 0;
    return metrics;
  }

 private:
  // Classes with no object to find stay out of the mean.
  Value detection_metrics(const AveragePrecision& precision) const {
    Value all_point = Value::table();
    Value eleven_point = Value::table();
    for (std::size_t label = 0; label < classes_.size(); ++label) {
      if (const auto result = precision.of_class(label)) {
        all_point.entry(classes_[label]) = result->all_point;
        eleven_point.entry(classes_[label]) = result->eleven_point;
      }
    }
    const auto mean = [](const Value& table) {
      double sum = 0;
      for (const Value& value : table.items()) sum += value.real();
      return table.size() > 0 ? Value(sum / double(table.size())) : Value();
    };
    return Value::table({{"map50", mean(all_point)},
                         {"map50_11point", mean(eleven_point)},
                         {"ap50", all_point},
                         {"ap50_11point", eleven_point}});
  }

  std::optional<std::string> trainer_;
  Interval every_{1, Interval::Unit::epochs};

  Metronome metronome_;
  std::vector<std::string> classes_;
  std::optional<AveragePrecision> precision_;
  std::optional<double> loss_;  // a simulated device gives none
  double count_ = 0;
};

}  // namespace
}  // namespace flowrun::output

FLOWRUN_STAGE("evaluator", flowrun::output::Evaluator)
