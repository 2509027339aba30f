#include "plugins/text/text_stream.hpp"

#include <unistd.h>

#include "formats/formatted.hpp"
#include "plugins/text/lines.hpp"

namespace flowrun::text {

TextStream::TextStream(std::filesystem::path file) : path_(std::move(file)) {
  if (path_ != standard_input && storage::status(path_).kind != storage::Status::Kind::special) {
    file_.emplace(path_);
  } else if (std::FILE* pipe =
                 path_ == standard_input ? ::fdopen(::dup(STDIN_FILENO), "rb") : std::fopen(path_.c_str(), "rbe")) {
    pipe_.reset(pipe, std::fclose);
  } else {
    throw Refusal(formatted("cannot open {}: {}", path_.string(), std::generic_category().message(errno)));
  }
  if (!fetch() || !block_.starts_with("\x1F\x8B")) return;
  gzip_.reset(new z_stream());
  if (::inflateInit2(gzip_.get(), 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
}

// False if no byte is left.
bool TextStream::fetch() {
  if (used_ < block_.size()) return true;
  const std::uint64_t block_size = storage::is_remote(path_) ? 8U << 20U : 1U << 18U;
  used_ = 0;
  block_.resize(file_ ? std::min(block_size, file_->size() - offset_) : block_size);
  if (file_) {
    file_->read(std::as_writable_bytes(std::span(block_)), offset_);
    offset_ += block_.size();
  } else {
    block_.resize(std::fread(block_.data(), 1, block_.size(), pipe_.get()));
    if (std::ferror(pipe_.get()) != 0) {
      throw StorageError(formatted("cannot read {}: {}", path_.string(), std::generic_category().message(errno)));
    }
  }
  return !block_.empty();
}

std::size_t TextStream::read(std::span<char> target) {
  if (gzip_) return unpack(target);
  std::size_t filled = 0;
  while (filled < target.size() && fetch()) {
    const std::size_t count = block_.copy(target.data() + filled, target.size() - filled, used_);
    used_ += count;
    filled += count;
  }
  return filled;
}

std::size_t TextStream::unpack(std::span<char> target) {
  z_stream& stream = *gzip_;
  stream.next_out = reinterpret_cast<Bytef*>(target.data());
  stream.avail_out = uInt(target.size());
  while (stream.avail_out > 0) {
    const bool has_input = fetch();
    if (is_between_members_ && !has_input) break;
    if (is_between_members_ && block_[used_] == '\0') {
      ++used_;  // a tape's padding
      continue;
    }
    if (is_between_members_ && block_[used_] != '\x1F') {
      throw Refusal(formatted("{} goes on with something else after its gzip data\n  unpack its parts, and join those",
                              path_.string()));
    }
    stream.next_in = reinterpret_cast<Bytef*>(block_.data() + used_);
    stream.avail_in = uInt(block_.size() - used_);
    const int code = ::inflate(&stream, Z_NO_FLUSH);
    used_ = block_.size() - stream.avail_in;
    is_between_members_ = code == Z_STREAM_END;
    if (is_between_members_) ::inflateReset(&stream);
    if (code != Z_OK && code != Z_STREAM_END) {
      throw Refusal(formatted("cannot read {}: {}\n  it is damaged or cut short; fetch it again", path_.string(),
                              stream.msg != nullptr ? stream.msg : "unexpected end of file"));
    }
  }
  return target.size() - stream.avail_out;
}

}  // namespace flowrun::text
