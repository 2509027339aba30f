#include <flowrun/stage.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "formats/formatted.hpp"
#include "plugins/demo/scenes.hpp"

namespace flowrun::read {
namespace {

constexpr int cells_side = 96;

// The numbers are those of the classes.
cv::Mat1b draw_cells(Random& random) {
  cv::Mat1b mask(cells_side, cells_side, std::uint8_t{0});
  for (int cells = random.integer(1, 3); cells > 0; --cells) {
    const cv::Point center{random.integer(16, cells_side - 16), random.integer(16, cells_side - 16)};
    const cv::Size axes{random.integer(16, 26), random.integer(14, 20)};
    const int degrees = random.integer(0, 179);
    const cv::Point offset{random.integer(-4, 4), random.integer(-4, 4)};
    cv::ellipse(mask, center, axes, degrees, 0, 360, 1, cv::FILLED);
    cv::ellipse(mask, center + offset, axes / 2, degrees + 30, 0, 360, 2, cv::FILLED);
  }
  return mask;
}

cv::Mat stain_cells(const cv::Mat1b& mask, Random& random) {
  std::array<cv::Vec3i, 3> stains{{{205, 215, 230}, {200, 150, 185}, {140, 60, 95}}};  // blue first
  for (cv::Vec3i& stain : stains) {
    for (int& level : stain.val) level += random.integer(-20, 20);
  }
  cv::Mat3b image(mask.size());
  for (int i = 0; i < int(mask.total()); ++i) {
    for (int channel = 0; channel < 3; ++channel) {
      image(i)[channel] = cv::saturate_cast<std::uint8_t>(stains[mask(i)][channel] + random.integer(-25, 25));
    }
  }
  return image;
}

struct DemoCells {
  int revision = 1;

  void describe(Schema& schema) {
    schema.summary(
        "Write `demo:cells`, 200 generated pictures of stained cells in images/, with their masks in masks/. The "
        "classes "
        "are background, cytoplasm and nucleus. It has no splits.");
    schema.param("revision", revision, "Goes up when the data changes.");
  }

  void generate(const std::filesystem::path& folder) const {
    write_text(folder / "classes.txt", "background\ncytoplasm\nnucleus\n");
    const auto write = [&](const std::string& name, const cv::Mat& pixels) {
      const std::filesystem::path file = folder / name;
      std::filesystem::create_directories(file.parent_path());
      if (!cv::imwrite(file.string(), pixels)) throw Error("cannot write " + file.string());
    };
    for (unsigned number = 0; number < 200; ++number) {
      Random random = Random(std::uint64_t(revision)).keyed(number);
      const cv::Mat1b mask = draw_cells(random);
      write(formatted("images/cells_{:03}.jpg", number), stain_cells(mask, random));
      write(formatted("masks/cells_{:03}.png", number), mask);
    }
  }
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("demo_cells", flowrun::read::DemoCells)
