// MXNet's RecordIO files of images.
#include <algorithm>
#include <cmath>

#include "formats/formatted.hpp"
#include "formats/recordio.hpp"
#include "formats/text.hpp"
#include "plugins/decode/image_header.hpp"
#include "plugins/read/pack/annotations.hpp"
#include "plugins/read/pack/pack.hpp"
#include "plugins/read/pack/record_list.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

// A detector's label is a header of A numbers, which starts with A and B, and then B numbers for each object: its
// class, its corners, and as a sixth whether it is difficult.
struct BoxLayout {
  std::size_t header = 0;
  std::size_t object = 0;

  static std::optional<BoxLayout> of(const std::vector<float>& label) {
    const auto is_width = [](float number, float least) {
      return number >= least && number < 1e6F && number == std::floor(number);
    };
    if (label.size() < 2 || !is_width(label[0], 2) || !is_width(label[1], 5)) return std::nullopt;
    const BoxLayout layout{std::size_t(label[0]), std::size_t(label[1])};
    if (layout.header > label.size() || (label.size() - layout.header) % layout.object != 0) return std::nullopt;
    return layout;
  }
};

Annotation parse_boxes(const std::vector<float>& label) {
  const std::optional<BoxLayout> layout = BoxLayout::of(label);
  if (!layout) throw Unreadable("its label is not a header and a row for each box; was im2rec run with --pack-label?");
  Annotation annotation;
  for (std::size_t at = layout->header; at < label.size(); at += layout->object) {
    annotation.labels.push_back(label[at]);
    for (std::size_t corner = 1; corner <= 4; ++corner) annotation.corners.push_back(label[at + corner]);
    if (layout->object == 6) annotation.difficult.push_back(label[at + 5]);
  }
  return annotation;
}

class RecordPack final : public Pack {
 public:
  RecordPack(const std::vector<fs::path>& files, const ForeignSettings& settings, Setup& setup)
      : shards_(files, setup.run), relative_(settings.coordinates != "pixels") {
    std::optional<std::string> stated_kind = settings.record_label;
    const auto walk = [&](std::size_t shard) { return list_records(shards_, shard, setup.node); };
    load_in_order(shards_.count(), shards_at_once, setup.run, walk, [&](std::size_t, const auto& get) {
      const RecordList list = get();
      records_.insert(records_.end(), list.records.begin(), list.records.end());
      if (list.has_identities && !stated_kind) stated_kind = "class";
    });
    kind_ = stated_kind ? *stated_kind : guess_kind();
    annotations_ = Annotations({kind_ != "values", kind_ == "boxes", relative_, settings.classes});
    Digest digest;
    const auto load = [this](std::size_t index) { return label_of(records_[index]); };
    load_in_order(records_.size(), samples_at_once, setup.run, load, [&](std::size_t index, const auto& get) {
      const ListedRecord& listed = records_[index];
      digest.add(key_of(listed)).add(listed.extent.size);
      annotations_.add({setup.node, place_of(listed)}, [&] {
        const std::vector<float> label = get();
        for (const float number : label) digest.add(std::bit_cast<std::uint32_t>(number));
        return parse(label, stated_kind.has_value());
      });
    });
    setup.stream.entry(&contract::Stream::keys_are_places) = true;
    setup.add_field("encoded", Meaning::encoded);
    if (kind_ == "values") setup.add_field("values", Meaning::data);
    annotations_.describe(setup, digest);
    if (!stated_kind && kind_ == "class") check_for_lost_boxes(setup);
  }

  std::size_t count() const override { return records_.size(); }

  std::span<const std::int64_t> labels(std::size_t index) const override { return annotations_.labels(index); }

  std::string key(std::size_t index) const override { return key_of(records_.at(index)); }

  const Shards& shards() const override { return shards_; }

  ShardExtent extent_of(std::size_t index) const override { return {records_[index].shard, records_[index].extent}; }

  void read(std::size_t index, const HeldBytes& held, const FrameChoice& frame, Sample& sample) const override {
    const ListedRecord& listed = records_.at(index);
    sample.identify(key_of(listed), place_of(listed));
    annotations_.check(index);
    const std::vector<float> label = or_unreadable([&] {
      const std::shared_ptr<const InputFile> file = shards_.open(listed.shard);
      FileWindow window(*file, listed.extent.end(), held);
      window.at(listed.extent);  // all in one read
      const ImageRecord record = open_record(window, listed);
      record.read_image(
          sample.add("encoded", Meaning::encoded, DType::of<std::uint8_t>(), {std::int64_t(record.image_size())})
              .bytes());
      return record.label();
    });
    if (kind_ == "values") {
      std::ranges::copy(label, sample.add<float>("values", Meaning::data, {std::ssize(label)}).begin());
    }
    annotations_.fill(index, frame, size_in(label), sample);
  }

  FrameEvidence frame_evidence(const Value& run) const override {
    return annotations_.frame_evidence(run, [this](std::size_t index) {
      const ListedRecord& listed = records_[index];
      const std::shared_ptr<const InputFile> file = shards_.open(listed.shard);
      FileWindow window(*file, listed.extent.end());
      const ImageRecord record = open_record(window, listed);
      const auto read_start = [&](std::size_t count) {
        std::string start(std::min<std::uint64_t>(count, record.image_size()), '\0');
        record.read_image(std::as_writable_bytes(std::span(start)));
        return start;
      };
      return LabelledPhoto{place_of(listed), decode::peek_image_header(read_start), size_in(record.label())};
    });
  }

 private:
  std::string key_of(const ListedRecord& listed) const {
    return (shards_.count() > 1 ? shards_.path(listed.shard).stem().string() + "/" : "") + std::to_string(listed.key);
  }

  std::string place_of(const ListedRecord& listed) const {
    return shards_.place(listed.shard, std::to_string(listed.key));
  }

  static ImageRecord open_record(FileWindow& window, const ListedRecord& listed) {
    ImageRecord record(window, listed.extent.offset);
    if (!record.is_valid()) throw Unreadable("the record is not a header, a label and an image, as im2rec writes them");
    return record;
  }

  std::vector<float> label_of(const ListedRecord& listed) const {
    const std::shared_ptr<const InputFile> file = shards_.open(listed.shard);
    FileWindow window(*file, listed.extent.end());
    return open_record(window, listed).label();
  }

  std::string guess_kind() const {
    for (const ListedRecord& listed : records_) {
      try {
        const std::vector<float> label = label_of(listed);
        if (label.size() == 1 && label[0] == std::floor(label[0])) return "class";
        if (BoxLayout::of(label)) return "boxes";
        throw Refusal(formatted(
            "{} has a label that is neither a class nor boxes: {} in all, starting with {}\n  set record_label = "
            "\"class\" to take the first number as the class, or \"values\" to get them as they are",
            place_of(listed), counted(std::ssize(label), "number"), label[0]));
      } catch (const Unreadable&) {
        continue;  // it is counted when it is read
      }
    }
    return "class";
  }

  Annotation parse(const std::vector<float>& label, bool kind_is_stated) const {
    if (kind_ == "boxes") return parse_boxes(label);
    if (kind_ == "values") return {};
    if (label.size() > 1 && !kind_is_stated) {
      throw Unreadable("its label has several numbers, and the first record's has one; set `record_label`");
    }
    return {.labels = {label[0]}};
  }

  // A header of four ends with the image's size, from before any --resize. Zero for any other.
  Size size_in(const std::vector<float>& label) const {
    const auto is_side = [](float number) { return number >= 1 && number < 1e6F; };
    const bool has_size = kind_ == "boxes" && !relative_ && label.size() >= 4 && label[0] == 4;
    return has_size && is_side(label[2]) && is_side(label[3]) ? Size{int(label[2]), int(label[3])} : Size{};
  }

  // Without --pack-label, im2rec keeps only a label's first number, which for boxes is the width of their header.
  void check_for_lost_boxes(Setup& setup) const {
    for (const std::int64_t width : {2, 4}) {
      std::size_t alike = 0;
      while (alike < count() && std::ranges::count(labels(alike), width) == 1) ++alike;
      if (alike < 2 || alike < count()) continue;
      const std::string fault = formatted(
          "every record of {} has the label {}\n  if they should have boxes, run im2rec again with --pack-label",
          shards_.path(0).string(), width);
      if (setup.run[&contract::Run::evaluated] == Value(false)) {
        throw Refusal(fault + "; if that is their class, set `record_label`");
      }
      setup.warn(fault);
    }
  }

  Shards shards_;
  bool relative_;
  std::vector<ListedRecord> records_;
  std::string kind_;  // as `record_label` spells it
  Annotations annotations_{{}};
};

}  // namespace

std::unique_ptr<Pack> open_record_pack(const std::vector<fs::path>& files, const ForeignSettings& settings,
                                       Setup& setup) {
  return std::make_unique<RecordPack>(files, settings, setup);
}

}  // namespace flowrun::read
