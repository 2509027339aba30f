// What `flowrun pack` wrote: one read and one checksum for each sample.

#include "formats/bytes.hpp"
#include "formats/checksum.hpp"
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/npy.hpp"
#include "formats/pack_index.hpp"
#include "formats/pack_sample.hpp"
#include "formats/tar.hpp"
#include "formats/text.hpp"
#include "plugins/decode/image_header.hpp"
#include "plugins/read/instance_proposal.hpp"
#include "plugins/read/pack/pack.hpp"
#include "plugins/read/pack/shards.hpp"
#include "plugins/read/raster_proposal.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> shard_paths(const fs::path& index_file, std::size_t count) {
  std::vector<fs::path> paths;
  paths.reserve(count);
  for (std::size_t shard = 0; shard < count; ++shard) paths.push_back(pack_shard_path(index_file, shard));
  return paths;
}

class IndexedPack final : public Pack {
 public:
  IndexedPack(const fs::path& index_file, Setup& setup)
      : index_(PackIndex::read(index_file)), shards_(shard_paths(index_file, index_.shard_sizes.size()), setup.run) {
    for (std::size_t shard = 0; shard < shards_.count(); ++shard) {
      if (shards_.size(shard) == index_.shard_sizes[shard]) continue;
      throw Refusal(formatted("{} has {}, but {} says {}\n  copy it again, or run `flowrun pack` again",
                              shards_.path(shard).string(), counted(std::int64_t(shards_.size(shard)), "byte"),
                              index_file.filename().string(), with_commas(std::int64_t(index_.shard_sizes[shard]))));
    }
    setup.stream = index_.stream;
    setup.stream.entry(&contract::Stream::fingerprint) = index_.fingerprint();
    drops_crowds_ = has_field("crowd", Meaning::attribute) && !setup.run[&contract::Run::evaluated].flag();
    for (const char* name : scoring_fields) {
      if (drops_crowds_) setup.stream.entry(&contract::Stream::fields).erase(name);
    }
  }

  std::size_t count() const override { return index_.entries.size(); }

  std::span<const std::int64_t> labels(std::size_t index) const override { return index_.labels[index]; }

  std::string key(std::size_t index) const override { return std::string(characters(index_.keys[index])); }

  const Shards& shards() const override { return shards_; }

  ShardExtent extent_of(std::size_t index) const override {
    return {index_.entries[index].shard, index_.entries[index].members};
  }

  void read(std::size_t index, const HeldBytes& held, const FrameChoice& frame, Sample& sample) const override {
    const PackIndex::Entry& entry = index_.entries.at(index);
    sample.identify(key(index), place_of(index));
    or_unreadable([&] {
      const std::shared_ptr<const InputFile> file = shards_.open(entry.shard);
      FileWindow window(*file, entry.members.end(), held);
      if (checksum(window.at(entry.members)) != entry.checksum) {
        throw Unreadable("its bytes do not match their checksum; copy the shard again, or run `flowrun pack` again");
      }
      unpack_sample(window, entry.members.offset, sample);
    });
    if (drops_crowds_) drop_crowds(sample);
    if (!index_.stream.contains(&contract::Stream::boxes_on)) frame.mark(sample);
  }

  FrameEvidence frame_evidence(const Value& run) const override {
    if (!has_field("boxes", Meaning::boxes) || !has_field("encoded", Meaning::encoded)) return {};
    return remembered_evidence(index_.fingerprint() + shards_.path(0).string(), run, [&] {
      return gather_evidence(count(), run, [this](std::size_t index) { return photo(index); });
    });
  }

  // Null for those that `init` tells by itself.
  const char* task() const {
    const Value& fields = index_.stream[&contract::Stream::fields];
    if (has_field("mask", Meaning::class_map)) return "segmentation";
    if (has_field("masks", Meaning::mask) || has_field("keypoints", Meaning::keypoints)) {
      return fields.contains("boxes") ? "instances" : nullptr;
    }
    if (fields["labels"][&contract::FieldDescription::several].flag()) return "multilabel";
    return fields.contains("encoded") && fields.contains("targets") ? "regression" : nullptr;
  }

  Size image_size(std::size_t index) const { return photo(index).header.size; }

  // Detectors take no raster.
  bool may_hold_rasters() const {
    return has_field("encoded", Meaning::encoded) && !has_field("boxes", Meaning::boxes);
  }

  // Up to that many bytes of a sample's image file.
  std::string start_of_image(std::size_t index, std::size_t bytes) const {
    const PackIndex::Entry& entry = index_.entries[index];
    const std::shared_ptr<const InputFile> file = shards_.open(entry.shard);
    FileWindow window(*file, entry.members.end());
    TarReader archive(window, entry.members.offset);
    while (const std::optional<TarMember> member = archive.next()) {
      if (!is_image_member(member->name)) continue;
      return std::string(window.at({member->contents.offset, std::min<std::uint64_t>(bytes, member->contents.size)}));
    }
    return {};
  }

 private:
  static bool is_image_member(const std::string& name) {
    return std::ranges::count(name, '.') == 1 && !name.ends_with(".json") && !name.ends_with(".cls");
  }

  static constexpr std::array scoring_fields{"crowd", "area"};

  bool has_field(const char* name, Meaning meaning) const {
    return index_.stream[&contract::Stream::fields][name][&contract::FieldDescription::meaning] ==
           Value(name_of(meaning));
  }

  std::string place_of(std::size_t index) const {
    return shards_.place(index_.entries[index].shard, pack_member_stem(std::int64_t(index)) + " (" + key(index) + ")");
  }

  static void drop_crowds(Sample& sample) {
    const Field crowds = sample.read("crowd");
    std::int64_t row = 0;
    sample.keep_boxes([&](const Box&) {
      return std::ranges::all_of(crowds.row(row++).bytes(), [](std::byte part) { return part == std::byte{0}; });
    });
    for (const char* name : scoring_fields) {
      if (sample.find(name)) sample.remove(name);
    }
  }

  LabelledPhoto photo(std::size_t index) const {
    const PackIndex::Entry& entry = index_.entries[index];
    const std::shared_ptr<const InputFile> file = shards_.open(entry.shard);
    FileWindow window(*file, entry.members.end());
    TarReader archive(window, entry.members.offset);
    LabelledPhoto photo{place_of(index)};
    while (const std::optional<TarMember> member = archive.next()) {
      const Extent contents = member->contents;
      const std::string suffix = member->name.substr(member->name.find('.') + 1);
      if (suffix == "json") {
        const Value size = from_json(window.at(contents))["attributes"]["stated_size"];
        if (size.size() == 2) photo.stated_size = {int(size.items()[0].integer()), int(size.items()[1].integer())};
      } else if (suffix == "boxes.npy") {
        const std::vector<double> corners = NpyArray(window.at(contents)).numbers();
        for (std::size_t i = 0; i + 4 <= corners.size(); i += 4) {
          photo.boxes.push_back(
              {float(corners[i]), float(corners[i + 1]), float(corners[i + 2]), float(corners[i + 3])});
        }
      } else if (is_image_member(member->name)) {
        photo.header = decode::peek_image_header([&](std::size_t count) {
          return std::string(window.at({contents.offset, std::min<std::uint64_t>(count, contents.size)}));
        });
        if (photo.header.orientation == 1) break;
      }
    }
    // Readers of relative boxes state no size, and have turned them into pixels of the upright image.
    photo.is_relative = photo.stated_size == Size{};
    return photo;
  }

  PackIndex index_;
  Shards shards_;
  bool drops_crowds_ = false;
};

}  // namespace

std::unique_ptr<Pack> open_indexed_pack(const fs::path& index_file, Setup& setup) {
  return std::make_unique<IndexedPack>(index_file, setup);
}

void propose_task_of_pack(const fs::path& index_file, Value& proposal) {
  Setup unheard{Node(), Value::table(), Value::table()};
  const IndexedPack pack(index_file, unheard);
  if (pack.may_hold_rasters()) {
    propose_raster_decoder(proposal, pack.count(),
                           [&](std::size_t i, std::size_t bytes) { return pack.start_of_image(i, bytes); });
  }
  if (pack.task() == nullptr) return;
  proposal.entry("task") = pack.task();
  proposal.entry("image_side") = usual_side(pack.count(), [&](std::size_t i) { return pack.image_size(i); });
}

}  // namespace flowrun::read
