// A stage's handle on a sample, a batch, a report or a snapshot. The host owns them all.
#pragma once

#include <flowrun/abi.h>

#include <algorithm>
#include <flowrun/color.hpp>
#include <flowrun/error.hpp>
#include <flowrun/geometry.hpp>
#include <flowrun/meaning.hpp>
#include <flowrun/random.hpp>
#include <flowrun/tensor.hpp>
#include <flowrun/value.hpp>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace flowrun {

// Its data stays valid until the field is next changed, moved or removed.
struct Field : Tensor {
  std::string name;
  Meaning meaning = Meaning::data;
};

enum class Filter : std::uint8_t {
  bilinear = FLOWRUN_FILTER_BILINEAR,
  bicubic = FLOWRUN_FILTER_BICUBIC,
  nearest = FLOWRUN_FILTER_NEAREST
};

// How a batch holds its images. The type is float32, float16, bfloat16 or uint8.
struct BatchFormat {
  DType dtype = DType::of<float>();
  bool channels_last = false;  // [B, H, W, 3] rather than [B, 3, H, W]

  bool operator==(const BatchFormat&) const = default;
};

class SampleCopy;

class Sample {
 public:
  explicit Sample(flowrun_sample* handle) : handle_(handle) {}

  flowrun_sample* handle() const { return handle_; }

  std::string key() const { return host().key(handle_); }
  std::string file() const { return host().file(handle_); }

  // For readers: the key is unique in the data set, and the file is what messages name.
  void identify(const std::string& key, const std::string& file = "") {
    detail::check(host().identify(handle_, key.c_str(), file.c_str()));
  }

  Value attributes() const {
    Value table;
    detail::check(host().attributes(handle_, table.receiver()));
    return table;
  }

  void set_attribute(const std::string& name, const Value& value) {
    detail::check(host().set_attribute(handle_, name.c_str(), ValueView(value).get()));
  }

  // Descriptions without data, so nothing is rendered.
  std::vector<Field> fields() const {
    std::vector<Field> result(host().field_count(handle_));
    for (std::size_t i = 0; i < result.size(); ++i) result[i] = describe(i);
    return result;
  }

  // The first field of that name or meaning, without data.
  std::optional<Field> find(std::string_view name) const {
    return find_if([&](const Field& field) { return field.name == name; });
  }
  std::optional<Field> find(Meaning meaning) const {
    return find_if([&](const Field& field) { return field.meaning == meaning; });
  }

  // Both render a deferred image. Write only to what `edit` returns: the data of `read` may be shared.
  Field read(const std::string& name) const { return open(name, false); }
  Field edit(const std::string& name) { return open(name, true); }

  // For a trainer: a field of its batch, in the memory of its device.
  Field on_device(const std::string& name) const {
    flowrun_field raw = blank();
    detail::check(host().open_on_device(handle_, name.c_str(), &raw));
    return wrap(raw);
  }

  // The data is not cleared. A field of the same name is replaced.
  Field add(const std::string& name, Meaning meaning, DType dtype, const Shape& shape) {
    Field field{{nullptr, dtype, shape}, name, meaning};
    flowrun_field raw{sizeof(flowrun_field), name.c_str(), std::int32_t(meaning), field.raw()};
    detail::check(host().add_field(handle_, &raw));
    field.data = raw.tensor.data;
    return field;
  }

  template <class T>
  std::span<T> add(const std::string& name, Meaning meaning, const Shape& shape) {
    return add(name, meaning, DType::of<T>(), shape).template values<T>();
  }

  // For a snapshot with the attribute `may_lend`: a field that is not copied.
  void lend(const std::string& name, const Tensor& tensor) {
    const flowrun_field raw{sizeof(flowrun_field), name.c_str(), FLOWRUN_MEANING_DATA, tensor.raw()};
    detail::check(host().lend_field(handle_, &raw));
  }

  void remove(const std::string& name) { detail::check(host().remove_field(handle_, name.c_str())); }

  void rename(const std::string& name, const std::string& new_name) {
    detail::check(host().rename_field(handle_, name.c_str(), new_name.c_str()));
  }

  Size size() const {
    Size size;
    detail::check(host().image_size(handle_, &size.width, &size.height));
    return size;
  }
  int width() const { return size().width; }
  int height() const { return size().height; }

  // Empty if the sample has no field of boxes.
  std::span<const Box> boxes() const {
    const std::optional<Field> field = find(Meaning::boxes);
    if (!field) return {};
    return {static_cast<const Box*>(read(field->name).data), std::size_t(field->shape[0])};
  }

  // The labels and attributes must end up with as many rows.
  void set_boxes(std::span<const Box> given, const std::string& name = "boxes") {
    const std::vector<Box> boxes(given.begin(), given.end());  // they may lie in the field that is replaced

    const Field field = add(name, Meaning::boxes, DType::of<float>(), {std::int64_t(boxes.size()), 4});
    std::copy(boxes.begin(), boxes.end(), static_cast<Box*>(field.data));
  }

  // Keeps the boxes for which `keep(box)` holds, with their labels and attributes.
  template <class Predicate>
  void keep_boxes(const Predicate& keep) {
    std::vector<std::uint8_t> flags;
    for (const Box& box : boxes()) flags.push_back(keep(box) ? 1 : 0);
    detail::check(host().keep_boxes(handle_, flags.data(), flags.size()));
  }

  // It shares the data and the plans, so it costs no pixel. Changing one of the two leaves the other alone.
  SampleCopy copy() const;

  // Draws that are the same for all samples of a batch.
  Random batch_random() const { return Random(host().batch_key(handle_)); }

  // These edit the plan and touch no pixel. `map` takes old coordinates to new ones, and moves boxes, points
  // and masks too. What the old image does not cover gets `fill`, by default the normalising mean.
  void warp(const Affine& map) { warp(map, size()); }
  void warp(const Affine& map, Size size, const std::optional<Color>& fill = std::nullopt,
            Filter filter = Filter::bilinear) {
    move(nullptr, map, size, fill ? fill->rgb.data() : nullptr, filter);
  }
  void crop(int x, int y, Size size) { warp(Affine::shift(-x, -y), size); }
  void recolor(const ColorOp& op) { detail::check(host().recolor(handle_, &op)); }
  void recolor(const LevelTable& table) { detail::check(host().map_levels(handle_, table.levels.data())); }
  void cover(int x, int y, Size size, const Color& color) {
    const flowrun_rect area{x, y, size.width, size.height};
    detail::check(host().cover(handle_, &area, color.rgb.data()));
  }
  void normalize(const Color& mean, const Color& deviation) {
    detail::check(host().normalize(handle_, mean.rgb.data(), deviation.rgb.data()));
  }

  // Lays another sample's images and masks over this one's, with their top left corner at (x, y). Its boxes and points
  // are appended, with their labels and attributes.
  void paste(const Sample& other, int x, int y, double opacity = 1) { overlay(nullptr, other, x, y, opacity); }

  // The same for one image alone.
  void paste_only(const std::string& name, const Sample& other, int x, int y, double opacity = 1) {
    overlay(name.c_str(), other, x, y, opacity);
  }

  // For a cache: decodes the image whole, once for each scale that is needed, as far as `budget.grant(bytes)` allows.
  // That may be called later, from any thread. False if it denies even what the image holds now.
  template <class Budget>
  bool keep_decoded(const std::string& name, const Budget& budget) {
    std::int32_t kept = 0;
    detail::check(host().keep_decoded(
        handle_, name.c_str(), const_cast<Budget*>(&budget),
        [](void* self, std::size_t bytes) noexcept -> std::int32_t {
          return static_cast<const Budget*>(self)->grant(bytes) ? 1 : 0;
        },
        &kept));
    return kept != 0;
  }

  // The normalising mean, even if `normalize` comes later.
  Color default_fill() const {
    Color fill;
    host().default_fill(handle_, fill.rgb.data());
    return fill;
  }

  // Moves one field and leaves the others where they are.
  void warp_only(const std::string& name, const Affine& map, Size size) { move(name.c_str(), map, size, nullptr); }

  // Renders an image, normalised, into float32 [3, height, width].
  void render(const std::string& name, const Tensor& target) const {
    const flowrun_tensor raw = target.raw();
    detail::check(host().render(handle_, name.c_str(), &raw));
  }

  // For a batcher: images that the host makes on the CPU or on the replica's device.
  void add_images(const std::string& name, std::int64_t slots, Size size, BatchFormat format = {}) {
    detail::check(host().add_images_as(handle_, name.c_str(), slots, size.width, size.height,
                                       {format.dtype.code, format.dtype.bits, 1}, format.channels_last ? 1 : 0));
  }
  void place_image(const std::string& name, std::int64_t slot, Sample& sample) {
    detail::check(host().place_image(handle_, name.c_str(), slot, sample.handle_));
  }

  // Makes `name` a deferred image. `Source` has size(), max_shrink(), decode(flowrun_decode_request&) const, and
  // perhaps jpeg(). It may point into the field `encoded`, which leaves the sample and lives as long as the source
  // does.
  template <class Source>
  void attach(const std::string& name, std::unique_ptr<Source> source, const char* encoded = nullptr) {
    const Size size = source->size();
    const int max_shrink = source->max_shrink();
    std::span<const std::uint8_t> jpeg;
    if constexpr (requires { source->jpeg(); }) jpeg = source->jpeg();
    const flowrun_pixel_source raw{sizeof(flowrun_pixel_source),
                                   source.release(),
                                   size.width,
                                   size.height,
                                   max_shrink,
                                   [](void* self, flowrun_decode_request* request) {
                                     return detail::guard([&] { static_cast<const Source*>(self)->decode(*request); });
                                   },
                                   [](void* self) { delete static_cast<Source*>(self); },
                                   jpeg.data(),
                                   jpeg.size()};
    detail::check(host().attach_source(handle_, name.c_str(), &raw, encoded));
  }

 private:
  static const flowrun_host& host() { return *detail::host; }

  static flowrun_field blank() { return {sizeof(flowrun_field), nullptr, 0, {}}; }
  static Field wrap(const flowrun_field& raw) { return {Tensor::from(raw.tensor), raw.name, Meaning(raw.meaning)}; }

  Field describe(std::size_t index) const {
    flowrun_field raw = blank();
    detail::check(host().describe_field(handle_, index, &raw));
    return wrap(raw);
  }

  Field open(const std::string& name, bool writable) const {
    flowrun_field raw = blank();
    detail::check(host().open_field(handle_, name.c_str(), writable ? 1 : 0, &raw));
    return wrap(raw);
  }

  template <class Predicate>
  std::optional<Field> find_if(const Predicate& wanted) const {
    for (std::size_t i = 0, count = host().field_count(handle_); i < count; ++i) {
      if (Field field = describe(i); wanted(field)) return field;
    }
    return std::nullopt;
  }

  void move(const char* only, const Affine& map, Size size, const float* fill, Filter filter = Filter::bilinear) {
    const flowrun_warp raw{
        sizeof(flowrun_warp), {map.xx, map.xy, map.dx, map.yx, map.yy, map.dy}, size.width, size.height, fill, only,
        std::int32_t(filter)};
    detail::check(host().warp(handle_, &raw));
  }

  void overlay(const char* only, const Sample& other, int x, int y, double opacity) {
    const flowrun_paste raw{sizeof(flowrun_paste), x, y, float(opacity), only};
    detail::check(host().paste(handle_, other.handle_, &raw));
  }

  flowrun_sample* handle_;
};

// A sample that the stage owns.
class SampleCopy : public Sample {
 private:
  friend class Sample;

  explicit SampleCopy(flowrun_sample* copied) : Sample(copied), owner_(copied, detail::host->destroy_sample) {}

  std::unique_ptr<flowrun_sample, void (*)(flowrun_sample*)> owner_;
};

inline SampleCopy Sample::copy() const {
  flowrun_sample* copied = nullptr;
  detail::check(host().copy_sample(handle_, &copied));
  return SampleCopy(copied);
}

}  // namespace flowrun
