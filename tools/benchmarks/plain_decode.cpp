// The yardstick: a full libjpeg-turbo decode of every JPEG in a folder, from memory into a reused buffer, on one
// thread. Usage: plain_decode FOLDER SECONDS
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include "formats/files.hpp"
#include "plugins/read/folder.hpp"

// It needs <cstdio> first.
#include <jpeglib.h>

namespace {

void decode(jpeg_decompress_struct& state, const std::string& file, std::vector<JSAMPLE>& pixels,
            std::vector<JSAMPROW>& rows) {
  jpeg_mem_src(&state, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_read_header(&state, TRUE);
  state.out_color_space = JCS_RGB;
  jpeg_start_decompress(&state);
  const std::size_t stride = std::size_t{3} * state.output_width;
  if (pixels.size() < stride * state.output_height) pixels.resize(stride * state.output_height);
  rows.resize(state.output_height);
  for (std::size_t y = 0; y < rows.size(); ++y) rows[y] = pixels.data() + y * stride;
  while (state.output_scanline < state.output_height) {
    jpeg_read_scanlines(&state, rows.data() + state.output_scanline, state.output_height - state.output_scanline);
  }
  jpeg_finish_decompress(&state);
}

}  // namespace

int main(int count, char** arguments) {
  std::vector<std::string> files;
  if (count == 3) {
    for (const auto& [stem, paths] : flowrun::read::list_files(arguments[1], {".jpg", ".jpeg"})) {
      files.push_back(flowrun::read_file(paths[0]));
    }
  }
  if (files.empty()) {
    std::fputs("usage: plain_decode FOLDER_OF_JPEGS SECONDS\n", stderr);
    return 2;
  }
  jpeg_decompress_struct state{};
  jpeg_error_mgr errors{};
  state.err = jpeg_std_error(&errors);
  jpeg_create_decompress(&state);
  std::vector<JSAMPLE> pixels;
  std::vector<JSAMPROW> rows;

  const auto start = std::chrono::steady_clock::now();
  double seconds = 0;
  std::size_t decoded = 0;
  for (; seconds < std::stod(arguments[2]); decoded += files.size()) {
    for (const std::string& file : files) decode(state, file, pixels, rows);
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  jpeg_destroy_decompress(&state);
  std::printf("{\"samples_per_second\": %f}\n", double(decoded) / seconds);
}
