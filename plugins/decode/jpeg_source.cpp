#include "plugins/decode/jpeg_source.hpp"

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <flowrun/error.hpp>
#include <memory>
#include <mutex>
#include <string>

#include "plugins/decode/baseline/window.hpp"

// These two need <cstdio> first, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace flowrun::decode {
namespace {

// libjpeg reports an error by calling a function that must not return, and exceptions may not unwind its C frames.
struct Decompressor {
  jpeg_decompress_struct state{};
  jpeg_error_mgr errors{};
  std::jmp_buf way_out{};

  Decompressor() {
    state.err = jpeg_std_error(&errors);
    state.client_data = this;
    errors.error_exit = [](j_common_ptr common) {
      std::longjmp(static_cast<Decompressor*>(common->client_data)->way_out, 1);
    };
    errors.emit_message = [](j_common_ptr common, int level) {
      // The warnings after which pixels are missing or wrong. The rest are about harmless oddities.
      constexpr std::array damage{JWRN_HIT_MARKER, JWRN_JPEG_EOF, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC,
                                  JWRN_BOGUS_PROGRESSION};
      if (level < 0 && std::ranges::count(damage, common->err->msg_code) > 0) common->err->error_exit(common);
    };
  }
  ~Decompressor() { jpeg_destroy_decompress(&state); }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  std::string message() {
    std::array<char, JMSG_LENGTH_MAX> text{};
    errors.format_message(reinterpret_cast<j_common_ptr>(&state), text.data());
    return text.data();
  }

  bool met_unsupported_kind() const {
    constexpr std::array kinds{JERR_BAD_PRECISION,        JERR_SOF_UNSUPPORTED, JERR_CONVERSION_NOTIMPL,
                               JERR_FRACT_SAMPLE_NOTIMPL, JERR_NOT_COMPILED,    JERR_NOTIMPL};
    return std::ranges::count(kinds, errors.msg_code) > 0;
  }
};

// In place. Adobe's programs, which wrote nearly all CMYK files, store the inks inverted. Their marker is lost when
// metadata is stripped, so Pillow and OpenCV take every file to be inverted.
void inks_to_rgb(std::uint8_t* row, std::size_t width, bool inverted) {
  const auto paper = [inverted](std::uint8_t ink) { return inverted ? ink : 255 - ink; };
  for (std::size_t x = 0; x < width; ++x) {
    const int black = paper(row[4 * x + 3]);
    for (std::size_t channel = 0; channel < 3; ++channel) {
      row[3 * x + channel] = std::uint8_t((paper(row[4 * x + channel]) * black + 127) / 255);
    }
  }
}

// Chroma is interpolated between neighbours, so a margin makes the window's edge what a full decode would give.
constexpr int margin = 4;

// Enough for either decoder, and aligned for vectors. libjpeg starts a row at the edge of up to 4 blocks.
std::uint8_t* allocate_window(flowrun_decode_request& request) {
  constexpr std::size_t alignment = 64;
  const std::size_t stride = std::max(baseline_stride(request.window.width),
                                      4 * (std::size_t(request.window.width) + std::size_t{2 * margin + 32}));
  const std::size_t bytes = stride * std::size_t(request.window.height);
  std::size_t room = bytes + alignment;
  void* memory = request.allocate(request.scratch, room);
  if (memory == nullptr) throw Error("there is not enough memory to decode the image");
  return static_cast<std::uint8_t*>(std::align(alignment, bytes, memory, room));
}

// longjmp passes through here, so nothing may have a destructor.
void decode_window(jpeg_decompress_struct& state, Bytes file, Size size, bool plain_inks,
                   flowrun_decode_request& request, std::uint8_t* pixels) {
  jpeg_create_decompress(&state);
  jpeg_mem_src(&state, file.data(), file.size());
  jpeg_read_header(&state, TRUE);
  if (Size{int(state.image_width), int(state.image_height)} != size) {
    throw Unreadable("the JPEG gives two different sizes");
  }
  const bool inks = state.num_components == 4;
  state.out_color_space = inks ? JCS_CMYK : JCS_RGB;
  state.scale_num = 1;
  state.scale_denom = unsigned(request.shrink);
  jpeg_start_decompress(&state);

  const flowrun_rect& window = request.window;
  auto left = JDIMENSION(std::max(0, window.x - margin));
  JDIMENSION width = std::min(state.output_width, JDIMENSION(window.x + window.width + margin)) - left;
  jpeg_crop_scanline(&state, &left, &width);
  const std::size_t stride = std::size_t{width} * (inks ? 4 : 3);
  const auto height = std::size_t(window.height);

  if (window.y > 0) jpeg_skip_scanlines(&state, JDIMENSION(window.y));
  for (std::size_t y = 0; y < height;) {
    std::array<JSAMPROW, 16> rows{};
    const std::size_t count = std::min(rows.size(), height - y);
    for (std::size_t i = 0; i < count; ++i) rows[i] = pixels + (y + i) * stride;
    const JDIMENSION decoded = jpeg_read_scanlines(&state, rows.data(), JDIMENSION(count));
    if (decoded == 0) throw Unreadable("the JPEG has fewer rows than it says");
    y += decoded;
  }
  const bool inverted = state.saw_Adobe_marker != 0 || !plain_inks;
  for (std::size_t y = 0; inks && y < height; ++y) inks_to_rgb(pixels + y * stride, width, inverted);
  request.pixels = pixels + std::size_t{3} * (JDIMENSION(window.x) - left);
  request.stride = std::ptrdiff_t(stride);
}

// longjmp passes through here too. A file with several scans can be cut between two, which libjpeg takes for its end.
bool has_all_coefficients(jpeg_decompress_struct& state, Bytes file) {
  jpeg_create_decompress(&state);
  jpeg_mem_src(&state, file.data(), file.size());
  jpeg_read_header(&state, TRUE);
  if (state.arith_code != 0) return false;  // its data may end anywhere
  jpeg_read_coefficients(&state);
  for (int i = 0; i < state.num_components; ++i) {
    if (state.comp_info[i].quant_table == nullptr) return false;
    if (state.progressive_mode != 0 && std::ranges::count(state.coef_bits[i], 0) < DCTSIZE2) return false;
  }
  return true;
}

}  // namespace

void require_whole_jpeg(Bytes file) {
  Decompressor decompressor;
  // Data that is left over counts too: a download that broke off may have left zeros, which decode without a fault.
  decompressor.errors.emit_message = [](j_common_ptr common, int level) {
    if (level < 0 && common->err->msg_code != JWRN_JFIF_MAJOR) common->err->error_exit(common);
  };
  if (setjmp(decompressor.way_out) != 0) throw Unreadable("the JPEG is cut short");
  if (!has_all_coefficients(decompressor.state, file)) throw Unreadable("the JPEG is cut short");
}

void JpegSource::decode(flowrun_decode_request& request) const {
  std::uint8_t* const pixels = allocate_window(request);
  std::unique_lock<std::mutex> turn;
  if (entries_) turn = std::unique_lock(entries_->mutex, std::try_to_lock);
  const Decoding own =
      decode_baseline(file_, size_, request.shrink, request.window, pixels, turn ? &entries_->points : nullptr);
  turn = {};
  if (own == Decoding::done) {
    request.pixels = pixels;
    request.stride = std::ptrdiff_t(baseline_stride(request.window.width));
    return;
  }
  Decompressor decompressor;
  if (setjmp(decompressor.way_out) != 0) {
    throw Unreadable((decompressor.met_unsupported_kind() ? "flowrun does not decode this kind of JPEG; convert it: "
                                                          : "the JPEG is damaged: ") +
                     decompressor.message());
  }
  decode_window(decompressor.state, file_, size_, plain_inks_, request, pixels);
  // libjpeg has had its chance to say what is wrong. Its pixels would differ from those of a window above the damage.
  if (own == Decoding::damaged) throw Unreadable("the JPEG is damaged: its data has an invalid code");
}

}  // namespace flowrun::decode
