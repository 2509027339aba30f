// Brings one replica's slices onto its device, and makes their images there, while the device computes the step before.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/device/port.hpp"
#include "runtime/device/staging.hpp"
#include "runtime/sample/record.hpp"

namespace flowrun::runtime {

class DeviceUploader {
 public:
  DeviceUploader(const Devices& devices, const Device& device);

  // For one slice to be made in. From any thread.
  std::shared_ptr<BufferPool> pinned() const { return staging_->take(); }

  // In one copy. Returns once every field is complete on the device. Images leave main memory. One call at a time.
  void upload(Record& slice);

 private:
  // A staged image, and its window on the device if that has decoded it.
  struct Image {
    StagedImage* staged = nullptr;
    const std::uint8_t* pixels = nullptr;
    int stride = 0;
  };

  void decode_on_device(std::span<Image> images);
  std::uint8_t* room_for_decoding(std::size_t bytes);
  flowrun_image_job place(const Image& image);
  void attach(StoredField& field, Buffer memory) const;

  std::shared_ptr<Port> port_;
  std::unique_ptr<StagingPool> staging_;
  std::shared_ptr<BufferPool> results_;  // pinned, for the fields that an evaluation adds to a slice
  std::shared_ptr<BufferPool> batches_;  // of the device, for the images that it makes
  Buffer decoded_;                       // of the device
  std::size_t decoded_capacity_ = 0;

  // Until the port has been waited for.
  std::shared_ptr<StagingBlock> block_;
  std::vector<Buffer> in_use_;
};

}  // namespace flowrun::runtime
