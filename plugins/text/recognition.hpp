// Finds parallel text in a folder, for `flowrun init`.
#pragma once

#include <flowrun/value.hpp>

#include "plugins/text/corpus.hpp"

namespace flowrun::text {

// Files whose names differ only in a language, such as train.de and train.en.gz, or src-val.txt and tgt-val.txt.
Value recognize_corpus(const Value& request);

// The source's and the target's, among those `found` in the data called `name`.
BySide<std::string> choose_languages(const Value& request, const std::string& name, std::vector<std::string> found,
                                     std::vector<std::string>& notes);

}  // namespace flowrun::text
