// A corpus as tokens, in files that are mapped into memory, so that opening it costs the same whatever its size.
//
//   lengths     for each pair, two uint16: the tokens of its source and of its target
//   entries     for each pair, two uint64: where it starts in `tokens`, and its line; then where `tokens` ends
//   tokens      for each pair, its int32 tokens, and perhaps its target's text
//   index.json  what `summary` gives
#pragma once

#include <flowrun/value.hpp>
#include <memory>

#include "formats/bytes.hpp"
#include "plugins/read/split.hpp"
#include "plugins/text/corpus.hpp"
#include "plugins/text/vocabulary.hpp"

namespace flowrun::text {

struct IndexRecipe {
  BySide<std::filesystem::path> vocabularies;
  int max_length = 0;
  bool with_references = false;
  read::Split share;
};

class PairIndex {
 public:
  struct Pair {
    std::int64_t line = 0;
    BySide<std::string_view> tokens;  // the bytes of int32s
    std::string_view reference;
  };

  static void write(const std::filesystem::path& folder, const Corpus& corpus, const IndexRecipe& recipe);

  PairIndex() = default;
  explicit PairIndex(const std::filesystem::path& folder);

  // `pairs`, `lines`, `fingerprint`; for each side, its `vocabulary` and its numbers of `tokens` and of `unknown` ones;
  // and under `skipped`, by kind, a `count` and the first `cases`, each with `side` and `line`.
  const Value& summary() const { return summary_; }

  std::int64_t count() const { return count_; }

  BySide<std::uint16_t> lengths(std::int64_t index) const {
    return load<BySide<std::uint16_t>>({lengths_.get() + 4 * index, 4});
  }

  Pair pair(std::int64_t index) const;

 private:
  std::filesystem::path folder_;
  Value summary_;
  std::int64_t count_ = 0;
  std::uint64_t token_bytes_ = 0;
  std::shared_ptr<const char> lengths_;
  std::shared_ptr<const char> entries_;
  std::shared_ptr<const char> tokens_;
};

}  // namespace flowrun::text
