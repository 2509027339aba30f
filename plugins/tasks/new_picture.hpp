// The files of `flowrun predict --out`.
#pragma once

#include "formats/formatted.hpp"
#include "formats/new_files.hpp"
#include "plugins/tasks/drawing.hpp"

namespace flowrun::tasks {

// Under the name of its `source`, with a number if that is taken. Returns the file.
inline std::string save_new_picture(const cv::Mat& picture, const std::filesystem::path& folder,
                                    const std::filesystem::path& source, const char* extension) {
  std::filesystem::path file = folder / (source.stem().string() + extension);
  for (int again = 2; std::filesystem::exists(std::filesystem::symlink_status(file)); ++again) {
    file = folder / formatted("{}-{}{}", source.stem().string(), again, extension);
  }
  NewFiles files;
  files.write(file, encoded(picture, extension));
  files.keep();
  return file.string();
}

}  // namespace flowrun::tasks
