#include "plugins/read/keypoint_keys.hpp"

#include <algorithm>
#include <array>
#include <flowrun/meaning.hpp>
#include <map>
#include <numeric>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::read {
namespace {

// COCO's people have a nose, and then a left and a right one of each of these. The sigmas are COCO's.
constexpr double nose_sigma = 0.026;
constexpr std::array<std::pair<const char*, double>, 8> paired_parts{{{"eye", 0.025},
                                                                      {"ear", 0.035},
                                                                      {"shoulder", 0.079},
                                                                      {"elbow", 0.072},
                                                                      {"wrist", 0.062},
                                                                      {"hip", 0.107},
                                                                      {"knee", 0.087},
                                                                      {"ankle", 0.089}}};

std::string plain_name(const std::string& name) {
  std::string plain = lower(name);
  std::erase_if(plain, [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
  return plain;
}

// None unless they are COCO's 17: by their names, in any order, or without names by COCO's order of left and right.
std::vector<double> coco_sigmas(const std::vector<std::string>& names, const std::vector<int>& mirror) {
  std::vector<std::string> parts{"nose"};
  std::vector<double> in_order{nose_sigma};
  std::vector<int> twins{0};
  for (const auto& [part, sigma] : paired_parts) {
    parts.insert(parts.end(), {std::string("left") + part, std::string("right") + part});
    in_order.insert(in_order.end(), 2, sigma);
    twins.insert(twins.end(), {int(twins.size()) + 1, int(twins.size())});
  }
  if (names.empty()) return mirror == twins ? in_order : std::vector<double>();
  if (!std::ranges::is_permutation(names, parts, {}, plain_name)) return {};
  std::vector<double> sigmas(names.size());
  std::ranges::transform(names, sigmas.begin(), [&](const std::string& name) {
    return in_order[std::size_t(std::ranges::find(parts, plain_name(name)) - parts.begin())];
  });
  return sigmas;
}

std::vector<int> without_sides(std::size_t count) {
  std::vector<int> twins(count);
  std::iota(twins.begin(), twins.end(), 0);
  return twins;
}

// Twins differ only in a "left" for a "right", or in an "l" for an "r". None if there are no twins, or if a side
// lacks its twin or has several.
std::vector<int> mirror_by_names(const std::vector<std::string>& names) {
  std::map<std::string, int> numbers;
  for (const std::string& name : names) numbers.emplace(plain_name(name), int(numbers.size()));
  if (numbers.size() != names.size()) return {};
  std::vector<int> twins = without_sides(names.size());
  const auto twin_of = [&](int number) -> int& { return twins[std::size_t(number)]; };
  for (const auto& [name, number] : numbers) {
    for (std::size_t at = 0; (at = name.find('l', at)) != std::string::npos; ++at) {
      const bool is_word = name.compare(at, 4, "left") == 0;
      const auto twin = numbers.find(std::string(name).replace(at, is_word ? 4 : 1, is_word ? "right" : "r"));
      if (twin == numbers.end()) continue;
      if (twin_of(number) != number || twin_of(twin->second) != twin->second) return {};
      std::swap(twin_of(number), twin_of(twin->second));
    }
  }
  for (const auto& [name, number] : numbers) {
    const bool has_side = name.find("left") != std::string::npos || name.find("right") != std::string::npos;
    if (has_side && twin_of(number) == number) return {};
  }
  return std::ranges::is_sorted(twins) ? std::vector<int>() : twins;
}

std::vector<int> mirror_by_pairs(const TextMap& pairs, const std::vector<std::string>& names) {
  const auto number_of = [&](const std::string& name) {
    const auto found = std::ranges::find(names, name);
    if (found != names.end()) return std::size_t(found - names.begin());
    throw Refusal(formatted("`keypoint_pairs` names \"{}\", which is no keypoint\n  {}they are: {}", name,
                            did_you_mean(name, names), join_some(names, 30)));
  };
  std::vector<int> twins = without_sides(names.size());
  for (const auto& [first, second] : pairs) {
    const std::size_t one = number_of(first);
    const std::size_t other = number_of(second);
    twins[one] = int(other);
    twins[other] = int(one);
    if (is_mirror(twins)) continue;
    throw Refusal(
        formatted("`keypoint_pairs` gives \"{}\" or \"{}\" a second twin\n  name each keypoint once", first, second));
  }
  return twins;
}

}  // namespace

bool is_mirror(const std::vector<int>& twins) {
  for (int number = 0; const int twin : twins) {
    if (twin < 0 || twin >= std::ssize(twins) || twins[std::size_t(twin)] != number++) return false;
  }
  return true;
}

void KeypointKeys::add_to(Schema& schema) {
  schema.param("keypoint_names", names, "The keypoints' names, in order. If empty, the files' own, or 0, 1 and so on.");
  schema.param("keypoint_pairs", pairs,
               "The keypoints that a mirror swaps, as in { left_eye = \"right_eye\" }, or {} if none has a side. If "
               "not set, they come from the files, or from names with left and right.");
  schema
      .param("keypoint_sigmas", sigmas,
             "Each keypoint's spread in COCO's keypoint similarity, or one for all. If empty, COCO's for its 17.")
      .above(0);
}

contract::FieldDescription KeypointKeys::describe(const WrittenKeypoints& written) const {
  const auto require_all = [&](const char* key, std::size_t count) {
    if (count == 0 || count == written.count) return;
    throw Refusal(formatted("`{}` has {} for {}\n  give it one for each, or remove it", key,
                            counted(std::int64_t(count), "value"), counted(std::int64_t(written.count), "keypoint")));
  };
  require_all("keypoint_names", names.size());
  if (sigmas.size() > 1) require_all("keypoint_sigmas", sigmas.size());
  if (!names.empty() && names != written.names && std::ranges::is_permutation(names, written.names)) {
    throw Refusal(formatted("`keypoint_names` cannot change the files' order, which is {}\n  remove it",
                            join_some(written.names, 30)));
  }
  const std::vector<std::string>& known = names.empty() ? written.names : names;
  contract::FieldDescription field{.meaning = name_of(Meaning::keypoints), .names = known};
  while (field.names.size() < written.count) field.names.push_back(std::to_string(field.names.size()));
  field.mirror = pairs                    ? mirror_by_pairs(*pairs, field.names)
                 : written.mirror.empty() ? mirror_by_names(known)
                                          : written.mirror;
  field.sigmas = sigmas.empty() ? coco_sigmas(known, field.mirror) : sigmas;
  if (sigmas.size() == 1) field.sigmas.assign(written.count, sigmas[0]);
  return field;
}

}  // namespace flowrun::read
