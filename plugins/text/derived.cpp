#include "plugins/text/derived.hpp"

#include <flowrun/error.hpp>

#include "formats/checksum.hpp"
#include "formats/formatted.hpp"
#include "formats/made_once.hpp"

namespace flowrun::text {

std::filesystem::path derive(const std::filesystem::path& cache, const Corpus& corpus, const std::string& recipe,
                             const std::function<void(const std::filesystem::path&)>& make) {
  const std::string name = formatted("{:016x}", checksum(corpus.files[0].string() + '\0' + corpus.files[1].string()));
  const std::string stamp = corpus.stamp();
  return made_once(cache / "text" / name, stamp, recipe, [&](const std::filesystem::path& partial) {
    make(partial);
    if (corpus.stamp() == stamp) return;
    throw Refusal(formatted("{} or {} has changed while it was read\n  run this again once both are complete",
                            corpus.files[0].string(), corpus.files[1].string()));
  });
}

}  // namespace flowrun::text
