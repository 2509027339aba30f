#include "runtime/commands/feed/image_chain.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "formats/formatted.hpp"
#include "runtime/base/locations.hpp"
#include "runtime/base/status.hpp"
#include "runtime/commands/feed/jpeg_frame.hpp"
#include "runtime/plugin/parameters/binder.hpp"
#include "runtime/sample/edits.hpp"

namespace flowrun::runtime {
namespace {

void apply_stage(Stage& stage, Record& sample, std::uint64_t key) {
  check(stage.ability<flowrun_transform>(FLOWRUN_TRANSFORM).apply(stage.instance(), &sample, key));
}

// Whether it shows the pixels of one source as they are.
bool only_moves_pixels(const ImagePlan& plan) {
  if (plan.fill() || plan.layers().size() != 1) return false;
  return is_exact(plan.layers()[0].to_source) && plan.layers()[0].colors.ops.empty();
}

class LessShrunkSource final : public PixelSource {
 public:
  LessShrunkSource(std::shared_ptr<const PixelSource> source, int most) : source_(std::move(source)), most_(most) {}

  int max_shrink() const override { return most_; }

  Pixels decode(int shrink, const flowrun_rect& window, Scratch& scratch) const override {
    return source_->decode(shrink, window, scratch);
  }

 private:
  std::shared_ptr<const PixelSource> source_;
  int most_;
};

// A graph lets the decoder shrink until a factor of 2 is left to the filter. On detailed photos, that can be more than
// one level from Pillow's result on average.
void limit_shrinking(ImagePlan& plan) {
  constexpr double least_own_shrink = 3;
  if (plan.layers().size() != 1) return;
  const Layer& layer = plan.layers()[0];
  if (!layer.source || is_exact(layer.to_source) || !keeps_axes(layer.to_source)) return;
  const double finest = std::min(std::abs(layer.to_source.xx), std::abs(layer.to_source.yy));
  const auto most = int(std::bit_floor(unsigned(std::max(1.0, finest / least_own_shrink))));
  if (most < layer.source->max_shrink()) plan.replace_source(std::make_shared<LessShrunkSource>(layer.source, most));
}

// A plan would merge a resampling with all before it. That is sharper than what the libraries give, which work step by
// step. So a stage that turns out to resample is applied again, to the rendered image.
void apply_unmerged(Stage& stage, Record& sample, std::uint64_t key) {
  StoredField& image = sample.at("image");
  if (only_moves_pixels(image.defer())) return apply_stage(stage, sample, key);
  image.to_original = {};
  StoredField before = image;
  apply_stage(stage, sample, key);
  if (is_exact(sample.at("image").to_original)) return;
  sample.insert(std::move(before)).render();
  apply_stage(stage, sample, key);
}

}  // namespace

std::unique_ptr<Stage> BuiltinStages::create(const std::string& name, const Value& parameters) {
  const std::scoped_lock lock(mutex_);
  // Not through the catalog, where a plugin of the user's could take the name.
  const Plugin& plugin = plugins_.try_emplace(name, name, builtin_plugin_folder() / (name + ".so")).first->second;
  const Value bound = bind_parameters(plugin, Setting::of(parameters, {name, 0, {}}), catalog_, "");
  auto stage = std::make_unique<Stage>(plugin, bound, name, catalog_, findings_);
  stage->spare_memory = &spare_memory_;
  const Value image = Value::table({{&contract::FieldDescription::meaning, name_of(Meaning::image)}});
  stage->setup(Value::table({{&contract::Run::node, "transform." + name}}),
               Value::table({{&contract::Stream::fields, Value::table({{"image", image}})}}));
  return stage;
}

Stage& BuiltinStages::decoder() {
  // The caller has its own limit, and no JPEG is larger than this one.
  std::call_once(has_decoder_, [&] { decoder_ = create("decoder", Value::table({{"max_megapixels", 4295}})); });
  return *decoder_;
}

ImageChain::ImageChain(BuiltinStages& builtins, const Value& steps, const Normalization& normalization)
    : builtins_(builtins), normalization_(normalization) {
  for (const Value& given : steps.items()) {
    Step& step = steps_.emplace_back();
    for (const Value& variant : given["variants"].items()) {
      step.variants.push_back(builtins.create(given["stage"].text(), variant));
    }
    const auto& least = given["least_size"].items();
    step.least_size = {int(least[0].integer()), int(least[1].integer())};
  }
}

std::optional<Size> ImageChain::render(const ImageSource& source, Random random, const ImageTarget& target) const {
  // While this copy lasts, the record takes the caller's bytes to be shared, and so writes to none of them.
  const Buffer borrowed(reinterpret_cast<std::byte*>(const_cast<std::uint8_t*>(source.bytes.data())),
                        [](std::byte*) {});
  Record sample;
  const auto borrow = [&](const char* name, Meaning meaning, const Shape& shape) {
    sample.insert(
        {.name = name, .meaning = meaning, .dtype = DType::of<std::uint8_t>(), .shape = shape, .buffer = borrowed});
  };
  if (source.size) {
    borrow("image", Meaning::image, {source.size->height, source.size->width, 3});
    return render(sample, random, target);
  }
  if (!color_jpeg_size(source.bytes)) return std::nullopt;
  borrow("encoded", Meaning::encoded, {std::ssize(source.bytes)});
  try {
    apply_stage(builtins_.decoder(), sample, 0);
    StoredField& image = sample.at("image");
    const Layer& stored = image.defer().layers()[0];
    const Size size = stored.source_size;
    image.plan = ImagePlan(stored.source, size);  // without the turn that made it upright
    image.shape = {size.height, size.width, 3};
    return render(sample, random, target);
  } catch (const Unreadable&) {
    return std::nullopt;
  }
}

std::optional<Size> ImageChain::render(Record& sample, Random random, const ImageTarget& target) const {
  for (const Step& step : steps_) {
    const Size size = sample.at("image").size();
    if (size.width < step.least_size.width || size.height < step.least_size.height) return std::nullopt;
    Stage& stage = *step.variants[random.integer<std::size_t>(0, step.variants.size() - 1)];
    (target.memory != nullptr ? apply_unmerged : apply_stage)(stage, sample, random.bits());
    limit_shrinking(sample.at("image").defer());
  }
  StoredField& image = sample.at("image");
  if (target.memory == nullptr) return image.size();
  if (image.size() != target.size) {
    throw Error(formatted("an image of {} by {} pixels does not fit a place for {} by {}", image.size().width,
                          image.size().height, target.size.width, target.size.height));
  }
  runtime::render(image.defer(), normalization_, target.format, target.memory);
  return image.size();
}

}  // namespace flowrun::runtime
