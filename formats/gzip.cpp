#include "formats/gzip.hpp"

#include <libdeflate.h>

#include <cstdint>
#include <flowrun/error.hpp>
#include <memory>

#include "formats/bytes.hpp"

namespace flowrun {

std::string to_gzip(std::string_view bytes) {
  constexpr int level = 3;
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
      libdeflate_alloc_compressor(level), libdeflate_free_compressor);
  if (!compressor) throw std::bad_alloc();
  std::string file(libdeflate_gzip_compress_bound(compressor.get(), bytes.size()), '\0');
  file.resize(libdeflate_gzip_compress(compressor.get(), bytes.data(), bytes.size(), file.data(), file.size()));
  return file;
}

std::string from_gzip(std::string_view file) {
  constexpr std::size_t best_ratio = 1032;  // that the format allows
  const std::size_t size = file.size() >= 4 ? load<std::uint32_t>(file, file.size() - 4) : 0;
  if (size > best_ratio * file.size()) throw Error("its gzip data claims more bytes than it can hold");
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> decompressor(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!decompressor) throw std::bad_alloc();
  std::string bytes(size, '\0');
  if (libdeflate_gzip_decompress(decompressor.get(), file.data(), file.size(), bytes.data(), size, nullptr) !=
      LIBDEFLATE_SUCCESS) {
    throw Error("its gzip data is damaged");
  }
  return bytes;
}

}  // namespace flowrun
