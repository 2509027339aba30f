// WebDataset shards that other tools wrote.
#include <algorithm>

#include "formats/bytes.hpp"
#include "formats/formatted.hpp"
#include "plugins/decode/image_header.hpp"
#include "plugins/read/pack/annotations.hpp"
#include "plugins/read/pack/pack.hpp"
#include "plugins/read/pack/web_bindings.hpp"
#include "plugins/read/pack/web_values.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

class WebPack final : public Pack {
 public:
  WebPack(const std::vector<fs::path>& files, const ForeignSettings& settings, Setup& setup)
      : shards_(files, setup.run),
        samples_(find_web_samples(shards_, setup)),
        bindings_(bind_members(samples_, settings.members, setup.node)),
        annotations_({binds("labels"), binds("boxes"), settings.coordinates == "relative", settings.classes,
                      setup.run[&contract::Run::evaluated].flag()}) {
    check_bindings(settings);
    Digest digest;
    const auto load = [this](std::size_t index) { return parse_annotation(index); };
    load_in_order(count(), samples_at_once, setup.run, load, [&](std::size_t index, const auto& get) {
      digest.add(characters(samples_.keys[index]));
      for (const WebSamples::Member& member : samples_.members[index]) digest.add(member.contents.size);
      annotations_.add({setup.node, place_of(index)}, get);
    });
    samples_.small_members.clear();
    for (const Binding& binding : bindings_) {
      if (binding.form == Binding::Form::image || binding.form == Binding::Form::array) {
        setup.add_field(binding.field, binding.meaning);
      }
    }
    annotations_.describe(setup, digest);
  }

  std::size_t count() const override { return samples_.shards.size(); }

  std::span<const std::int64_t> labels(std::size_t index) const override { return annotations_.labels(index); }

  std::string key(std::size_t index) const override { return std::string(characters(samples_.keys[index])); }

  const Shards& shards() const override { return shards_; }

  ShardExtent extent_of(std::size_t index) const override {
    const std::span<const WebSamples::Member> members = samples_.members[index];
    const std::uint64_t begin = members.front().contents.offset;
    return {samples_.shards[index], {begin, members.back().contents.end() - begin}};
  }

  void read(std::size_t index, const HeldBytes& held, const FrameChoice& frame, Sample& sample) const override {
    sample.identify(key(index), place_of(index));
    annotations_.check(index);
    for (const Binding& binding : bindings_) {
      if (binding.form == Binding::Form::annotation) continue;
      with_member(index, binding, [&](const InputFile& file, Extent contents) {
        FileWindow window(file, contents.end(), held);
        if (binding.form != Binding::Form::image) return add_member(binding, window.at(contents), sample);
        const Shape shape{std::int64_t(contents.size)};
        window.read(contents.offset, sample.add("encoded", Meaning::encoded, DType::of<std::uint8_t>(), shape).bytes());
      });
    }
    annotations_.fill(index, frame, {}, sample);
  }

  FrameEvidence frame_evidence(const Value& run) const override {
    const auto image = std::ranges::find(bindings_, Binding::Form::image, &Binding::form);
    if (image == bindings_.end()) return {};
    return annotations_.frame_evidence(run, [&](std::size_t index) {
      const Extent contents = member_of(index, *image);
      const std::shared_ptr<const InputFile> file = shards_.open(samples_.shards[index]);
      FileWindow window(*file, contents.end());
      return LabelledPhoto{
          place_of(index), decode::peek_image_header([&](std::size_t count) {
            return std::string(window.at({contents.offset, std::min<std::uint64_t>(count, contents.size)}));
          })};
    });
  }

 private:
  bool binds(std::string_view field) const { return std::ranges::count(bindings_, field, &Binding::field) > 0; }

  std::string place_of(std::size_t index) const {
    return shards_.place(samples_.shards[index], characters(samples_.keys[index]));
  }

  void check_bindings(const ForeignSettings& settings) const {
    const auto require = [&](bool holds, const char* problem, const char* example) {
      if (holds) return;
      throw Refusal(formatted("the samples of {} have {}\n  name the member that holds it, as in members = {{ {} }}",
                              shards_.path(0).string(), problem, example));
    };
    require(!bindings_.empty() || count() == 0, "no image, class or array", R"(encoded = "jpg")");
    require(binds("labels") || !binds("boxes"), "boxes, but no list of their classes", R"(labels = "json:labels")");
    require(binds("labels") || settings.classes.empty(), "no label for `classes` to name", R"(labels = "json:label")");
    require(binds("boxes") || !(binds("difficult") || settings.coordinates),
            "no list of boxes, which `difficult` and `coordinates` are about", R"(boxes = "json:boxes")");
    require(binds("encoded") || settings.coordinates != "relative", "no image file for the boxes to be relative to",
            R"(encoded = "jpg")");
  }

  Extent member_of(std::size_t index, const Binding& binding) const {
    std::optional<Extent> found;
    for (const WebSamples::Member& member : samples_.members[index]) {
      if (std::ranges::count(binding.suffixes, member.suffix) == 0) continue;
      if (found) {
        throw Refusal(formatted("{} has two images\n  choose {}, as in members = {{ encoded = \"jpg\" }}",
                                place_of(index), binding.suffix));
      }
      found = member.contents;
    }
    if (!found) throw Unreadable(formatted("it has no member {}, for `{}`", binding.suffix, binding.field));
    return *found;
  }

  template <class Use>
  void with_member(std::size_t index, const Binding& binding, const Use& use) const {
    const Extent contents = member_of(index, binding);
    try {
      use(*shards_.open(samples_.shards[index]), contents);
    } catch (const Error& error) {
      throw Unreadable(formatted("its member {}, for `{}`: {}", binding.suffix, binding.field, error.what()));
    }
  }

  // It also finds the samples that lack a member.
  Annotation parse_annotation(std::size_t index) const {
    Annotation annotation;
    for (const Binding& binding : bindings_) {
      with_member(index, binding, [&](const InputFile& file, Extent contents) {
        if (binding.form != Binding::Form::annotation) return;
        const auto kept = samples_.small_members.find({samples_.shards[index], contents.offset});
        FileWindow window(file, contents.end());
        add_to_annotation(binding, kept != samples_.small_members.end() ? kept->second : window.at(contents),
                          annotation);
      });
    }
    return annotation;
  }

  Shards shards_;
  WebSamples samples_;
  std::vector<Binding> bindings_;
  Annotations annotations_;
};

}  // namespace

std::unique_ptr<Pack> open_web_pack(const std::vector<fs::path>& files, const ForeignSettings& settings, Setup& setup) {
  return std::make_unique<WebPack>(files, settings, setup);
}

}  // namespace flowrun::read
