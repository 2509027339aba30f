#include "plugins/tasks/instances/pasted_mask.hpp"

#include <algorithm>
#include <cmath>
#include <opencv2/imgproc.hpp>

#include "plugins/tasks/detection/scores.hpp"

namespace flowrun::tasks {
namespace {

// The first pixel and the count of those that torchvision gives the cells and their border. It computes in float32.
std::pair<int, int> span_with_border(float first, float last, int cells) {
  const float half = (last - first) * 0.5F * float(double(cells + 2) / cells);
  const float middle = (last + first) * 0.5F;
  return {int(middle - half), std::max(1, int(middle + half) - int(middle - half) + 1)};
}

// False for NaN too.
bool lies_near(const Box& box, Size picture) {
  const auto width = float(picture.width);
  const auto height = float(picture.height);
  return box.x0 > -width && box.y0 > -height && box.x1 < 2 * width && box.y1 < 2 * height;
}

// Groups of five bits, the lowest first, up to the one that holds the sign.
void append_count(std::int64_t count, std::string& text) {
  for (bool is_last = false; !is_last;) {
    is_last = count >= -16 && count < 16;
    text += char('0' + (count & 31) + (is_last ? 0 : 32));
    count >>= 5;
  }
}

}  // namespace

PastedMask PastedMask::of(const Tensor& cells, const Box& box, const Affine& map, Size picture) {
  if (!std::isnormal(box.area())) return {picture, {}, {}};
  const cv::Mat inner(int(cells.shape[0]), int(cells.shape[1]), CV_32F, cells.data);
  cv::Mat bordered;
  cv::copyMakeBorder(inner, bordered, 1, 1, 1, 1, cv::BORDER_CONSTANT | cv::BORDER_ISOLATED);
  const cv::Rect whole(0, 0, picture.width, picture.height);
  cv::Mat enlarged;
  const bool is_upright = map.xx > 0 && map.yy > 0 && std::abs(map.xy) + std::abs(map.yx) < 1e-9;
  if (const Box moved = moved_back(box, map); is_upright && lies_near(moved, picture)) {
    const auto [left, width] = span_with_border(moved.x0, moved.x1, inner.cols);
    const auto [top, height] = span_with_border(moved.y0, moved.y1, inner.rows);
    const cv::Rect frame(left, top, width, height);
    const cv::Rect place = frame & whole;
    if (place.empty()) return {picture, {}, {}};
    cv::resize(bordered, enlarged, frame.size());
    return {picture, place, enlarged(place - frame.tl()) > 0.5};
  }
  // OpenCV's coordinates are those of the pixels' centres.
  const Affine to_pixels = Affine::shift(-0.5, -0.5)
                               .then(Affine::scale(double(box.width()) / inner.cols, double(box.height()) / inner.rows))
                               .then(Affine::shift(box.x0, box.y0))
                               .then(map)
                               .then(Affine::shift(-0.5, -0.5));
  const cv::Matx23d matrix(to_pixels.xx, to_pixels.xy, to_pixels.dx, to_pixels.yx, to_pixels.yy, to_pixels.dy);
  cv::warpAffine(bordered, enlarged, matrix, whole.size());
  return {picture, whole, enlarged > 0.5};
}

std::int64_t PastedMask::shared_with(std::span<const OriginalMasks::Run> runs) const {
  const std::int64_t width = picture.width;
  std::int64_t shared = 0;
  std::int64_t end = 0;
  for (const OriginalMasks::Run& run : runs) {
    const std::int64_t begin = end;
    end += run.length;
    if (run.value == 0) continue;
    for (auto y = std::max<std::int64_t>(begin / width, place.y); y < place.br().y && y * width < end; ++y) {
      const std::int64_t start = y * width + place.x;
      const std::uint8_t* row = pixels.ptr(int(y) - place.y);
      shared += std::count_if(row + std::clamp<std::int64_t>(begin - start, 0, place.width),
                              row + std::clamp<std::int64_t>(end - start, 0, place.width),
                              [](std::uint8_t pixel) { return pixel != 0; });
    }
  }
  return shared;
}

std::string PastedMask::coco_counts() const {
  // Down each column in turn, and from a run of zeros, which may be empty.
  std::vector<std::int64_t> lengths{0};
  const auto extend = [&](bool is_set, std::int64_t length) {
    if (length == 0) return;
    if (is_set != (lengths.size() % 2 == 0)) lengths.push_back(0);
    lengths.back() += length;
  };
  extend(false, std::int64_t(place.x) * picture.height);
  for (int x = 0; x < place.width; ++x) {
    extend(false, place.y);
    for (int y = 0; y < place.height; ++y) extend(pixels.at<std::uint8_t>(y, x) != 0, 1);
    extend(false, picture.height - place.br().y);
  }
  extend(false, std::int64_t(picture.width - place.br().x) * picture.height);

  std::string text;
  for (std::size_t i = 0; i < lengths.size(); ++i) append_count(lengths[i] - (i > 2 ? lengths[i - 2] : 0), text);
  return text;
}

}  // namespace flowrun::tasks
