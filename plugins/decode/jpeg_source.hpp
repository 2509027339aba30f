// A pixel source that decodes a window of a JPEG: the common kind itself, the others with libjpeg-turbo. Rows above the
// window are at most entropy-decoded, columns beside it likewise, and rows below it not at all.
#pragma once

#include <flowrun/abi.h>

#include <memory>
#include <utility>

#include "plugins/decode/entry_store.hpp"
#include "plugins/decode/image_header.hpp"

namespace flowrun::decode {

class JpegSource {
 public:
  // `file` must outlive it. Only one of the common kind is offered to a device. With `plain_inks`, CMYK without
  // Adobe's marker is not inverted. `entries` may be null.
  JpegSource(Bytes file, Size size, bool is_common = false, bool plain_inks = false,
             std::shared_ptr<EntryStore::Entry> entries = nullptr)
      : file_(file), size_(size), is_common_(is_common), plain_inks_(plain_inks), entries_(std::move(entries)) {}

  Size size() const { return size_; }
  static int max_shrink() { return 8; }
  Bytes jpeg() const { return is_common_ ? file_ : Bytes(); }

  // Throws Unreadable where libjpeg would pad damaged data with grey.
  void decode(flowrun_decode_request& request) const;

 private:
  Bytes file_;
  Size size_;
  bool is_common_;
  bool plain_inks_;
  std::shared_ptr<EntryStore::Entry> entries_;
};

// For a file whose end marker had to be added. Throws Unreadable unless its data ends just where its image does.
void require_whole_jpeg(Bytes file);

}  // namespace flowrun::decode
