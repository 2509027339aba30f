#include <openssl/evp.h>
#include <flowrun/contracts/batch.hpp>

#include <flowrun/task.hpp>

#include "plugins/tasks/class_names.hpp"
#include "plugins/tasks/drawing.hpp"

namespace flowrun::tasks {
namespace {

std::string base64(const std::string& bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(bytes.data()),
                  int(bytes.size()));
  return text;
}

void add_picture(cv::Mat picture, Value& shown) {
  constexpr double longest_side = 320;
  shown.entry("size") = Value::list({picture.cols, picture.rows});
  if (const double scale = longest_side / std::max(picture.cols, picture.rows); scale < 1) {
    cv::resize(picture, picture, {cvCeil(picture.cols * scale), cvCeil(picture.rows * scale)}, 0, 0, cv::INTER_AREA);
  }
  shown.entry("jpeg") = base64(encoded(picture, ".jpg", {cv::IMWRITE_JPEG_QUALITY, 85}));
}

// An array is shown as its first channel, from its least to its largest value.
void add_array(const Sample& batch, std::int64_t row, Value& shown) {
  const std::optional<Field> input = batch.find("input");
  if (!input || input->shape.rank() != 4 || input->dtype != DType::of<float>()) return;
  cv::Mat grey;
  cv::normalize(cv::Mat(int(input->shape[2]), int(input->shape[3]), CV_32F, batch.read("input").row(row).data), grey, 0,
                255, cv::NORM_MINMAX, CV_8U);
  add_picture(grey, shown);
}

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
      if (const std::optional<Field> image = batch.find(Meaning::image)) {
        add_picture(picture_of(batch.read(image->name), row, fields_[image->name]), shown);
      }
      add_labels(batch, row, shown);
      const Value own = task_.show(batch, row);
      for (const std::string& key : own.keys()) shown.entry(key) = own[key];
      if (!shown.contains("jpeg")) add_array(batch, row, shown);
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
    const std::optional<Field> labelled = batch.find(Meaning::labels);
    const auto labels =
        labelled ? batch.read(labelled->name).row(row).values<const std::int64_t>() : std::span<const std::int64_t>();
    const std::optional<Field> boxed = batch.find(Meaning::boxes);
    if (!boxed) {
      if (labels.size() == 1) shown.entry("truth") = classes_.name(labels[0]);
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
