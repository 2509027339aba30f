// Brings one replica's slices onto its device, and makes their images there, while the device computes the step before.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/device/passes.hpp"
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
  // Memory of the device that is replaced when it proves too small. A pool would keep every size that it has outgrown.
  struct Room {
    Buffer memory;
    std::size_t capacity = 0;

    std::uint8_t* reserve(Port& port, std::size_t bytes);
  };

  Passes::DecodedWindows decode_on_device(std::span<StagedLayer* const> layers);
  void attach(StoredField& field, Buffer memory) const;

  std::shared_ptr<Port> port_;
  std::unique_ptr<StagingPool> staging_;
  std::shared_ptr<BufferPool> results_;  // pinned, for the fields that an evaluation adds to a slice
  std::shared_ptr<BufferPool> batches_;  // of the device, for the images that it makes
  Room decoded_;
  Room intermediates_;

  // Until the port has been waited for.
  std::shared_ptr<StagingBlock> block_;
  std::vector<Buffer> in_use_;
};

}  // namespace flowrun::runtime
