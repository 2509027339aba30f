#include <algorithm>
#include <cmath>
#include <flowrun/contracts/batch.hpp>
#include <flowrun/stage.hpp>

#include "formats/files.hpp"
#include "plugins/tasks/class_names.hpp"
#include "plugins/tasks/legend.hpp"
#include "plugins/tasks/scene.hpp"

namespace flowrun::tasks {
namespace {

constexpr int caption_height = 18;
constexpr int gap = 6;

class ContactSheet {
 public:
  static void describe(Schema& schema) {
    schema.summary("Draw batches as a grid of images with their boxes, masks and keypoints, for `flowrun preview`.");
  }

  void setup(Setup& setup) {
    count_ = std::size_t(setup.run[&contract::Run::count].integer());
    classes_ = drawable_names(setup.classes());
    fields_ = get_key(setup.stream, &contract::Stream::fields);
  }

  void paint(const std::vector<Sample>& batches, const std::filesystem::path& file) const {
    std::vector<cv::Mat> tiles;
    std::set<std::int64_t> mapped;  // the classes of all class maps
    std::size_t samples = 0;
    for (const Sample& batch : batches) {
      const std::vector<std::string> keys = batch.attributes()[&contract::Batch::keys].texts();
      for (std::size_t i = 0; i < keys.size() && samples < count_; ++i, ++samples) {
        for (const Field& field : batch.fields()) {
          if (field.meaning != Meaning::image && field.meaning != Meaning::raster) continue;
          if (cv::Mat drawn = tile(batch, field, std::int64_t(i), keys[i], mapped); !drawn.empty()) {
            tiles.push_back(drawn);
          }
        }
      }
    }
    if (tiles.empty()) throw Refusal("the batches hold no image to draw\n  `flowrun dump` writes whatever they hold");
    Legend legend;
    legend.add_classes(mapped, classes_);
    if (!fields_["keypoints"].mirror.empty()) legend.add_sides();
    replace_file(file, encoded(legend.below(grid(tiles)), ".png"));
  }

 private:
  std::string class_name(std::int64_t label) const {
    return std::size_t(label) < classes_.size() ? classes_[std::size_t(label)] : std::to_string(label);
  }

  void draw_boxes(cv::Mat& image, const Tensor& boxes, std::span<const std::int64_t> labels) const {
    for (std::size_t i = 0; i < std::size_t(boxes.shape[0]); ++i) {
      const Box& box = static_cast<const Box*>(boxes.data)[i];
      if (box.area() == 0) continue;
      const bool labelled = i < labels.size();
      Pen{image}.box(box, labelled ? class_name(labels[i]) : "", labelled ? labels[i] : 0);
    }
  }

  cv::Mat tile(const Sample& batch, const Field& field, std::int64_t index, std::string caption,
               std::set<std::int64_t>& mapped) const {
    const Field pixels = batch.read(field.name);
    cv::Mat image = field.meaning == Meaning::image ? picture_of(pixels, index, fields_[field.name])
                                                    : raster_picture(pixels.row(index));
    if (image.empty()) return image;
    const std::span<const std::int64_t> labels = labels_in(batch, index);
    // Of several images, the labels belong to the first, and to a raster only if there is none.
    const std::optional<Field> first = batch.find(batch.find(Meaning::image) ? Meaning::image : Meaning::raster);
    if (first && first->name != field.name) {
      caption += " (" + field.name + ")";
    } else {
      mapped.merge(paint_truth(image, batch, index, fields_));
      if (const std::optional<Field> boxes = batch.find(Meaning::boxes)) {
        draw_boxes(image, batch.read(boxes->name).row(index), labels);
      } else if (fields_["labels"].several) {
        caption = listed_labels(labels, classes_) + ": " + caption;
      } else if (labels.size() == 1) {
        caption = class_name(labels[0]) + ": " + caption;
      }
    }
    cv::copyMakeBorder(image, image, 0, caption_height, 0, 0, cv::BORDER_CONSTANT, cv::Scalar::all(255));
    Pen{image}.write(caption, {1, image.rows - 5}, cv::Scalar::all(60));
    return image;
  }

  static cv::Mat grid(const std::vector<cv::Mat>& tiles) {
    cv::Size cell;
    for (const cv::Mat& tile : tiles) {
      cell = {std::max(cell.width, tile.cols + gap), std::max(cell.height, tile.rows + gap)};
    }
    const int count = int(tiles.size());
    const int columns = int(std::ceil(std::sqrt(count)));
    cv::Mat sheet(cell.height * ((count + columns - 1) / columns) + gap, cell.width * columns + gap, CV_8UC3,
                  cv::Scalar::all(255));
    for (int i = 0; i < count; ++i) {
      const cv::Mat& tile = tiles[std::size_t(i)];
      tile.copyTo(sheet(cv::Rect({gap + i % columns * cell.width, gap + i / columns * cell.height}, tile.size())));
    }
    return sheet;
  }

  std::size_t count_ = 0;
  std::vector<std::string> classes_;
  ByName<contract::FieldDescription> fields_;
};

}  // namespace
}  // namespace flowrun::tasks

FLOWRUN_STAGE("contact_sheet", flowrun::tasks::ContactSheet)
