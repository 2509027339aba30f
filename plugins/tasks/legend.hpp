// A strip below a picture that says what its colours mean.
#pragma once

#include <optional>

#include "plugins/tasks/overlays.hpp"

namespace flowrun::tasks {

struct Legend {
  struct Entry {
    std::string name;
    std::optional<cv::Scalar> color;  // none for the stripes of ignored pixels
  };

  std::vector<Entry> entries;

  // `names` must be drawable.
  void add_classes(const std::set<std::int64_t>& labels, const std::vector<std::string>& names) {
    for (const std::int64_t label : labels) {
      if (label >= 0) {
        entries.push_back(
            {label < std::ssize(names) ? names[std::size_t(label)] : std::to_string(label), color_of(label)});
      }
    }
    if (!labels.empty() && *labels.begin() < 0) entries.push_back({"ignored", std::nullopt});
  }

  void add_sides() {
    entries.push_back({"left", KeypointColors().left});
    entries.push_back({"right", KeypointColors().right});
  }

  cv::Mat below(const cv::Mat& picture) const {
    const int zoom = Pen::on(picture).zoom;
    const int line = 16 * zoom;
    const int side = 10 * zoom;
    const int margin = 3 * zoom;
    cv::Mat result = picture;
    int x = picture.cols;
    for (const auto& [name, color] : entries) {
      const int width = side + margin + Pen{result, zoom}.size_of(name).width;
      if (x + width > picture.cols) {
        cv::copyMakeBorder(result, result, 0, line, 0, 0, cv::BORDER_CONSTANT, cv::Scalar::all(255));
        x = margin;
      }
      const cv::Rect place = cv::Rect(x, result.rows - line + margin, side, side) & cv::Rect({}, result.size());
      if (cv::Mat swatch = result(place); color) {
        swatch = *color;
      } else if (!swatch.empty()) {
        paint_classes(swatch, ClassMap(swatch.size(), -1));
      }
      Pen{result, zoom}.write(name, {x + side + margin, result.rows - 4 * zoom}, cv::Scalar::all(40));
      x += width + 3 * margin;
    }
    return result;
  }
};

}  // namespace flowrun::tasks
