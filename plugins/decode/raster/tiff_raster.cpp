#include "plugins/decode/raster/tiff_raster.hpp"

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>

#include "formats/formatted.hpp"

namespace flowrun::decode {
namespace {

// An open TIFF in memory, which keeps libtiff's first complaint.
class TiffFile {
 public:
  explicit TiffFile(Bytes bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                                   TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), complain, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_.reset(TIFFClientOpenExt(
        "TIFF", "r", this, read, [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; }, seek,
        [](thandle_t) { return 0; }, [](thandle_t file) { return toff_t{of(file).bytes_.size()}; }, map,
        [](thandle_t, void*, toff_t) {}, options.get()));
    if (!tiff_) fail();
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  template <class T>
  T field(std::uint32_t tag, T fallback = 0) const {
    TIFFGetFieldDefaulted(get(), tag, &fallback);
    return fallback;
  }

  // False behind the last.
  bool next_directory() const {
    if (TIFFLastDirectory(get()) != 0) return false;
    if (TIFFReadDirectory(get()) == 0) fail();
    return true;
  }

  [[noreturn]] void fail() const {
    throw Unreadable(formatted("the TIFF is damaged, or cut short{}{}", complaint_[0] != 0 ? ": " : "",
                               std::string_view(complaint_.data())));
  }

 private:
  static TiffFile& of(thandle_t file) { return *static_cast<TiffFile*>(file); }

  static int complain(TIFF* /*tiff*/, void* file, const char* /*module*/, const char* format, va_list arguments) {
    auto& text = of(file).complaint_;
    if (text[0] == 0) std::vsnprintf(text.data(), text.size(), format, arguments);
    return 1;
  }

  static tmsize_t read(thandle_t file, void* target, tmsize_t count) {
    TiffFile& self = of(file);
    const Bytes rest = self.bytes_.subspan(std::min(self.at_, self.bytes_.size()));
    const std::size_t taken = std::min(rest.size(), std::size_t(count));
    std::copy_n(rest.begin(), taken, static_cast<std::uint8_t*>(target));
    self.at_ += taken;
    return tmsize_t(taken);
  }

  static toff_t seek(thandle_t file, toff_t offset, int origin) {
    TiffFile& self = of(file);
    return self.at_ = offset + (origin == SEEK_CUR ? self.at_ : origin == SEEK_END ? self.bytes_.size() : 0);
  }

  // libtiff never writes to a mapped file.
  static int map(thandle_t file, void** start, toff_t* size) {
    *start = const_cast<std::uint8_t*>(of(file).bytes_.data());
    *size = of(file).bytes_.size();
    return 1;
  }

  Bytes bytes_;
  std::size_t at_ = 0;
  std::array<char, 200> complaint_{};
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

struct TiffPage {
  std::size_t width;
  std::size_t height;
  std::size_t samples;
  std::size_t bits;
  std::uint16_t format;
  std::uint16_t colours;
  bool in_planes;

  explicit TiffPage(const TiffFile& file)
      : width(file.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH)),
        height(file.field<std::uint32_t>(TIFFTAG_IMAGELENGTH)),
        samples(file.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        bits(file.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        format(file.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT)),
        colours(file.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)),
        in_planes(file.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE) {
    if (width == 0 || height == 0 || samples == 0 || bits == 0) file.fail();
  }

  bool operator==(const TiffPage&) const = default;

  bool has_coded_colours() const { return colours > PHOTOMETRIC_RGB && bits <= 8; }
  bool is_packed() const { return bits < 16 && bits != 8; }

  DType dtype() const {
    const bool is_plain = colours != PHOTOMETRIC_YCBCR && colours != PHOTOMETRIC_LOGL && colours != PHOTOMETRIC_LOGLUV;
    const bool is_whole = bits == 8 || bits == 16 || bits == 32 || bits == 64;
    if (has_coded_colours()) return {};
    if (is_plain && format == SAMPLEFORMAT_UINT && is_packed()) return {FLOWRUN_UINT, std::uint8_t(bits < 8 ? 8 : 16)};
    if (is_plain && is_whole) {
      if (format == SAMPLEFORMAT_UINT) return {FLOWRUN_UINT, std::uint8_t(bits)};
      if (format == SAMPLEFORMAT_INT) return {FLOWRUN_INT, std::uint8_t(bits)};
      if (format == SAMPLEFORMAT_IEEEFP && bits > 8) return {FLOWRUN_FLOAT, std::uint8_t(bits)};
    }
    throw Unreadable(
        formatted("it is a TIFF of {} bits, with the sample format {} and the photometric interpretation {}, which "
                  "flowrun does not decode; save it with plain integers or floats",
                  bits, format, colours));
  }
};

// Samples of 1 to 15 bits follow each other without gaps, the highest bit first.
template <class T>
void unpack_samples(const std::byte* from, std::size_t bits, std::size_t count, std::byte* to) {
  std::uint32_t window = 0;
  std::size_t held = 0;
  for (std::size_t i = 0; i < count; ++i) {
    for (; held < bits; held += 8) window = window << 8U | std::to_integer<std::uint32_t>(*from++);
    held -= bits;
    const auto sample = T(window >> held & ((1U << bits) - 1));
    std::memcpy(to + i * sizeof(T), &sample, sizeof(T));
  }
}

// `target` is [height, width, samples], or [samples, height, width] for a page in planes. A strip is read as a tile of
// the page's width.
void read_samples(const TiffFile& file, const TiffPage& page, const RasterLimit& limit, std::byte* target) {
  const bool has_tiles = TIFFIsTiled(file.get()) != 0;
  const std::size_t across = has_tiles ? file.field<std::uint32_t>(TIFFTAG_TILEWIDTH) : page.width;
  const std::size_t down = has_tiles
                               ? file.field<std::uint32_t>(TIFFTAG_TILELENGTH)
                               : std::min<std::size_t>(file.field<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), page.height);
  if (across == 0 || down == 0) file.fail();
  const std::size_t together = page.in_planes ? 1 : page.samples;
  limit.check(across, down, together);
  const std::size_t stored_row = (across * together * page.bits + 7) / 8;
  const std::size_t pixel = together * page.dtype().bytes();
  const bool is_direct = !has_tiles && !page.is_packed();
  const auto tile = std::make_unique_for_overwrite<std::byte[]>(is_direct ? 0 : stored_row * down);
  const auto read_tile = has_tiles ? TIFFReadEncodedTile : TIFFReadEncodedStrip;

  std::uint32_t number = 0;
  for (std::size_t plane = 0; plane < page.samples / together; ++plane) {
    for (std::size_t top = 0; top < page.height; top += down) {
      for (std::size_t left = 0; left < page.width; left += across) {
        const std::size_t rows = std::min(down, page.height - top);
        const std::size_t columns = std::min(across, page.width - left);
        std::byte* corner = target + ((plane * page.height + top) * page.width + left) * pixel;
        const auto bytes = tmsize_t(stored_row * (has_tiles ? down : rows));
        if (read_tile(file.get(), number++, is_direct ? corner : tile.get(), bytes) != bytes) file.fail();
        for (std::size_t y = 0; !is_direct && y < rows; ++y) {
          const std::byte* from = tile.get() + y * stored_row;
          std::byte* to = corner + y * page.width * pixel;
          if (page.is_packed()) {
            const auto unpack = page.bits < 8 ? unpack_samples<std::uint8_t> : unpack_samples<std::uint16_t>;
            unpack(from, page.bits, columns * together, to);
          } else {
            std::memcpy(to, from, columns * pixel);
          }
        }
      }
    }
  }
}

void add_page(const TiffFile& file, const TiffPage& page, const RasterLimit& limit, StoredRaster& raster) {
  const auto compression = file.field<std::uint16_t>(TIFFTAG_COMPRESSION);
  if (TIFFIsCODECConfigured(compression) == 0) {
    throw Unreadable(formatted(
        "it is a TIFF with the compression {}, which flowrun does not decode; save it with Deflate", compression));
  }
  limit.check(page.width, page.height, raster.channels.size() + page.samples);
  const std::size_t pixels = page.width * page.height;
  raster.size = {int(page.width), int(page.height)};
  raster.dtype = page.dtype();
  if (page.has_coded_colours()) {
    const auto rgba = std::make_shared_for_overwrite<std::uint32_t[]>(pixels);
    // Asking for the file's own orientation leaves the pixels as they are stored.
    if (TIFFReadRGBAImageOriented(file.get(), std::uint32_t(page.width), std::uint32_t(page.height), rgba.get(),
                                  file.field<std::uint16_t>(TIFFTAG_ORIENTATION), /*stop on error*/ 1) == 0) {
      file.fail();
    }
    raster.column_stride = 4;
    raster.add_channels(rgba.get(), 3, 1);
    raster.owners.emplace_back(rgba, rgba.get());
  } else {
    if (file.field<std::uint32_t>(TIFFTAG_IMAGEDEPTH, 1) > 1) {
      throw Unreadable("it is a TIFF with a volume in one page; save each slice as a page");
    }
    const auto values = std::make_shared_for_overwrite<std::byte[]>(pixels * page.samples * raster.dtype.bytes());
    read_samples(file, page, limit, values.get());
    raster.column_stride = page.in_planes ? 1 : page.samples;
    raster.add_channels(values.get(), page.samples, page.in_planes ? pixels : 1);
    raster.owners.emplace_back(values, values.get());
  }
  raster.row_stride = raster.column_stride * page.width;
}

}  // namespace

StoredRaster read_tiff_raster(Bytes file, Pages pages, const RasterLimit& limit) {
  const TiffFile tiff(file);
  const auto skip_to_page = [&] {
    while ((tiff.field<std::uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0) {
      if (!tiff.next_directory()) return false;
    }
    return true;
  };
  // A level that has been cut out of a pyramid is still marked as reduced.
  if (!skip_to_page() && TIFFSetDirectory(tiff.get(), 0) == 0) tiff.fail();
  const TiffPage first(tiff);
  StoredRaster raster;
  add_page(tiff, first, limit, raster);
  while (pages != Pages::first && tiff.next_directory() && skip_to_page()) {
    if (pages == Pages::refuse) {
      throw Refusal(
          formatted("{} has several pages\n  set pages = \"channels\" and count them in `channels`, or pages = "
                    "\"first\" to leave the others out",
                    limit.file));
    }
    if (TiffPage(tiff) != first) throw Unreadable("its pages differ in their size or type, so they are no channels");
    add_page(tiff, first, limit, raster);
  }
  return raster;
}

}  // namespace flowrun::decode
