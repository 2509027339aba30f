#include "plugins/train/same_meaning.hpp"

#include "formats/formatted.hpp"
#include "formats/json.hpp"

namespace flowrun::train {
namespace {

using contract::Normalization;

// Without spaces, so that it can follow a --set.
std::string rgb_text(const std::array<double, 3>& rgb) {
  if (rgb[0] == rgb[1] && rgb[0] == rgb[2]) return formatted("{:g}", rgb[0]);
  return formatted("[{:g},{:g},{:g}]", rgb[0], rgb[1], rgb[2]);
}

std::string normalization_text(const Normalization& normalization) {
  return formatted("mean {} and std {}", rgb_text(normalization.mean), rgb_text(normalization.std));
}

// Published figures are rounded in several ways: ImageNet's mean is (123, 117, 104) as well as (123.7, 116.3, 103.5).
bool are_alike(const Normalization& one, const Normalization& other) {
  for (std::size_t i = 0; i < 3; ++i) {
    if (std::abs(one.mean[i] - other.mean[i]) > 1.5 || std::abs(one.std[i] / other.std[i] - 1) > 0.02) return false;
  }
  return true;
}

}  // namespace

void require_same_meaning(const weights::Contents& file, const std::string& title, const contract::Stream& stream) {
  if (const Value& own = stream.architecture;
      !own.is_null() && !file.architecture.is_null() && own != file.architecture) {
    throw Refusal(formatted("the model of {} has {}, and this one {}\n  give this one the same, or use other weights",
                            title, to_json(file.architecture), to_json(own)));
  }
  for (const std::string& field : file.vocabularies.keys()) {
    if (stream.vocabularies[field].checksum == file.vocabularies[field].checksum) continue;
    throw Refusal(
        formatted("{0} was trained with another {1} vocabulary\n  set the reader's `{1}_vocabulary` to that one, "
                  "which lies in the run's attachments/, or beside an export",
                  title, field));
  }
}

void require_same_normalization(const weights::Contents& file, const Settings& settings, Setup& setup) {
  const auto fields = get_key(setup.stream, &contract::Stream::fields);
  if (!fields.contains("image")) return;
  const bool normalizes = fields["image"].normalization.has_value();
  const Normalization own = fields["image"].normalization.value_or(Normalization());
  const std::string title = settings.weights.string();
  if (!file.normalization) {
    return setup.note(
        formatted("{} does not say how its images were normalised; this run's get {}", title, normalization_text(own)));
  }
  if (are_alike(own, *file.normalization)) return;
  const std::string fault = formatted("{} was trained on images with {}, and this run's get {}", title,
                                      normalization_text(*file.normalization), normalization_text(own));
  if (!settings.check_normalization) return setup.warn(fault);
  std::string remedy = "end every chain's augmenters with a `normalize` stage that has this `mean` and `std`";
  if (normalizes) {
    remedy = "set `mean` and `std` in every chain's `normalize`, as with";
    for (const std::string& chain : {settings.run.node.substr(0, settings.run.node.find('.')), std::string("val")}) {
      remedy += formatted("\n    --set '{0}.normalize.mean={1}' --set '{0}.normalize.std={2}'", chain,
                          rgb_text(file.normalization->mean), rgb_text(file.normalization->std));
    }
  }
  throw Refusal(
      formatted("{}\n  {}\n  if the model scales its images itself, or the difference is meant, "
                "--set {}.check_normalization=false",
                fault, remedy, settings.run.node));
}

}  // namespace flowrun::train
