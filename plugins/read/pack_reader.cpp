#include <flowrun/stage.hpp>

#include "formats/digest.hpp"
#include "formats/formatted.hpp"
#include "plugins/read/membership.hpp"
#include "plugins/read/pack/blocks.hpp"
#include "plugins/read/pack/layout.hpp"
#include "plugins/read/pack/pack.hpp"
#include "plugins/read/split.hpp"

namespace flowrun::read {
namespace {

class PackReader {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Read what `flowrun pack` wrote, WebDataset shards, or MXNet RecordIO files. The fields are those that the "
        "files hold. The keys from `classes` on are for other tools' files; docs/packs.md explains them.");
    schema.example("root = 'demo:exports/shards'\nsplit = 'val'");
    schema
        .param("root", share_.root, "A folder; one .index, .tar or .rec file; or several, as in train-{000..009}.tar.")
        .required();
    schema.param("split", split_,
                 "The files' name without their numbers, as `train` for train-0007.tar, or a folder under the root, or "
                 "`all`. Needed if there are several.");
    share_.add_holdout_to(schema);
    schema
        .param("holdout_by", holdout_by_,
               "What decides a sample's side of the `holdout`: its key, or its place in the files.")
        .one_of({"key", "place"});
    schema
        .param("shuffle_window", window_,
               "Shuffle blocks of 1 MiB, and then the samples within this much of them. It suits remote shards, and "
               "takes twice that memory. If not set, a shuffle is over all samples.")
        .at_least(1 << 20);
    frame_.add_to(schema);
    schema.param("classes", settings_.classes, "The names of the labels 0, 1, 2 and so on. If empty, those numbers.");
    schema
        .param("coordinates", settings_.coordinates,
               "Whether boxes are in pixels, or relative to the image, from 0 to 1. If not set, relative in RecordIO "
               "and pixels in WebDataset.")
        .one_of({"pixels", "relative"});
    schema.param(
        "members", settings_.members,
        "For WebDataset: the member behind a field, as in { encoded = \"left.png\", labels = \"json:label\" }.");
    schema
        .param("record_label", settings_.record_label,
               "For RecordIO: what a record's label holds. If not set, the first record decides.")
        .one_of({"class", "boxes", "values"});
  }

  // A tar file may well be what the data beside it was unpacked from, so that comes last.
  static Value recognize(const Value& request) {
    const std::vector<std::string> splits = pack_splits(request["folder"].text());
    if (splits.empty()) return {};
    PackFiles first{PackFormat::web};
    try {
      first = find_pack(request["folder"].text(), splits[0]);
    } catch (const Refusal&) {
      first.format = PackFormat::web;  // the reader says what is wrong, if it comes to that
    }
    Proposal proposal =
        first.format == PackFormat::web
            ? Proposal(request, "WebDataset shards", -2, splits)
            : Proposal(request, first.format == PackFormat::indexed ? "a pack" : "RecordIO files", 3, splits);
    if (first.format == PackFormat::indexed) propose_task_of_pack(first.files[0], proposal.table);
    if (storage::is_remote(request["folder"].text())) {
      proposal.table.entry("train").entry("shuffle_window") = usual_window;
    }
    return proposal.table;
  }

  void setup(Setup& setup) {
    if (share_.holdout > 0 && split_) {
      share_.name = *split_;
      const std::string chosen = share_.choose(pack_splits(share_.root), setup);
      split_ = chosen.empty() ? "all" : chosen;
    }
    const PackFiles found = find_pack(share_.root, split_);
    const auto& [format, files, warnings] = found;
    for (const std::string& warning : warnings) setup.warn(warning);
    const auto refuse_if = [&](bool is_set, const char* key) {
      if (is_set) throw Refusal(formatted("`{}` has no meaning for {}\n  remove it", key, files[0].string()));
    };
    if (format == PackFormat::indexed && !settings_.classes.empty()) {
      throw Refusal(
          formatted("`classes` has no meaning for {}\n  remove it; to choose among the classes, give it to "
                    "the reader that you pack",
                    files[0].string()));
    }
    refuse_if(format == PackFormat::indexed && settings_.coordinates, "coordinates");
    refuse_if(format != PackFormat::web && !settings_.members.empty(), "members");
    refuse_if(format != PackFormat::records && settings_.record_label, "record_label");
    pack_ = open(found, setup);
    settle_frame(found, setup);
    if (share_.by_key) take_share(setup.stream);
    const auto key = [&](std::size_t i) { return pack_->key(place_of(std::int64_t(i))); };
    const auto place = [&](std::size_t i) {
      return formatted("{}#{}", found.files[0].string(), place_of(std::int64_t(i)));
    };
    describe_samples(setup, count(), key, place);
    plan_blocks(setup);
  }

  std::size_t count() const { return share_.by_key ? members_.size() : pack_->count(); }

  void read(std::int64_t index, Sample& sample) const {
    if (!blocks_) return pack_->read(place_of(index), {}, frame_, sample);
    const auto [held, owner] = blocks_->around(index);
    pack_->read(place_of(index), held, frame_, sample);
  }

  std::span<const std::int64_t> labels(std::int64_t index) const { return pack_->labels(place_of(index)); }

  std::vector<std::int64_t> block_ends() const { return blocks_ ? blocks_->ends() : std::vector<std::int64_t>(); }
  void hold_block(std::int64_t block, int change) const { blocks_->hold(std::size_t(block), change); }
  void fetch_block(std::int64_t block) const { blocks_->fetch(std::size_t(block)); }

 private:
  // Without a window they change no order, and only speed up a remote pack that is read from front to back. Those of
  // a holdout would be mostly the other side's samples.
  void plan_blocks(Setup& setup) {
    const bool is_remote = pack_->shards().count() > 0 && pack_->shards().is_remote(0);
    if (!window_) {
      if (!is_remote) return;
      if (!setup.run[&contract::Run::evaluated].flag()) {
        setup.suggest({{"latency"},
                       "read blocks of neighbouring samples, in a new run",
                       {formatted("{}.shuffle_window={}", setup.run[&contract::Run::node].text(), usual_window)}});
      }
      if (share_.by_key && share_.name == "val") return;
    }
    blocks_ = std::make_unique<PackBlocks>(*pack_, count(), [&](std::size_t i) { return place_of(std::int64_t(i)); });
    if (blocks_->overlap()) blocks_ = nullptr;
    if (!window_) return;
    if (!blocks_) {
      throw Refusal(
          formatted("the parts of a sample lie far apart in {}, so it has no blocks to shuffle\n  remove "
                    "`shuffle_window`, or write the shards in the order of their keys",
                    share_.root.string()));
    }
    set_key(setup.stream, &contract::Stream::blocks_at_once, blocks_->count_in(window_->count));
  }

  static constexpr const char* usual_window = "256 MiB";

  std::unique_ptr<Pack> open(const PackFiles& found, Setup& setup) const {
    if (found.format == PackFormat::indexed) return open_indexed_pack(found.files[0], setup);
    return found.format == PackFormat::web ? open_web_pack(found.files, settings_, setup)
                                           : open_record_pack(found.files, settings_, setup);
  }

  void settle_frame(const PackFiles& own, Setup& setup) {
    if (const Value& packed = setup.stream[&contract::Stream::boxes_on]; !packed.is_null()) {
      if (frame_.value() == "auto" || frame_.value() == "by_size" || packed == Value(frame_.value())) return;
      throw Refusal(formatted("{} was packed with boxes_on = \"{}\"\n  remove `boxes_on`, or pack it again",
                              own.files[0].string(), packed.text()));
    }
    if (!setup.stream[&contract::Stream::fields].contains("boxes")) return;
    frame_.gather_others = [&] {
      FrameEvidence evidence;
      for (const std::string& name : pack_splits(share_.root)) {
        try {
          const PackFiles other = find_pack(share_.root, name);
          Setup unheard{Node(), setup.run, Value::table()};
          if (other.files != own.files) evidence.add(open(other, unheard)->frame_evidence(setup.run));
        } catch (const Error&) {
          continue;  // as for a split without labels
        }
      }
      return evidence;
    };
    frame_.settle([&] { return pack_->frame_evidence(setup.run); }, setup);
    frame_.gather_others = nullptr;
  }

  void take_share(Value& stream) {
    for (std::size_t i = 0; i < pack_->count(); ++i) {
      if (share_.has(holdout_by_ == "key" ? pack_->key(i) : std::to_string(i))) members_.push_back(i);
    }
    if (members_.empty()) share_.refuse_empty_share();
    if (holdout_by_ == "key") {
      stream.entry(&contract::Stream::fingerprint) =
          Digest().add(stream[&contract::Stream::fingerprint].text()).add(share_.name).hex();
    }
    // The packed reader had to leave these out.
    if (stream.contains(&contract::Stream::unreadable)) {
      Value& count = stream.entry(&contract::Stream::unreadable).entry("count");
      count = std::size_t(count.integer()) * members_.size() / pack_->count();
    }
  }

  std::size_t place_of(std::int64_t index) const {
    return share_.by_key ? members_.at(std::size_t(index)) : std::size_t(index);
  }

  Split share_;
  std::string holdout_by_ = "key";
  std::vector<std::size_t> members_;  // of a share
  FrameChoice frame_;
  std::optional<std::string> split_;
  ForeignSettings settings_;
  std::optional<Bytes> window_;
  std::unique_ptr<const Pack> pack_;
  std::unique_ptr<PackBlocks> blocks_;
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("pack_reader", flowrun::read::PackReader)
