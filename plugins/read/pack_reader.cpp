#include <flowrun/stage.hpp>
#include <format>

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
    schema.param("root", share_.root, "A folder, or one .index, .tar or .rec file.").required();
    schema.param("split", split_,
                 "The files' name without their numbers, as `train` for train-0007.tar, or a folder under the root, or "
                 "`all`. Needed if there are several.");
    share_.add_holdout_to(schema);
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
    PackFormat format = PackFormat::web;
    try {
      format = find_pack(request["folder"].text(), splits[0]).format;
    } catch (const Refusal&) {
      format = PackFormat::web;  // the reader says what is wrong, if it comes to that
    }
    if (format == PackFormat::web) return Proposal(request, "WebDataset shards", -2, splits).table;
    return Proposal(request, format == PackFormat::indexed ? "a pack" : "RecordIO files", 3, splits).table;
  }

  void setup(Setup& setup) {
    if (share_.holdout > 0) {
      share_.name = split_.value_or("all");
      const std::string chosen = share_.choose(pack_splits(share_.root), setup);
      split_ = chosen.empty() ? "all" : chosen;
    }
    const auto [format, files, warnings] = find_pack(share_.root, split_);
    for (const std::string& warning : warnings) setup.warn(warning);
    const auto refuse_if = [&](bool is_set, const char* key) {
      if (is_set) throw Refusal(std::format("`{}` has no meaning for {}\n  remove it", key, files[0].string()));
    };
    refuse_if(format == PackFormat::indexed && !settings_.classes.empty(), "classes");
    refuse_if(format == PackFormat::indexed && settings_.coordinates, "coordinates");
    refuse_if(format != PackFormat::web && !settings_.members.empty(), "members");
    refuse_if(format != PackFormat::records && settings_.record_label, "record_label");
    if (format == PackFormat::indexed) pack_ = open_indexed_pack(files[0], setup);
    if (format == PackFormat::web) pack_ = open_web_pack(files, settings_, setup);
    if (format == PackFormat::records) pack_ = open_record_pack(files, settings_, setup);
    for (std::size_t i = 0; share_.by_key && i < pack_->count(); ++i) {
      if (share_.has(std::to_string(i))) members_.push_back(i);
    }
    if (share_.by_key && members_.empty()) share_.refuse_empty_share();
  }

  std::size_t count() const { return share_.by_key ? members_.size() : pack_->count(); }
  void read(std::int64_t index, Sample& sample) const { pack_->read(place_of(index), sample); }
  std::span<const std::int64_t> labels(std::int64_t index) const { return pack_->labels(place_of(index)); }

 private:
  std::size_t place_of(std::int64_t index) const {
    return share_.by_key ? members_.at(std::size_t(index)) : std::size_t(index);
  }

  Split share_;
  std::vector<std::size_t> members_;  // of a share. It goes by a sample's place, since a pack never changes.
  std::optional<std::string> split_;
  ForeignSettings settings_;
  std::unique_ptr<const Pack> pack_;
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("pack_reader", flowrun::read::PackReader)
