// SentencePiece.
#pragma once

#include "plugins/text/vocabulary.hpp"

namespace flowrun::text {

std::unique_ptr<const Vocabulary> load_pieces(const std::filesystem::path& file);

// A model's file, of at most `size` pieces. `algorithm` is "unigram" or "bpe".
std::string train_pieces(const std::vector<std::string>& sentences, const std::string& algorithm, std::int64_t size);

}  // namespace flowrun::text
