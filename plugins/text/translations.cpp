#include <flowrun/stage.hpp>

#include "formats/text.hpp"
#include "plugins/text/vocabulary.hpp"

namespace flowrun::text {
namespace {

class Translations {
 public:
  static void describe(Schema& schema) {
    schema.summary("Put a translator's tokens into words, for `flowrun predict`.");
  }

  void setup(Setup& setup) {
    if (!setup.run["pictures"].is_null() || !setup.run["min_score"].is_null()) {
      throw Refusal("a translator takes neither --out nor --min-score\n  leave them out, and redirect the output");
    }
    raw_ = setup.run["raw"].flag();
    vocabulary_ = Vocabulary::of_run(setup.run, "target");
    if (!vocabulary_) throw Refusal("the run has no target vocabulary");
  }

  Value interpret(const Sample& batch) const {
    const Field translations = batch.read("translation");
    Value list = Value::list();
    for (std::int64_t row = 0; row < translations.shape[0]; ++row) {
      const auto tokens = translations.row(row).values<const std::int64_t>();
      Value line = Value::table({{"translation", vocabulary_->decode(tokens)},
                                 {"score", batch.read("score").row(row).values<const float>()[0]}});
      if (raw_) line.entry("tokens") = Value::list(std::span(tokens.begin(), std::ranges::find(tokens, -1)));
      list.append(std::move(line));
    }
    return list;
  }

 private:
  std::unique_ptr<const Vocabulary> vocabulary_;
  bool raw_ = false;
};

}  // namespace
}  // namespace flowrun::text

FLOWRUN_STAGE("translations", flowrun::text::Translations)
