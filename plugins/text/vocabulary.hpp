// Between text and token numbers: by a list of words, or by a SentencePiece model.
#pragma once

#include <filesystem>
#include <flowrun/value.hpp>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace flowrun::text {

// Every list of words starts with these two.
inline constexpr std::string_view unknown_word = "<unk>";
inline constexpr std::string_view end_word = "</s>";

class Vocabulary {
 public:
  // Appends a line's tokens. It may remember what it has seen, so each thread needs its own.
  using Encoder = std::function<void(std::string_view line, std::vector<std::int32_t>& tokens)>;

  virtual ~Vocabulary() = default;

  // The contents tell the kind. In a list, a word may be followed by anything, such as its count.
  static std::unique_ptr<const Vocabulary> load(const std::filesystem::path& file);

  // The run's own, for "source" or "target". Null if it has none.
  static std::unique_ptr<const Vocabulary> of_run(const Value& run, const std::string& side);

  // `size`; `end`, the token that ends a sentence and starts the decoder; `unknown`; and `checksum`.
  const Value& description() const { return description_; }

  virtual Encoder encoder() const = 0;

  // Up to the first negative token.
  virtual std::string decode(std::span<const std::int64_t> tokens) const = 0;

 protected:
  Value description_;
};

// What a side's vocabulary is attached as: SIDE.vocab for words, and SIDE.model for SentencePiece.
std::string attachment_name(const std::string& side, const std::filesystem::path& file);

// Empty if the run has none.
std::filesystem::path attached_vocabulary(const Value& run, const std::string& side);

}  // namespace flowrun::text
