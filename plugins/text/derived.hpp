// What is made from a corpus once, and kept in the cache folder.
#pragma once

#include "plugins/text/corpus.hpp"

namespace flowrun::text {

// A folder that `make` has filled, now or earlier. `recipe` holds all that it depends on beside the corpus. Of
// processes that start together one makes it, and it replaces all that was made of the files' earlier contents.
std::filesystem::path derive(const std::filesystem::path& cache, const Corpus& corpus, const std::string& recipe,
                             const std::function<void(const std::filesystem::path&)>& make);

}  // namespace flowrun::text
