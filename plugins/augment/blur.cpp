#include <flowrun/stage.hpp>
#include <opencv2/imgproc.hpp>

struct Blur {
  double probability = 0.5;
  flowrun::Range sigma{0.1, 2};

  void describe(flowrun::Schema& schema) {
    schema.summary("Blur the image with a Gaussian. It needs real pixels, so it costs least after `resize`.")
        .needs(flowrun::Meaning::image)
        .keeps_geometry();
    schema.param("probability", probability, "Chance of blurring.").between(0, 1);
    schema.param("sigma", sigma, "The Gaussian's deviation, in pixels.").above(0).at_most(100);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (!random.chance(probability)) return;
    const double deviation = random.uniform(sigma);
    for (const flowrun::Field& field : sample.fields()) {
      if (field.meaning != flowrun::Meaning::image) continue;
      cv::Mat image(int(field.shape[0]), int(field.shape[1]), CV_8UC3, sample.edit(field.name).data);
      cv::GaussianBlur(image, image, {}, deviation);
    }
  }
};

FLOWRUN_STAGE("blur", Blur)
