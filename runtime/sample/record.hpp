// What stands behind a flowrun_sample: a sample, a batch, a report or a snapshot.
#pragma once

#include <flowrun/abi.h>

#include <flowrun/meaning.hpp>
#include <flowrun/tensor.hpp>
#include <flowrun/value.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/counters.hpp"
#include "runtime/image/plane_plan.hpp"
#include "runtime/image/render.hpp"
#include "runtime/sample/buffer.hpp"
#include "runtime/sample/sources.hpp"
#include "runtime/sample/staged_image.hpp"

struct flowrun_sample {};

namespace flowrun::runtime {

// A field's data in the memory of a device.
struct DeviceCopy {
  Buffer memory;
  std::int32_t device_type = 0;
  std::int32_t device_id = 0;
  std::function<void(std::span<std::byte>)> fetch;  // into main memory
};

struct StoredField {
  std::string name;
  Meaning meaning = Meaning::data;
  DType dtype;
  Shape shape;
  Buffer buffer;  // unless it is deferred

  std::optional<ImagePlan> plan;        // while an image is deferred
  std::optional<PlanePlan> plane_plan;  // likewise for a mask, a class map or a raster
  std::optional<PlanePlan> unwarped;    // of a mask or a class map, while warps are all that has changed it
  Normalization normalization;
  Affine to_original;  // undoes the warps since the image was decoded
  Size original_size;  // before the first of them, once there has been one

  // In a batch. While its images are staged, or on the device alone, it has no `buffer`.
  bool has_slots = false;  // made by add_images, and not yet finished
  bool channels_last = false;
  std::vector<std::optional<StagedImage>> staged;
  std::shared_ptr<const DeviceCopy> on_device;

  Tensor tensor() const { return {buffer.get(), dtype, shape}; }

  // False for the images of a batch, which are finished.
  bool is_picture() const { return meaning == Meaning::image && shape.rank() == 3; }

  // The rest is for the fields of a sample, whose mask is [H, W] or a stack [N, H, W].
  bool is_mask_stack() const { return meaning == Meaning::mask && shape.rank() == 3; }
  bool is_class_map() const { return meaning == Meaning::class_map && shape.rank() == 2; }
  bool is_raster() const { return meaning == Meaning::raster && shape.rank() == 3; }
  bool has_pixels() const {
    return is_picture() || is_raster() || is_class_map() || (meaning == Meaning::mask && shape.rank() <= 3);
  }
  std::size_t height_axis() const { return is_mask_stack() || is_raster() ? 1 : 0; }
  Size size() const { return {int(shape[height_axis() + 1]), int(shape[height_axis()])}; }

  // Both start a plan from the present pixels, unless there is one.
  ImagePlan& defer();
  PlanePlan& defer_planes();

  // Brings its finished data into `buffer`.
  void render();
};

// Copies share their data until one of them writes.
class Record : public flowrun_sample {
 public:
  std::string key;
  std::string file;
  Value attributes = Value::table();
  std::size_t reader = 0;  // of its data path
  std::int64_t index = 0;  // in that reader

  // Of a batch.
  std::shared_ptr<BufferPool> pool;
  ImageRoute route = ImageRoute::floats;

  // Of a snapshot: whether some of its data is the trainer's own.
  bool borrows = false;

  // Of the node that holds the sample now.
  Color default_fill;
  std::span<const float> raster_fill;  // for each channel, or empty for 0
  NodeLoad* load = nullptr;
  std::uint64_t batch_key = 0;

  static Record& from(flowrun_sample* handle) { return *static_cast<Record*>(handle); }
  static const Record& from(const flowrun_sample* handle) { return *static_cast<const Record*>(handle); }

  // What messages call it by: its file, or else its key.
  SampleName sample_name() const { return {reader, index, file.empty() ? key : file}; }

  std::span<StoredField> fields() { return fields_; }
  std::span<const StoredField> fields() const { return fields_; }

  StoredField* find(std::string_view name);
  StoredField& at(std::string_view name);
  const StoredField& at(std::string_view name) const { return const_cast<Record*>(this)->at(name); }

  // Of all its fields with that meaning, and once each class that a class map shows.
  std::vector<std::int64_t> labels() const;

  // Renders the field if it is deferred. If `writable`, no other record shares its data afterwards.
  StoredField& open(std::string_view name, bool writable = false);

  // Both replace a field of the same name.
  StoredField& add(const std::string& name, Meaning meaning, DType dtype, const Shape& shape);
  StoredField& insert(StoredField field);

  void remove(std::string_view name);
  void rename(std::string_view name, const std::string& new_name);

  // Makes `name` a deferred image whose decoding time is charged to the present node.
  void attach(const std::string& name, const flowrun_pixel_source& source, const char* encoded);

 private:
  std::vector<StoredField> fields_;
};

}  // namespace flowrun::runtime
