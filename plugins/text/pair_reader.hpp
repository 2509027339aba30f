// Sentence pairs as samples, from two files of lines, through an index that is made once.
#pragma once

#include <flowrun/sample.hpp>

#include "plugins/text/pair_index.hpp"
#include "plugins/text/vocabulary_choice.hpp"

namespace flowrun::text {

class PairReader {
 public:
  // Their keys, in the order of the reference.
  void add_length_to(Schema& schema);
  void add_vocabularies_to(Schema& schema) { vocabularies_.add_to(schema); }

  // `share` has been chosen. It describes the samples in the stream, except for the fields `source` and `target`.
  void open(const BySide<std::filesystem::path>& files, const read::Split& share, Setup& setup);

  std::int64_t count() const { return index_.count(); }

  // With the end of the sentence, which a model adds.
  int length(std::int64_t index) const { return 1 + std::ranges::max(index_.lengths(index)); }

  void read(std::int64_t index, Sample& sample) const;

 private:
  void open_index(const std::filesystem::path& cache, Setup& setup);
  std::string describe_side(std::size_t side, Setup& setup) const;
  void tell_of_long_pairs(std::int64_t pairs, Setup& setup) const;
  void report_skipped(Setup& setup) const;

  Corpus corpus_;
  VocabularyChoice vocabularies_;
  IndexRecipe recipe_{.max_length = 250};
  PairIndex index_;
};

// The run's cache folder, or a Refusal.
std::filesystem::path folder_for_text(const Value& run);

}  // namespace flowrun::text
