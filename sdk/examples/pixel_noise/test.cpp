#include <algorithm>
#include <cstdio>
#include <flowrun/testing.hpp>

int main() {
  const flowrun::testing::Harness stage("pixel_noise", "probability = 1\nlevels = 10");
  auto sample = flowrun::testing::image_sample({32, 32}, [](int /*x*/, int /*y*/, int /*channel*/) { return 250; });
  stage.apply(sample);

  const auto [least, most] = std::ranges::minmax(sample.read("image").values<const std::uint8_t>());
  std::printf("the levels run from %d to %d\n", least, most);
  return least == 240 && most == 255 ? 0 : 1;
}
