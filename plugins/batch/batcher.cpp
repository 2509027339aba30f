#include <algorithm>
#include <flowrun/stage.hpp>

#include "formats/formatted.hpp"

namespace flowrun::batch {
namespace {

using Slots = std::vector<std::optional<Sample>>;

Shape with_leading_axis(std::int64_t length, const Shape& rest) {
  Shape shape{length};
  for (const std::int64_t size : rest) shape.append(size);
  return shape;
}

void stack(Sample& batch, const Field& first, const std::vector<Sample>& samples) {
  const bool ragged =
      first.meaning == Meaning::mask ? first.shape.rank() == 3 : is_ragged(first.meaning) && first.shape.rank() > 0;
  std::vector<Field> parts;
  Shape longest = first.shape;
  for (const Sample& sample : samples) {
    const Field& part = parts.emplace_back(sample.read(first.name));
    Shape padded = part.shape;
    if (ragged && padded.rank() > 0) padded[0] = longest[0] = std::max(longest[0], padded[0]);
    if (padded != longest || part.dtype != first.dtype) {
      throw Refusal(formatted(
          "\"{}\" is {} {} in the sample \"{}\", but {} {} in \"{}\"\n  give it one shape, or drop it with `select`",
          first.name, part.dtype.name(), part.shape.text(), sample.key(), first.dtype.name(), first.shape.text(),
          samples[0].key()));
    }
  }
  const Field stacked =
      batch.add(first.name, first.meaning, first.dtype, with_leading_axis(std::ssize(samples), longest));
  if (ragged) std::ranges::fill(stacked.bytes(), padding_of(first.meaning));
  for (std::size_t i = 0; i < parts.size(); ++i) {
    std::ranges::copy(parts[i].bytes(), stacked.row(std::int64_t(i)).bytes().begin());
  }
}

struct Batcher {
  std::optional<std::int64_t> size;
  std::optional<std::int64_t> tokens;
  bool bucket = true;
  int repeats = 1;
  std::string dtype = "float32";
  bool channels_last = false;
  BatchFormat format;

  void describe(Schema& schema) {
    schema.summary(
        "Gather samples into batches, and make their pixels. Images become [B, 3, H, W]. Fields with a row per "
        "object are padded to the longest: labels and tokens with -1, the others with 0.");
    schema.example("size = 4");
    schema.param("size", size, "Samples in a batch, over all replicas together. This or `tokens` is required.")
        .between(1, 1e7);
    schema
        .param("tokens", tokens, "For text: the most tokens in a batch, as its samples times the longest side of any.")
        .between(1, 1e9);
    schema.param("bucket", bucket,
                 "For text: make each batch of samples of about one length, so that little is padding.");
    schema.param("dtype", dtype, "Of the images. `uint8` holds levels of 255, so it rules out `normalize`.")
        .one_of({"float32", "float16", "bfloat16", "uint8"});
    schema.param("channels_last", channels_last, "Make images [B, H, W, 3].");
    schema
        .param("repeats", repeats,
               "Put each sample into its batch this many times, each time augmented anew. It is decoded once. An epoch "
               "stays as long, so it then sees fewer samples.")
        .between(1, 64);
  }

  void describe_images(Setup& setup) {
    using contract::FieldDescription;
    format = {dtype == "uint8" ? DType::of<std::uint8_t>()
                               : DType{std::uint8_t(dtype == "bfloat16" ? FLOWRUN_BFLOAT : FLOWRUN_FLOAT),
                                       std::uint8_t(dtype == "float32" ? 32 : 16)},
              channels_last};
    Value& fields = setup.stream.entry(&contract::Stream::fields);
    for (const std::string& name : fields.keys()) {
      const bool is_raster = fields[name][&FieldDescription::meaning] == Value(name_of(Meaning::raster));
      if (is_raster && format != BatchFormat() && !fields.contains("image")) {
        throw Refusal(
            formatted("`dtype` and `channels_last` are for images, and \"{}\" is a raster\n  remove them; a batch of "
                      "rasters is [B, C, H, W], in their own type",
                      name));
      }
      if (fields[name][&FieldDescription::meaning] != Value(name_of(Meaning::image))) continue;
      if (dtype == "uint8" && fields[name].contains(&FieldDescription::normalization)) {
        throw Refusal(formatted(
            "\"{}\" is normalised, which uint8 cannot hold\n  remove `normalize`, or take dtype = \"float16\"", name));
      }
      if (dtype != "float32") fields.entry(name).entry(&FieldDescription::dtype) = dtype;
      if (channels_last) fields.entry(name).entry(&FieldDescription::channels_last) = true;
    }
  }

  void setup(Setup& setup) {
    describe_images(setup);
    if (size && repeats > 1 && repeats >= *size) {
      throw Refusal(
          "with so many `repeats`, each batch would be one sample\n  `size` counts the repeats too, so raise it");
    }
    if (repeats > 1) setup.stream.entry(&contract::Stream::repeats) = repeats;
    if (!size && !tokens) throw Refusal("it needs a `size`\n  as in size = 32; for text, tokens = 4096 will do too");
    if (tokens && !bucket) {
      throw Refusal("batches by `tokens` are always bucketed\n  remove `bucket`, or give a `size` instead");
    }
    setup.stream.entry(&contract::Stream::bucket) = bucket;
    if (setup.stream[&contract::Stream::fields].contains("image")) {
      const bool could_offload =
          setup.run[&contract::Run::images] == Value("floats") && setup.run[&contract::Run::device] != Value("cpu");
      setup.suggest(could_offload ? Remedy{{"data"}, "have the GPU make the pixels", {"run.images=windows"}}
                                  : Remedy{{"data"}, "it makes the pixels, so a smaller image saves time"});
    }
    if (tokens) setup.stream.entry(&contract::Stream::batch_tokens) = *tokens;
  }

  std::int64_t batch_size() const { return size.value_or(tokens.value_or(0)); }

  void begin(Sample& batch, std::int64_t slots, const Sample& example) const {
    for (const Field& field : example.fields()) {
      if (field.meaning == Meaning::image) {
        batch.add_images(field.name, slots, {int(field.shape[1]), int(field.shape[0])}, format);
      }
    }
  }

  static void place(Sample& batch, std::int64_t slot, Sample& sample) {
    for (const Field& field : sample.fields()) {
      // Here all threads share the rendering of masks and rasters.
      if (field.meaning == Meaning::mask || field.meaning == Meaning::class_map || field.meaning == Meaning::raster) {
        sample.read(field.name);
      }
      if (field.meaning != Meaning::image) continue;
      batch.place_image(field.name, slot, sample);
      sample.remove(field.name);  // frees the compressed bytes
    }
  }

  static void finish(Sample& batch, const Slots& slots) {
    std::vector<Sample> samples;
    for (const std::optional<Sample>& sample : slots) {
      if (sample) samples.push_back(*sample);
    }
    const std::vector<Field> fields = samples.at(0).fields();
    for (const Sample& sample : samples) {
      if (sample.fields().size() != fields.size()) {
        throw Refusal(
            formatted("the samples \"{}\" and \"{}\" have different fields\n  a stage must make a field for all "
                      "samples or for none",
                      samples[0].key(), sample.key()));
      }
    }
    for (const Field& field : fields) stack(batch, field, samples);
  }
};

}  // namespace
}  // namespace flowrun::batch

FLOWRUN_STAGE("batcher", flowrun::batch::Batcher)
