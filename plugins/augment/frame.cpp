#include <flowrun/stage.hpp>

struct Frame {
  bool mask = false;

  void describe(flowrun::Schema& schema) {
    schema
        .summary(
            "Remember the image as it is here: its width and height, and three corners that move with it. `flowrun "
            "predict` adds it after the decoder, to map boxes back.")
        .reads(flowrun::Meaning::image)
        .makes("frame_size", flowrun::Meaning::data)
        .makes("frame_corners", flowrun::Meaning::points);
    schema.param("mask", mask, "Also make frame_mask, which is 1 wherever this image stays, and 0 in padding.");
  }

  void setup(flowrun::Setup& setup) const {
    if (mask) setup.add_field("frame_mask", flowrun::Meaning::mask);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& /*random*/) const {
    if (mask) {
      const flowrun::Shape shape{sample.height(), sample.width()};
      std::ranges::fill(sample.add<std::uint8_t>("frame_mask", flowrun::Meaning::mask, shape), 1);
    }
    const auto width = float(sample.width());
    const auto height = float(sample.height());
    std::ranges::copy(std::array{width, height}, sample.add<float>("frame_size", flowrun::Meaning::data, {2}).begin());
    std::ranges::copy(std::array<float, 6>{0, 0, width, 0, 0, height},
                      sample.add<float>("frame_corners", flowrun::Meaning::points, {3, 2}).begin());
  }
};

FLOWRUN_STAGE("frame", Frame)
