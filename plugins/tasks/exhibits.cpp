#include <flowrun/contracts/batch.hpp>
#include <flowrun/task.hpp>

#include "plugins/tasks/class_names.hpp"
#include "plugins/tasks/overlays.hpp"
#include "plugins/tasks/scene.hpp"
#include "plugins/tasks/shown_picture.hpp"

namespace flowrun::tasks {
namespace {

class Exhibits {
 public:
  static void describe(Schema& schema) {
    schema.summary("Show a few samples of a batch, with their labels and predictions, for report.html.");
  }

  void setup(Setup& setup) {
    count_ = setup.run[&contract::Run::count].integer();
    classes_ = {setup.classes()};
    fields_ = get_key(setup.stream, &contract::Stream::fields);
    task_ = Task(setup);
  }

  Value interpret(const Sample& batch) const {
    const Value attributes = batch.attributes();
    const std::vector<std::string> keys = attributes[&contract::Batch::keys].texts();
    std::vector<std::int64_t> rows = get_key(attributes, &contract::Selection::shown_rows);
    if (rows.empty()) rows = spread_over(std::ssize(keys));
    Value list = Value::list();
    for (const std::int64_t row : rows) {
      Value shown = Value::table({{"key", keys.at(std::size_t(row))}});
      const Value own = task_.show(batch, row);
      if (cv::Mat picture = own.contains("jpeg") ? cv::Mat() : scene_of(batch, row, fields_); !picture.empty()) {
        paint_truth(picture, batch, row, fields_);
        show_picture(picture, shown);
      }
      add_labels(batch, row, shown);
      for (const std::string& key : own.keys()) shown.entry(key) = own[key];
      list.append(std::move(shown));
    }
    return list;
  }

 private:
  std::vector<std::int64_t> spread_over(std::int64_t samples) const {
    const std::int64_t count = std::min(count_, samples);
    std::vector<std::int64_t> rows;
    rows.reserve(std::size_t(count));
    for (std::int64_t number = 0; number < count; ++number) rows.push_back((2 * number + 1) * samples / (2 * count));
    return rows;
  }

  void add_labels(const Sample& batch, std::int64_t row, Value& shown) const {
    const std::span<const std::int64_t> labels = labels_in(batch, row);
    const std::optional<Field> boxed = batch.find(Meaning::boxes);
    if (!boxed) {
      if (fields_["labels"].several) {
        shown.entry("truth") = listed_labels(labels, classes_.distinct);
      } else if (labels.size() == 1) {
        shown.entry("truth") = classes_.name(labels[0]);
      }
      return;
    }
    const Tensor boxes = batch.read(boxed->name).row(row);
    for (std::size_t i = 0; i < std::size_t(boxes.shape[0]); ++i) {
      const Box& box = static_cast<const Box*>(boxes.data)[i];
      if (box.area() > 0) shown.entry("boxes").append(classes_.boxed(i < labels.size() ? labels[i] : -1, box));
    }
  }

  std::int64_t count_ = 0;
  ClassNames classes_;
  ByName<contract::FieldDescription> fields_;
  Task task_;
};

}  // namespace
}  // namespace flowrun::tasks

FLOWRUN_STAGE("exhibits", flowrun::tasks::Exhibits)
