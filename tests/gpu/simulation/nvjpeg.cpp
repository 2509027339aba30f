// nvJPEG by way of libjpeg. The first device has JPEG engines, which take no grey image, and the others have none.
// Only the engines decode regions, whose inner edges come out wrong. They are stricter than the real ones: they refuse
// files in pageable memory, and a batch that nothing was preallocated for. There is no full parse to call.
#include <nvjpeg.h>

#include <algorithm>
#include <cstdlib>
#include <flowrun/error.hpp>
#include <span>
#include <vector>

#include "plugins/decode/baseline/layout.hpp"
#include "plugins/decode/jpeg_source.hpp"
#include "tests/gpu/simulation/stream.hpp"

// NOLINTBEGIN(readability-identifier-naming)
struct nvjpegHandle {
  int device;
  bool in_hardware;
};

struct nvjpegJpegState {
  int batch = 0;
  bool preallocated = false;
};

struct nvjpegDecodeParams {
  flowrun_rect region{0, 0, -1, -1};
};

struct nvjpegJpegStream {
  bool grey = false;
};

namespace {

using namespace flowrun;

template <class T>
nvjpegStatus_t destroy(T* handle) {
  delete handle;
  return NVJPEG_STATUS_SUCCESS;
}

std::vector<std::uint8_t> decoded(decode::Bytes file, Size size) {
  std::vector<std::uint8_t> scratch;
  const auto allocate = [](void* memory, std::size_t bytes) {
    static_cast<std::vector<std::uint8_t>*>(memory)->resize(bytes);
    return static_cast<std::vector<std::uint8_t>*>(memory)->data();
  };
  flowrun_decode_request request{sizeof request, 1, {0, 0, size.width, size.height}, &scratch, allocate, nullptr, 0};
  decode::JpegSource(file, size).decode(request);
  std::vector<std::uint8_t> pixels;
  for (int y = 0; y < size.height; ++y) {
    std::copy_n(request.pixels + y * request.stride, 3 * size.width, std::back_inserter(pixels));
  }
  return pixels;
}

void write_region(const std::vector<std::uint8_t>& pixels, Size size, const flowrun_rect& region,
                  const nvjpegImage_t& target) {
  const std::size_t length = std::size_t{3} * region.width;
  for (int y = 0; y < region.height; ++y) {
    unsigned char* row = target.channel[0] + y * target.pitch[0];
    std::copy_n(&pixels[3 * (std::size_t(region.y + y) * size.width + region.x)], length, row);
    const bool is_top = y == 0 && region.y > 0;
    const bool is_bottom = y == region.height - 1 && region.y + region.height < size.height;
    if (is_top || is_bottom) std::fill_n(row, length, 0);
    if (region.x > 0) std::fill_n(row, 3, 0);
    if (region.x + region.width < size.width) std::fill_n(row + length - 3, 3, 0);
  }
}

// `settings` is null for whole images.
nvjpegStatus_t decode_batch(const nvjpegHandle& handle, const nvjpegJpegState& state, const unsigned char* const* data,
                            const size_t* lengths, const nvjpegImage_t* targets, const nvjpegDecodeParams_t* settings,
                            cudaStream_t stream) {
  if (handle.device != simulation::current_device() || handle.device != stream->device) {
    return NVJPEG_STATUS_EXECUTION_FAILED;
  }
  if (handle.in_hardware && !state.preallocated) return NVJPEG_STATUS_NOT_INITIALIZED;
  for (int i = 0; i < state.batch; ++i) {
    const decode::Bytes file(data[i], lengths[i]);
    const Size size = decode::read_layout(file).value().size;
    const bool is_whole = settings == nullptr || settings[i]->region.width < 0;
    const flowrun_rect region = is_whole ? flowrun_rect{0, 0, size.width, size.height} : settings[i]->region;
    const nvjpegImage_t target = targets[i];
    if (region.x < 0 || region.y < 0 || region.x + region.width > size.width ||
        region.y + region.height > size.height || target.pitch[0] < std::size_t{3} * region.width ||
        !simulation::is_on_device(target.channel[0], target.pitch[0] * region.height, handle.device) ||
        (handle.in_hardware && !simulation::is_pinned(data[i], lengths[i]))) {
      return NVJPEG_STATUS_INVALID_PARAMETER;
    }
    if (i == 1 && std::getenv("SIMULATED_NVJPEG_SKIPS") != nullptr) continue;
    simulation::counts().decoded_pixels += std::int64_t{region.width} * region.height;
    try {
      const std::function<void()> work = [pixels = decoded(file, size), size, region, target] {
        write_region(pixels, size, region, target);
      };
      // An engine may start before the stream has got there, but the stream does wait for its end.
      handle.in_hardware&& i % 2 == 0 ? work() : stream->add(work);
    } catch (const Unreadable&) {
      return NVJPEG_STATUS_BAD_JPEG;
    }
  }
  return NVJPEG_STATUS_SUCCESS;
}

}  // namespace

nvjpegStatus_t nvjpegCreateEx(nvjpegBackend_t backend, nvjpegDevAllocator_t* device,
                              nvjpegPinnedAllocator_t* /*pinned*/, unsigned /*flags*/, nvjpegHandle_t* handle) {
  if (backend == NVJPEG_BACKEND_HARDWARE && simulation::current_device() > 0) return NVJPEG_STATUS_ARCH_MISMATCH;
  void* memory = nullptr;
  if (device->dev_malloc(&memory, 1) != 0 || device->dev_free(memory) != 0) return NVJPEG_STATUS_ALLOCATOR_FAILURE;
  *handle = new nvjpegHandle{simulation::current_device(), backend == NVJPEG_BACKEND_HARDWARE};
  return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegJpegStateCreate(nvjpegHandle_t /*handle*/, nvjpegJpegState_t* state) {
  *state = new nvjpegJpegState;
  return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegJpegStreamCreate(nvjpegHandle_t /*handle*/, nvjpegJpegStream_t* header) {
  *header = new nvjpegJpegStream;
  return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegDecodeParamsCreate(nvjpegHandle_t /*handle*/, nvjpegDecodeParams_t* settings) {
  *settings = new nvjpegDecodeParams;
  return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegDecodeParamsDestroy(nvjpegDecodeParams_t settings) { return destroy(settings); }
nvjpegStatus_t nvjpegDestroy(nvjpegHandle_t handle) { return destroy(handle); }
nvjpegStatus_t nvjpegJpegStateDestroy(nvjpegJpegState_t state) { return destroy(state); }
nvjpegStatus_t nvjpegJpegStreamDestroy(nvjpegJpegStream_t header) { return destroy(header); }

nvjpegStatus_t nvjpegGetImageInfo(nvjpegHandle_t /*handle*/, const unsigned char* data, size_t length, int* components,
                                  nvjpegChromaSubsampling_t* sampling, int* widths, int* heights) {
  const std::optional<decode::Layout> layout = decode::read_layout({data, length});
  if (!layout) return NVJPEG_STATUS_JPEG_NOT_SUPPORTED;
  *components = int(layout->components.size());
  *sampling = NVJPEG_CSS_420;
  *widths = layout->size.width;
  *heights = layout->size.height;
  return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegJpegStreamParseHeader(nvjpegHandle_t /*handle*/, const unsigned char* data, size_t length,
                                           nvjpegJpegStream_t header) {
  header->grey = decode::read_layout({data, length}).value().components.size() == 1;
  return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegDecodeParamsSetOutputFormat(nvjpegDecodeParams_t /*settings*/, nvjpegOutputFormat_t format) {
  return format == NVJPEG_OUTPUT_RGBI ? NVJPEG_STATUS_SUCCESS : NVJPEG_STATUS_INVALID_PARAMETER;
}

nvjpegStatus_t nvjpegDecodeParamsSetROI(nvjpegDecodeParams_t settings, int x, int y, int width, int height) {
  settings->region = {x, y, width, height};
  return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegDecodeBatchedPreAllocate(nvjpegHandle_t /*handle*/, nvjpegJpegState_t state, int batch, int width,
                                              int height, nvjpegChromaSubsampling_t /*sampling*/,
                                              nvjpegOutputFormat_t format) {
  state->preallocated = batch > 0 && width > 0 && height > 0 && format == NVJPEG_OUTPUT_RGBI;
  return state->preallocated ? NVJPEG_STATUS_SUCCESS : NVJPEG_STATUS_INVALID_PARAMETER;
}

nvjpegStatus_t nvjpegDecodeBatchedSupportedEx(nvjpegHandle_t /*handle*/, nvjpegJpegStream_t header,
                                              nvjpegDecodeParams_t /*settings*/, int* objection) {
  *objection = header->grey ? 2 : 0;
  return NVJPEG_STATUS_SUCCESS;
}

nvjpegStatus_t nvjpegDecodeBatchedInitialize(nvjpegHandle_t /*handle*/, nvjpegJpegState_t state, int batch,
                                             int /*threads*/, nvjpegOutputFormat_t format) {
  state->batch = batch;
  return format == NVJPEG_OUTPUT_RGBI ? NVJPEG_STATUS_SUCCESS : NVJPEG_STATUS_INVALID_PARAMETER;
}

nvjpegStatus_t nvjpegDecodeBatched(nvjpegHandle_t handle, nvjpegJpegState_t state, const unsigned char* const* data,
                                   const size_t* lengths, nvjpegImage_t* targets, cudaStream_t stream) {
  return decode_batch(*handle, *state, data, lengths, targets, nullptr, stream);
}

nvjpegStatus_t nvjpegDecodeBatchedEx(nvjpegHandle_t handle, nvjpegJpegState_t state, const unsigned char* const* data,
                                     const size_t* lengths, nvjpegImage_t* targets, nvjpegDecodeParams_t* settings,
                                     cudaStream_t stream) {
  if (!handle->in_hardware) return NVJPEG_STATUS_IMPLEMENTATION_NOT_SUPPORTED;
  return decode_batch(*handle, *state, data, lengths, targets, settings, stream);
}
// NOLINTEND(readability-identifier-naming)
