#include <flowrun/contracts/batch.hpp>
#include <flowrun/storage.hpp>
#include <flowrun/task.hpp>

#include "plugins/decode/opencv_decoding.hpp"
#include "plugins/tasks/new_picture.hpp"
#include "plugins/tasks/outputs.hpp"
#include "plugins/tasks/scene.hpp"

namespace flowrun::tasks {
namespace {

namespace fs = std::filesystem;

Value nested_lists(const Tensor& tensor) {
  if (tensor.shape.rank() == 0) {
    return tensor.dtype == DType::of<float>() ? number(tensor.values<const float>()[0])
                                              : Value(tensor.values<const std::int64_t>()[0]);
  }
  Value list = Value::list();
  for (std::int64_t i = 0; i < tensor.shape[0]; ++i) list.append(nested_lists(tensor.row(i)));
  return list;
}

class Predictions {
 public:
  static void describe(Schema& schema) {
    schema.summary("Put a model's outputs into a user's terms, and draw them, for `flowrun predict`.");
  }

  void setup(Setup& setup) {
    task_ = Task(setup);
    inputs_ = setup.stream[&contract::Stream::fields];
    raw_ = setup.run[&contract::Run::raw].flag() || !task_.predicts();
    if (setup.run[&contract::Run::pictures].is_null()) return;
    if (!task_.draws()) {
      throw Refusal("this model's predictions cannot be drawn\n  leave --out out, and redirect the output");
    }
    pictures_ = setup.run[&contract::Run::pictures].text();
    std::error_code error;
    fs::create_directories(pictures_, error);
    if (error) {
      throw Refusal(
          formatted("cannot create {}: {}\n  name another folder with --out", pictures_.string(), error.message()));
    }
  }

  Value interpret(const Sample& batch) const {
    Value predictions = Value::list();
    for (std::int64_t row = 0; const std::string& file : batch.attributes()[&contract::Batch::keys].texts()) {
      Value prediction = task_.predicts() ? task_.predict(batch, row) : Value::table();
      for (const Field& field : raw_ ? batch.fields() : std::vector<Field>()) {
        if (!inputs_.contains(field.name)) {
          prediction.entry("outputs").entry(field.name) = nested_lists(batch.read(field.name).row(row));
        }
      }
      if (const cv::Mat photo = pictures_.empty() ? cv::Mat() : photo_of(batch, row, file); !photo.empty()) {
        task_.draw(batch, row, {photo.data, DType::of<std::uint8_t>(), {photo.rows, photo.cols, 3}});
        prediction.entry("picture") = save_new_picture(photo, pictures_, file, ".jpg");
      }
      predictions.append(std::move(prediction));
      ++row;
    }
    return predictions;
  }

 private:
  // Empty if there is none. A raster's file may be no photo, so it is shown as the model got it, at its original size.
  static cv::Mat photo_of(const Sample& batch, std::int64_t row, const std::string& file) {
    if (const std::optional<Field> raster = batch.find(Meaning::raster); raster && !batch.find(Meaning::image)) {
      const cv::Mat picture = raster_picture(batch.read(raster->name).row(row));
      const std::optional<OriginalFrame> frame = OriginalFrame::of(batch, row);
      return frame && !picture.empty() ? frame->restored(picture) : picture;
    }
    if (!storage::is_file(file)) return {};
    const std::string bytes = storage::InputFile(file).contents();
    try {
      return decode::decode_by_opencv({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()},
                                      cv::IMREAD_COLOR_RGB);
    } catch (const Unreadable&) {
      return {};
    }
  }

  Task task_;
  Value inputs_;
  bool raw_ = false;
  fs::path pictures_;
};

}  // namespace
}  // namespace flowrun::tasks

FLOWRUN_STAGE("predictions", flowrun::tasks::Predictions)
