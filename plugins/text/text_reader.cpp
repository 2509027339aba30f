#include <flowrun/stage.hpp>

#include "plugins/text/pair_reader.hpp"
#include "plugins/text/recognition.hpp"

namespace flowrun::text {
namespace {

class TextReader {
 public:
  void describe(Schema& schema) {
    schema
        .summary(
            "Read sentence pairs from two files, plain or gzip, through an index that it makes once. For an evaluator, "
            "a pair also has its `reference` text.")
        .makes("source", Meaning::tokens)
        .makes("target", Meaning::tokens);
    schema.example("source = 'demo:phrases/val.source'\ntarget = 'demo:phrases/val.target'");
    schema.param("source", files_[0], "A sentence on each line, in UTF-8.").required();
    schema.param("target", files_[1], "Their translations, line by line.").required();
    pairs_.add_length_to(schema);
    schema.param("split", share_.name, "With a `holdout`: which side of it. A hash of the source line decides.")
        .one_of({"all", "train", "val"});
    share_.add_holdout_to(schema);
    pairs_.add_vocabularies_to(schema);
  }

  static Value recognize(const Value& request) { return recognize_corpus(request); }

  void setup(Setup& setup) {
    share_.root = files_[0];
    share_.choose({}, setup);
    pairs_.open(files_, share_, setup);
  }

  std::int64_t count() const { return pairs_.count(); }
  int length(std::int64_t index) const { return pairs_.length(index); }
  void read(std::int64_t index, Sample& sample) const { pairs_.read(index, sample); }

 private:
  BySide<std::filesystem::path> files_;
  read::Split share_;
  PairReader pairs_;
};

}  // namespace
}  // namespace flowrun::text

FLOWRUN_STAGE("text_reader", flowrun::text::TextReader)
