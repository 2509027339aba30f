#include <flowrun/task.hpp>

#include "formats/bytes.hpp"
#include "plugins/tasks/translation/bleu.hpp"
#include "plugins/text/vocabulary.hpp"

namespace flowrun::tasks {
namespace {

class Translation {
 public:
  static void describe(Schema& schema) {
    schema.summary("Score a model's `translation` by BLEU, and put its tokens into words.");
  }

  static TaskDisplay display() {
    return {.titles = Value::table({{"bleu", "BLEU"}, {"badness", "word error rate"}}),
            .styles = {{"cross_entropy", {.hidden = true}}},
            .text = "translation"};
  }

  void setup(Setup& setup) {
    source_ = text::Vocabulary::of_run(setup.run, "source");
    target_ = text::Vocabulary::of_run(setup.run, "target");
    searches_ = !setup.run[&contract::Run::trained][&contract::Stream::skips_search].flag();
    raw_ = setup.run[&contract::Run::raw].flag();
  }

  // The model logs `perplexity` and `accuracy` itself.
  Value goals() const {
    if (!searches_) return Value::table({{"perplexity", "min"}, {"accuracy", "max"}});
    if (!target_) throw Refusal("BLEU needs a target vocabulary\n  use a `text_reader`");
    return Value::table({{"bleu", "max"}, {"bleu_tokenized", "max"}, {"perplexity", "min"}, {"accuracy", "max"}});
  }

  void add(const Sample& batch) {
    if (!searches_) return;
    const Field references = batch.read("reference");
    for (std::int64_t row = 0; row < references.shape[0]; ++row) {
      const std::string hypothesis = translation_of(batch, row);
      const std::string_view reference = text_of(references, row);
      standard_.add(text::tokenize_13a(hypothesis), text::tokenize_13a(reference));
      as_it_is_.add(hypothesis, reference);
    }
  }

  // Not by BLEU, which is 0 for any sentence of fewer than four words.
  std::vector<double> badness(const Sample& batch) const {
    std::vector<double> rates;
    if (!searches_) return rates;
    const Field references = batch.read("reference");
    for (std::int64_t row = 0; row < references.shape[0]; ++row) {
      rates.push_back(text::word_error_rate(translation_of(batch, row), text_of(references, row)));
    }
    return rates;
  }

  Value finish() {
    if (!searches_) return {};
    return Value::table(
        {{"bleu", std::exchange(standard_, {}).score()}, {"bleu_tokenized", std::exchange(as_it_is_, {}).score()}});
  }

  Value predict(const Sample& batch, std::int64_t row) const {
    Value line = Value::table({{"translation", translation_of(batch, row)},
                               {"score", batch.read("score").row(row).values<const float>()[0]}});
    const std::span<const std::int64_t> tokens = tokens_of(batch, "translation", row);
    if (raw_) line.entry("tokens") = Value::list(std::span(tokens.begin(), std::ranges::find(tokens, -1)));
    return line;
  }

  Value show(const Sample& batch, std::int64_t row) const {
    Value shown;
    if (source_ && batch.find("source")) shown.entry("text") = source_->decode(tokens_of(batch, "source", row));
    if (target_ && batch.find("target")) shown.entry("truth") = target_->decode(tokens_of(batch, "target", row));
    if (target_ && batch.find("translation")) shown.entry("prediction") = translation_of(batch, row);
    return shown;
  }

 private:
  static std::string_view text_of(const Field& field, std::int64_t row) {
    const std::string_view padded = characters(field.row(row).bytes());
    return padded.substr(0, padded.find('\0'));
  }

  static std::span<const std::int64_t> tokens_of(const Sample& batch, const char* field, std::int64_t row) {
    return batch.read(field).row(row).values<const std::int64_t>();
  }

  std::string translation_of(const Sample& batch, std::int64_t row) const {
    if (!target_) throw Refusal("the run has no target vocabulary");
    return target_->decode(tokens_of(batch, "translation", row));
  }

  std::unique_ptr<const text::Vocabulary> source_;
  std::unique_ptr<const text::Vocabulary> target_;
  bool searches_ = true;
  bool raw_ = false;
  text::Bleu standard_;
  text::Bleu as_it_is_;
};

}  // namespace
}  // namespace flowrun::tasks

FLOWRUN_TASK_STAGE("translation", flowrun::tasks::Translation)
