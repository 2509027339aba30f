#include "plugins/read/pack/unpacking.hpp"

#include <fcntl.h>
#include <zstd.h>

#include <flowrun/contracts/run.hpp>
#include <memory>

#include "formats/checksum.hpp"
#include "formats/formatted.hpp"
#include "formats/made_once.hpp"
#include "formats/text.hpp"
#include "plugins/text/text_stream.hpp"

namespace flowrun::read {
namespace {

// TextStream undoes gzip, and passes all else on.
void unpack_into(const File& copy, const std::filesystem::path& shard) {
  text::TextStream stream(shard);
  std::string input(1U << 20U, '\0');
  std::string output(ZSTD_DStreamOutSize(), '\0');
  const bool is_zstd = lower(shard.extension().string()) == ".zst";
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  const auto refusal = [&](const char* reason) {
    return Refusal(
        formatted("cannot read {}: {}\n  it is damaged or cut short; fetch it again", shard.string(), reason));
  };
  std::size_t wanted = 0;  // of the frame
  while (const std::size_t count = stream.read(input)) {
    if (!is_zstd) copy.write({input.data(), count});
    // It keeps the last byte of a frame back until all of that has been given out.
    for (ZSTD_inBuffer in{input.data(), count, 0}; is_zstd && in.pos < in.size;) {
      ZSTD_outBuffer out{output.data(), output.size(), 0};
      wanted = ZSTD_decompressStream(context.get(), &out, &in);
      if (ZSTD_isError(wanted) != 0) throw refusal(ZSTD_getErrorName(wanted));
      copy.write({output.data(), out.pos});
    }
  }
  if (wanted > 0) throw refusal("unexpected end of file");
  copy.sync();
}

}  // namespace

bool can_unpack(const std::filesystem::path& shard) {
  const std::string extension = lower(shard.extension().string());
  return extension == ".gz" || extension == ".tgz" || extension == ".zst";
}

std::filesystem::path unpacked(const std::filesystem::path& shard, const Value& run) {
  const std::optional<std::string> cache = get_key(run, &contract::Run::cache);
  if (!cache) throw Refusal(formatted("{} needs a folder to be unpacked into\n  set FLOWRUN_CACHE", shard.string()));
  const std::filesystem::path home =
      std::filesystem::path(*cache) / "unpacked" / formatted("{:016x}", checksum(shard.native()));
  const auto make = [&](const std::filesystem::path& folder) {
    unpack_into(File(folder / "shard", O_WRONLY | O_CREAT), shard);
  };
  return made_once(home, formatted("{:016x}", storage::status(shard).version), "", make) / "shard";
}

}  // namespace flowrun::read
