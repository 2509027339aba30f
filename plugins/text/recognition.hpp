// Finds parallel text in a folder, for `flowrun init`.
#pragma once

#include <flowrun/value.hpp>

namespace flowrun::text {

// Files whose names differ only in a language, such as train.de and train.en.gz, or src-val.txt and tgt-val.txt.
Value recognize_corpus(const Value& request);

}  // namespace flowrun::text
