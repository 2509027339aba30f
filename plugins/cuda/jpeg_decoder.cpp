#include "plugins/cuda/jpeg_decoder.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <utility>
#include <vector>

#include "formats/formatted.hpp"
#include "plugins/cuda/handles.hpp"
#include "plugins/cuda/memory.hpp"

namespace flowrun::cuda {
namespace {

void check(nvjpegStatus_t status, const char* call) {
  if (status == NVJPEG_STATUS_SUCCESS) return;
  throw Error(formatted("{} fails with status {}{}\n  with run.images = \"windows\", the CPU decodes", call,
                        int(status), status == NVJPEG_STATUS_ALLOCATOR_FAILURE ? ", out of memory" : ""));
}

flowrun_rect whole_image(const flowrun_jpeg& file) { return {0, 0, file.width, file.height}; }

// Chroma is interpolated, so the pixels at the edge of a region lack a neighbour that they have in the whole image.
// A margin keeps them out of the window. The result lies on the grid of JPEG's largest units.
flowrun_rect with_margin(const flowrun_jpeg& file, const flowrun_rect& window) {
  constexpr int margin = 2;
  constexpr int unit = 16;
  const auto down = [](int edge) { return std::max(0, edge - margin) / unit * unit; };
  const auto up = [](int edge) { return (edge + margin + unit - 1) / unit * unit; };
  const int x = down(window.x);
  const int y = down(window.y);
  return {x, y, std::min(file.width, up(window.x + window.width)) - x,
          std::min(file.height, up(window.y + window.height)) - y};
}

void warn_once(bool& warned, const std::string& problem) {
  if (std::exchange(warned, true)) return;
  std::fprintf(stderr, "warning: %s, so one CPU thread decodes it; run.images = \"windows\" is faster then\n",
               problem.c_str());
}

nvjpegStatus_t create(nvjpegBackend_t backend, nvjpegHandle_t* handle) {
  static nvjpegDevAllocator_t device{
      [](void** memory, std::size_t bytes) { return int(allocate_memory(false, memory, bytes)); },
      [](void* memory) { return int(release_memory(false, memory)); }};
  static nvjpegPinnedAllocator_t pinned{
      [](void** memory, std::size_t bytes, unsigned flags) { return int(allocate_memory(true, memory, bytes, flags)); },
      [](void* memory) { return int(release_memory(true, memory)); }};
  // Chroma is interpolated, as on the CPU.
  return nvjpegCreateEx(backend, &device, &pinned, NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION, handle);
}

}  // namespace

JpegDecoder::JpegDecoder() {
  nvjpegHandle_t handle = nullptr;
  in_hardware_ = create(NVJPEG_BACKEND_HARDWARE, &handle) == NVJPEG_STATUS_SUCCESS;
  if (!in_hardware_) check(create(NVJPEG_BACKEND_GPU_HYBRID, &handle), "nvjpegCreateEx");
  handle_.reset(handle);
  nvjpegJpegState_t state = nullptr;
  check(nvjpegJpegStateCreate(handle, &state), "nvjpegJpegStateCreate");
  state_.reset(state);
  nvjpegJpegStream_t header = nullptr;
  check(nvjpegJpegStreamCreate(handle, &header), "nvjpegJpegStreamCreate");
  header_.reset(header);
}

void JpegDecoder::widen(std::span<const flowrun_jpeg> files, std::span<flowrun_rect> regions) const {
  for (std::size_t i = 0; i < files.size(); ++i) {
    regions[i] = in_hardware_ ? with_margin(files[i], regions[i]) : whole_image(files[i]);
  }
}

nvjpegDecodeParams_t JpegDecoder::settings_at(std::size_t index) {
  while (settings_.size() <= index) {
    nvjpegDecodeParams_t settings = nullptr;
    check(nvjpegDecodeParamsCreate(handle_.get(), &settings), "nvjpegDecodeParamsCreate");
    settings_.emplace_back(settings);
    check(nvjpegDecodeParamsSetOutputFormat(settings, NVJPEG_OUTPUT_RGBI), "nvjpegDecodeParamsSetOutputFormat");
  }
  return settings_[index].get();
}

// It reads only the header, and leaves the region in `settings`. For a whole image, nvJPEG writes as many pixels as it
// finds in the header, so they must be as many as there is room for.
bool JpegDecoder::can_take(const flowrun_jpeg& file, const flowrun_rect& region, nvjpegDecodeParams_t settings) const {
  int components = 0;
  nvjpegChromaSubsampling_t sampling{};
  std::array<int, NVJPEG_MAX_COMPONENT> widths{};
  std::array<int, NVJPEG_MAX_COMPONENT> heights{};
  if (nvjpegGetImageInfo(handle_.get(), file.data, file.length, &components, &sampling, widths.data(),
                         heights.data()) != NVJPEG_STATUS_SUCCESS ||
      sampling == NVJPEG_CSS_UNKNOWN || widths[0] != file.width || heights[0] != file.height) {
    return false;
  }
  const bool is_whole = region.width == file.width && region.height == file.height;
  if (!in_hardware_) return is_whole;
  const flowrun_rect asked = is_whole ? flowrun_rect{0, 0, -1, -1} : region;
  int objection = -1;  // 0 if it is supported
  return nvjpegDecodeParamsSetROI(settings, asked.x, asked.y, asked.width, asked.height) == NVJPEG_STATUS_SUCCESS &&
         nvjpegJpegStreamParseHeader(handle_.get(), file.data, file.length, header_.get()) == NVJPEG_STATUS_SUCCESS &&
         nvjpegDecodeBatchedSupportedEx(handle_.get(), header_.get(), settings, &objection) == NVJPEG_STATUS_SUCCESS &&
         objection == 0;
}

// Without it, the engines' buffers are freed and allocated again as the photos' sizes vary. The sizes are only a hint.
// The largest would take gigabytes for one large photo, so these are the means, for twice the bytes that most need.
void JpegDecoder::preallocate(std::span<const flowrun_jpeg> files) {
  if (std::exchange(has_preallocated_, true)) return;
  std::int64_t widths = 0;
  std::int64_t heights = 0;
  for (const flowrun_jpeg& file : files) {
    widths += file.width;
    heights += file.height;
  }
  const std::int64_t count = std::ssize(files);
  const nvjpegStatus_t status =
      nvjpegDecodeBatchedPreAllocate(handle_.get(), state_.get(), int(count), int(widths / count), int(heights / count),
                                     NVJPEG_CSS_444, NVJPEG_OUTPUT_RGBI);
  if (status == NVJPEG_STATUS_ALLOCATOR_FAILURE) check(status, "nvjpegDecodeBatchedPreAllocate");
}

// The engines get the files as they are, and each copy from pageable memory would hold up this thread.
void JpegDecoder::pin(Batch& batch) {
  std::uint8_t* next = pinned_files_.reserve(std::reduce(batch.lengths.begin(), batch.lengths.end()));
  for (std::size_t i = 0; i < batch.data.size(); ++i) {
    std::copy_n(batch.data[i], batch.lengths[i], next);
    batch.data[i] = next;
    next += batch.lengths[i];
  }
}

nvjpegStatus_t JpegDecoder::start(Batch& batch, cudaStream_t stream) const {
  // This also resets the state after a batch that has failed.
  check(nvjpegDecodeBatchedInitialize(handle_.get(), state_.get(), int(batch.data.size()), 1, NVJPEG_OUTPUT_RGBI),
        "nvjpegDecodeBatchedInitialize");
  if (!in_hardware_) {
    return nvjpegDecodeBatched(handle_.get(), state_.get(), batch.data.data(), batch.lengths.data(),
                               batch.targets.data(), stream);
  }
  wait_for(stream);  // the engines do not keep to the stream's order
  return nvjpegDecodeBatchedEx(handle_.get(), state_.get(), batch.data.data(), batch.lengths.data(),
                               batch.targets.data(), batch.settings.data(), stream);
}

void JpegDecoder::decode(std::span<flowrun_jpeg> files, cudaStream_t stream) {
  std::vector<flowrun_rect> regions(files.size());
  std::ranges::transform(files, regions.begin(), whole_image);
  decode(files, regions, stream);
}

void JpegDecoder::decode(std::span<flowrun_jpeg> files, std::span<const flowrun_rect> regions, cudaStream_t stream) {
  Batch batch;
  for (std::size_t i = 0; i < files.size(); ++i) {
    flowrun_jpeg& file = files[i];
    nvjpegDecodeParams_t settings = in_hardware_ ? settings_at(batch.data.size()) : nullptr;
    file.taken = can_take(file, regions[i], settings) ? 1 : 0;
    if (file.taken == 0) continue;
    batch.data.push_back(file.data);
    batch.lengths.push_back(file.length);
    batch.targets.push_back({{file.pixels}, {std::size_t(file.stride)}});
    batch.settings.push_back(settings);
  }
  if (batch.data.empty()) return;
  SkipDetector::fill(files, regions, stream);
  if (in_hardware_) {
    preallocate(files);
    pin(batch);
  } else if (batch.data.size() <= 50) {
    warn_once(warned_, "this GPU has no JPEG engine, and nvJPEG leaves a batch of up to 50 files to the CPU");
  }
  const nvjpegStatus_t status = start(batch, stream);
  if (status == NVJPEG_STATUS_SUCCESS) return skips_.find(files, regions, stream);
  wait_for(stream);
  if (status == NVJPEG_STATUS_ALLOCATOR_FAILURE) check(status, "nvjpegDecodeBatched");
  // The device is sound, so one of the files is at fault, whatever the status. It does not say which.
  warn_once(warned_, formatted("nvJPEG fails on a batch with status {}", int(status)));
  for (flowrun_jpeg& file : files) file.taken = 0;
}

}  // namespace flowrun::cuda
