#include <flowrun/stage.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/folder.hpp"
#include "plugins/read/parquet/images.hpp"
#include "plugins/read/parquet/layout.hpp"
#include "plugins/read/parquet/sentences.hpp"
#include "plugins/read/survey.hpp"
#include "plugins/text/pair_reader.hpp"
#include "plugins/text/recognition.hpp"

namespace flowrun::read {
namespace {

void propose_translation(const Value& request, const ParquetFile& file, Proposal& proposal) {
  std::vector<std::string> notes;
  // The hub names a folder after its pair of languages.
  const text::BySide<std::string> languages = text::choose_languages(request, file.path(), languages_in(file), notes);
  proposal.set("source_column", "translation." + languages[0]);
  proposal.set("target_column", "translation." + languages[1]);
  proposal.table.entry("train").entry("tokenizer") = "unigram";
  proposal.table.entry("train").entry("vocabulary_size") = 8000;
  proposal.table.entry("languages") = Value::list(languages);
  for (const std::string& note : notes) proposal.note(note);
}

void propose_columns(const Value& request, const ParquetFile& file, Proposal& proposal) {
  const auto given = [&](const char* key) { return request["with"].contains(key) ? request["with"][key].text() : ""; };
  ParquetColumns columns{given("image_column"), given("label_column"), given("box_column"), given("source_column"),
                         given("target_column")};
  if (!columns.are_sentences() && languages_in(file).size() >= 2) return propose_translation(request, file, proposal);
  columns.settle(file);
  if (columns.are_sentences()) return;
  if (columns.boxes.empty() && file.find(columns.labels)->is_list) proposal.table.entry("task") = "multilabel";
  proposal.note(formatted("the images are in the column {}, and their classes in {}", columns.image, columns.labels));
}

class ParquetReader {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Read Parquet files as the Hugging Face hub has them: images with classes or boxes, or sentence pairs. The "
        "keys from `max_length` on are for sentences.");
    schema.example("root = 'demo:rows'\nsplit = 'val'");
    schema
        .param("root", split_.root,
               "A folder, such as hf://datasets/OWNER/NAME; one file; or several, as in train-{0..9}.parquet.")
        .required();
    schema.param("split", split_.name,
                 "The files' name without their numbers, or their folder, or `all`. `val` also finds `validation`.");
    split_.add_holdout_to(schema);
    columns_.add_to(schema);
    image_keys_.add_to(schema);
    pairs_.add_length_to(schema);
    pairs_.add_vocabularies_to(schema);
  }

  static Value recognize(const Value& request) {
    const ParquetSplits splits = parquet_splits_in(request["folder"].text());
    if (splits.empty()) return {};
    try {
      Proposal proposal(request, "Parquet files", 1, keys_of(splits));
      propose_columns(request, ParquetFile(splits.begin()->second[0].path), proposal);
      return proposal.table;
    } catch (const Refusal& refusal) {
      // The files may only describe the images that lie beside them.
      return Value::table({{"title", "Parquet"}, {"priority", -3}, {"doubt", refusal.what()}});
    }
  }

  void setup(Setup& setup) {
    std::vector<ParquetFile> files = open_files(setup);
    columns_.settle(files[0]);
    if (!columns_.are_sentences()) {
      images_ = std::make_unique<ParquetImages>(std::move(files), columns_, image_keys_, split_, setup);
      return;
    }
    for (const char* side : text::side_names) setup.add_field(side, Meaning::tokens);
    if (!split_.by_key) split_ = {split_.root};
    pairs_.open(sentences_of(files, columns_, setup.run), split_, setup);
  }

  std::int64_t count() const { return images_ ? std::int64_t(images_->count()) : pairs_.count(); }

  void read(std::int64_t index, Sample& sample) const {
    images_ ? images_->read(std::size_t(index), sample) : pairs_.read(index, sample);
  }

  std::span<const std::int64_t> labels(std::int64_t index) const {
    return images_ ? images_->labels(std::size_t(index)) : std::span<const std::int64_t>();
  }

  // The host asks no reader that has blocks.
  int length(std::int64_t index) const { return pairs_.length(index); }

  std::vector<std::int64_t> block_ends() const { return images_ ? images_->block_ends() : std::vector<std::int64_t>(); }
  void hold_block(std::int64_t block, int change) const { images_->blocks().hold(std::size_t(block), change); }
  void fetch_block(std::int64_t block) const { images_->blocks().find(std::size_t(block)); }

 private:
  std::vector<ParquetFile> open_files(Setup& setup) {
    const ParquetSplits splits = find_parquet_splits(split_.root);
    const std::string chosen = split_.choose(keys_of(splits), setup);
    if (chosen.empty() && splits.size() > 1) {
      throw Refusal(formatted("{} holds several splits\n  set `split` to one of: {}", split_.root.string(),
                              join_some(keys_of(splits))));
    }
    const std::vector<NumberedFile>& names = chosen.empty() ? splits.begin()->second : splits.at(chosen);
    for (const std::string& warning : check_numbering(names)) setup.warn(warning);
    std::vector<ParquetFile> files;
    const auto open = [&](std::size_t i) {
      require_parquet_file(names[i].path);
      return ParquetFile(names[i].path);
    };
    load_in_order(names.size(), shards_at_once, setup.run, open,
                  [&](std::size_t, const auto& get) { files.push_back(get()); });
    return files;
  }

  Split split_;
  ParquetColumns columns_;
  ParquetImageKeys image_keys_;
  std::unique_ptr<ParquetImages> images_;  // null for sentences
  text::PairReader pairs_;
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("parquet_reader", flowrun::read::ParquetReader)
