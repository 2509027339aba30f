#include "runtime/sample/record.hpp"

#include <algorithm>
#include <atomic>
#include <set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/sample/sources.hpp"

namespace flowrun::runtime {
namespace {

// The host reads such fields itself, so a wrong type or shape would be a wrong result or a stray access. A batch adds
// an axis in front.
void check_layout(const std::string& name, Meaning meaning, DType dtype, const Shape& shape) {
  const auto require = [&](bool holds, const char* layout) {
    if (holds) return;
    throw Error(formatted("the field \"{}\" is {} {}, but the meaning \"{}\" calls for {}", name, dtype.name(),
                          shape.text(), name_of(meaning), layout));
  };
  const std::size_t rank = shape.rank();
  const bool floats = dtype == DType::of<float>();
  if (std::size_t(meaning) >= meaning_names.size()) {
    throw Error(formatted("the field \"{}\" has no known meaning", name));
  }
  if (dtype.bits == 0 || dtype.bits % 8 != 0) throw Error(formatted("the field \"{}\" is not of whole bytes", name));
  if (meaning == Meaning::image) {
    require(rank == 4 || (rank == 3 && dtype == DType::of<std::uint8_t>() && shape[2] == 3 && shape.elements() > 0),
            "uint8 [H, W, 3]");
  }
  if (meaning == Meaning::boxes) require(floats && rank >= 2 && shape[rank - 1] == 4, "float32 [N, 4]");
  if (meaning == Meaning::points) require(floats && rank >= 2 && shape[rank - 1] == 2, "float32 [N, 2]");
  if (meaning == Meaning::labels || meaning == Meaning::tokens) require(dtype == DType::of<std::int64_t>(), "int64");
  if (meaning == Meaning::text) require(dtype == DType::of<std::uint8_t>() && rank >= 1, "uint8 [bytes]");
  if (meaning == Meaning::attribute) require(rank >= 1, "one row per box");
  if (meaning == Meaning::mask) require(rank >= 2 && rank <= 4, "[H, W] or [N, H, W]");
  if (meaning == Meaning::keypoints) require(floats && rank >= 3 && shape[rank - 1] == 3, "float32 [N, K, 3]");
  if (meaning == Meaning::class_map) {
    require(dtype == DType::of<std::int16_t>() && (rank == 2 || rank == 3), "int16 [H, W]");
  }
  if (meaning == Meaning::raster) {
    const std::array types{DType::of<std::uint8_t>(), DType::of<std::uint16_t>(), DType::of<std::int16_t>(),
                           DType::of<float>()};
    require(rank == 4 || (rank == 3 && shape.elements() > 0 && std::ranges::count(types, dtype) > 0),
            "[C, H, W] of uint8, uint16, int16 or float32");
  }
}

std::set<std::int64_t> classes_shown(StoredField class_map) {
  class_map.render();
  std::set<std::int64_t> classes;
  for (std::int16_t before = -1; const std::int16_t number : class_map.tensor().values<const std::int16_t>()) {
    if (std::exchange(before, number) != number && number >= 0) classes.insert(number);
  }
  return classes;
}

}  // namespace

ImagePlan& StoredField::defer() {
  return plan ? *plan : plan.emplace(memory_source(std::move(buffer), size()), size());
}

PlanePlan& StoredField::defer_planes() {
  if (plane_plan) return *plane_plan;
  return plane_plan.emplace(std::move(buffer), size(), std::size_t(height_axis() > 0 ? shape[0] : 1), dtype,
                            padding_of(meaning));
}

void StoredField::render() {
  if (!buffer && (on_device || !staged.empty())) {
    buffer = allocate_buffer(tensor().bytes().size());
    if (on_device) on_device->fetch(tensor().bytes());
    for (std::int64_t slot = 0; const std::optional<StagedImage>& image : std::exchange(staged, {})) {
      void* target = tensor().row(slot++).data;
      if (image) runtime::render(image->plan, image->normalization, {dtype, channels_last}, target);
    }
  }
  if (!plan && !plane_plan) return;
  Buffer pixels = allocate_buffer(tensor().bytes().size());
  if (plan) runtime::render(*plan, reinterpret_cast<std::uint8_t*>(pixels.get()));
  if (plane_plan) plane_plan->render({pixels.get(), tensor().bytes().size()});
  buffer = std::move(pixels);
  plan.reset();
  plane_plan.reset();
}

StoredField* Record::find(std::string_view name) {
  const auto found = std::ranges::find(fields_, name, &StoredField::name);
  return found == fields_.end() ? nullptr : &*found;
}

StoredField& Record::at(std::string_view name) {
  if (StoredField* field = find(name)) return *field;
  std::vector<std::string> names;
  names.reserve(fields_.size());
  for (const StoredField& field : fields_) names.push_back(field.name);
  throw Error(
      formatted("there is no field \"{}\"; {}the fields are: {}", name, did_you_mean(name, names), join(names)));
}

std::vector<std::int64_t> Record::labels() const {
  std::vector<std::int64_t> all;
  for (const StoredField& field : fields_) {
    if (field.is_class_map()) std::ranges::copy(classes_shown(field), std::back_inserter(all));
    if (field.meaning != Meaning::labels) continue;
    std::ranges::copy(field.tensor().values<const std::int64_t>(), std::back_inserter(all));
  }
  return all;
}

StoredField& Record::open(std::string_view name, bool writable) {
  StoredField& field = at(name);
  field.render();
  if (writable && field.on_device) field.on_device.reset();
  if (writable) field.unwarped.reset();
  if (writable && field.buffer.use_count() > 1) {
    const std::span<const std::byte> shared = field.tensor().bytes();
    Buffer own = allocate_buffer(shared.size());
    std::ranges::copy(shared, own.get());
    field.buffer = std::move(own);
  }
  // use_count() orders nothing: whoever shared the data until a moment ago must be done reading it.
  std::atomic_thread_fence(std::memory_order_acquire);
  return field;
}

StoredField& Record::add(const std::string& name, Meaning meaning, DType dtype, const Shape& shape) {
  check_layout(name, meaning, dtype, shape);
  const std::size_t bytes = shape.elements() * dtype.bytes();
  StoredField field{.name = name, .meaning = meaning, .dtype = dtype, .shape = shape};
  field.buffer = pool ? pool->acquire(bytes) : allocate_buffer(bytes);
  if (const StoredField* old = find(name)) {
    field.normalization = old->normalization;
    field.to_original = old->to_original;
    field.original_size = old->original_size;
  }
  return insert(std::move(field));
}

StoredField& Record::insert(StoredField field) {
  if (StoredField* old = find(field.name)) return *old = std::move(field);
  if (fields_.empty()) fields_.reserve(6);
  return fields_.emplace_back(std::move(field));
}

void Record::remove(std::string_view name) { fields_.erase(fields_.begin() + (&at(name) - fields_.data())); }

void Record::rename(std::string_view name, const std::string& new_name) {
  if (name != new_name && find(new_name) != nullptr) {
    throw Error(formatted("there already is a field \"{}\"", new_name));
  }
  at(name).name = new_name;
}

void Record::attach(const std::string& name, const flowrun_pixel_source& source, const char* encoded) {
  const auto owned = std::make_shared<PluginSource>(source, load, sample_name());
  StoredField field{.name = name, .meaning = Meaning::image, .shape = {source.height, source.width, 3}};
  check_layout(name, field.meaning, field.dtype, field.shape);
  if (encoded != nullptr) {
    owned->keep(at(encoded).buffer, at(encoded).tensor().bytes().size());
    remove(encoded);
  }
  field.plan.emplace(owned, field.size());
  insert(std::move(field));
}

}  // namespace flowrun::runtime
