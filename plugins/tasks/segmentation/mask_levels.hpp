// A class map as the training data's mask files would hold it.
#pragma once

#include <flowrun/contracts/stream.hpp>
#include <opencv2/core.hpp>

namespace flowrun::tasks {

class MaskLevels {
 public:
  MaskLevels() = default;

  // A class without a level gets the lowest grey that is free, so without any `levels` its own number.
  MaskLevels(const std::vector<std::string>& classes, const ByName<std::vector<int>>& levels) {
    std::vector<cv::Vec3i> taken;
    const auto color_in = [](const std::vector<int>& level) {
      return level.size() == 3 ? cv::Vec3i(level.data()) : cv::Vec3i::all(level.at(0));
    };
    for (const auto& [name, level] : levels) {
      is_grey_ = is_grey_ && level.size() != 3;
      if (!level.empty()) taken.push_back(color_in(level));
    }
    for (int grey = 0; const std::string& name : classes) {
      while (std::ranges::count(taken, cv::Vec3i::all(grey)) > 0) ++grey;
      const cv::Vec3i color = levels[name].empty() ? cv::Vec3i::all(grey++) : color_in(levels[name]);
      is_deep_ = is_deep_ || std::max({color[0], color[1], color[2]}) > 255;
      colors_.emplace_back(color[0], color[1], color[2]);
    }
  }

  // Grey or RGB, of 8 bits if that holds every level. Each pixel must have a class.
  cv::Mat picture_of(const cv::Mat_<std::int16_t>& classes) const {
    cv::Mat_<cv::Vec3w> colored(classes.size());
    std::transform(classes.begin(), classes.end(), colored.begin(),
                   [&](std::int16_t label) { return colors_.at(std::size_t(label)); });
    cv::Mat picture = colored;
    if (is_grey_) cv::extractChannel(colored, picture, 0);
    picture.convertTo(picture, is_deep_ ? CV_16U : CV_8U);
    return picture;
  }

 private:
  std::vector<cv::Vec3w> colors_;  // by class
  bool is_grey_ = true;
  bool is_deep_ = false;
};

}  // namespace flowrun::tasks
