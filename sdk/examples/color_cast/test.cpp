#include <cstdio>
#include <flowrun/testing.hpp>

int main() {
  const flowrun::testing::Harness stage("color_cast", "probability = 1\nred = [2, 2]");
  auto sample = flowrun::testing::image_sample({4, 4}, [](int /*x*/, int /*y*/, int /*channel*/) { return 100; });
  stage.apply(sample);

  const auto levels = sample.read("image").values<const std::uint8_t>();
  std::printf("the first pixel is %d, %d, %d\n", levels[0], levels[1], levels[2]);
  return levels[0] == 200 && levels[1] == 100 && levels[2] == 50 ? 0 : 1;
}
