// Built-in augmenters outside any graph, for images that the caller brings one by one, rendered into its memory.
#pragma once

#include <atomic>
#include <cstdint>
#include <flowrun/random.hpp>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/plugin/stage.hpp"
#include "runtime/sample/record.hpp"

namespace flowrun::runtime {

// The plugins and the decoder that all chains of a process share. Any thread may use it.
class BuiltinStages {
 public:
  std::unique_ptr<Stage> create(const std::string& name, const Value& parameters);

  // Loaded when it is first needed, since it brings OpenCV along.
  Stage& decoder();

 private:
  std::mutex mutex_;
  std::map<std::string, Plugin> plugins_;
  Catalog catalog_;
  Findings findings_;
  std::once_flag has_decoder_;
  std::unique_ptr<Stage> decoder_;
  std::atomic<std::int64_t> spare_memory_ = std::int64_t{64} << 20U;  // for the entry points of 33,000 files
};

struct ImageSource {
  std::span<const std::uint8_t> bytes;
  std::optional<Size> size;  // if the bytes are dense RGB, and not a file
};

struct ImageTarget {
  void* memory = nullptr;  // null to learn only the size
  Size size;
  BatchFormat format;
};

class ImageChain {
 public:
  // Each step is a table of `stage`, `variants` and `least_size`. Each image takes one of the variants at random, which
  // are tables of the stage's parameters. `least_size` is [width, height].
  ImageChain(BuiltinStages& builtins, const Value& steps, const Normalization& normalization);

  // Returns the result's size. Gives nothing if the image is smaller than a step's least size, or if the file is
  // damaged or is no JPEG in colour. A file's EXIF orientation is ignored. Any thread may call it.
  std::optional<Size> render(const ImageSource& source, Random random, const ImageTarget& target) const;

 private:
  struct Step {
    std::vector<std::unique_ptr<Stage>> variants;
    Size least_size;
  };

  std::optional<Size> render(Record& sample, Random random, const ImageTarget& target) const;

  BuiltinStages& builtins_;
  std::vector<Step> steps_;
  Normalization normalization_;
};

}  // namespace flowrun::runtime
