#include "plugins/read/split_names.hpp"

#include <algorithm>
#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::read {
namespace {

std::vector<std::string> words_in(std::string_view name) {
  std::string letters = lower(name);
  std::ranges::replace_if(letters, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');
  return split(letters, ' ');
}

constexpr const char* flags_remedy = "choose with --train NAME and --val NAME";

std::optional<std::string> given(const Value& request, const char* key) {
  return request.contains(key) ? std::optional(request[key].text()) : std::nullopt;
}

// As for Pascal VOC, `trainval` is for training if there is a `test` to validate on.
std::optional<std::string> training_split(const Value& request, std::span<const std::string> splits) {
  if (request.contains("train")) return given(request, "train");
  const auto has = [&](SplitRole role) { return std::ranges::count(splits, role, role_of) > 0; };
  const bool takes_both =
      has(SplitRole::trainval) && (!has(SplitRole::train) || (has(SplitRole::test) && !request.contains("val")));
  return name_for(takes_both ? SplitRole::trainval : SplitRole::train, splits, flags_remedy);
}

std::optional<std::string> validation_split(const Value& request, std::span<const std::string> splits,
                                            const std::string& training) {
  if (request.contains("val")) return given(request, "val");
  std::optional<std::string> name;
  if (role_of(training) != SplitRole::trainval) name = name_for(SplitRole::val, splits, flags_remedy);
  if (!name) name = name_for(SplitRole::test, splits, flags_remedy);
  return name != training ? name : std::nullopt;
}

}  // namespace

bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  const std::vector<std::string> own = words_in(name);
  return std::ranges::find_first_of(own, words) != own.end();
}

SplitRole role_of(std::string_view name) {
  const auto has = [&](std::initializer_list<std::string_view> any) { return has_word(name, any); };
  const bool trains = has({"train", "training"});
  const bool validates = has({"val", "valid", "validation", "dev", "newsdev"});
  if (has({"trainval"}) || (trains && validates)) return SplitRole::trainval;
  if (trains) return SplitRole::train;
  if (has({"test", "testing", "eval", "newstest", "tst"})) return SplitRole::test;
  return validates ? SplitRole::val : SplitRole::none;
}

std::optional<std::string> name_for(SplitRole role, std::span<const std::string> names, const char* remedy) {
  std::vector<std::string> found;
  std::ranges::copy_if(names, std::back_inserter(found),
                       [&](const std::string& name) { return role_of(name) == role; });
  const auto is_plain = [](const std::string& name) { return words_in(name).size() == 1; };
  if (std::ranges::count_if(found, is_plain) == 1) return *std::ranges::find_if(found, is_plain);
  if (found.size() > 1) {
    throw Refusal(formatted("the split for {} could be any of {}\n  {}",
                            role < SplitRole::val ? "training" : "validation", join_some(found), remedy));
  }
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

std::optional<std::filesystem::path> given_path(const Value& request, const char* key) {
  const std::optional<std::string> path = given(request["with"], key);
  return path ? std::optional(storage::absolute(*path)) : std::nullopt;
}

Proposal::Proposal(const Value& request, const std::string& title, int priority, std::span<const std::string> splits)
    : table(Value::table({{"title", title}, {"priority", priority}})) {
  set("root", request["folder"]);
  const std::optional<std::string> training = training_split(request, splits);
  const std::optional<std::string> validation = training ? validation_split(request, splits, *training) : std::nullopt;
  if (training && validation) {
    if (training == validation) {
      throw Refusal(formatted("{} would be for training and validation both\n  {}", *training, flags_remedy));
    }
    table.entry("train").entry("split") = *training;
    table.entry("val").entry("split") = *validation;
    const bool could_do_without = std::ranges::count(splits, SplitRole::train, role_of) == 1 &&
                                  std::ranges::count(splits, SplitRole::val, role_of) == 1;
    if (role_of(*training) == SplitRole::trainval && could_do_without && !request.contains("train")) {
      table.entry("other_training") = *std::ranges::find(splits, SplitRole::train, role_of);
    }
    if (splits.size() > 2 || role_of(*validation) == SplitRole::test) {
      note(formatted("of the splits {}, it trains on {} and validates on {}; --train and --val choose others",
                     join_some(splits), *training, *validation));
    }
    return;
  }
  if (request.contains("train") || request.contains("val") || splits.size() > 1) {
    throw Refusal(formatted("it cannot tell which split is for {}; it found {}\n  {}",
                            training ? "validation" : "training", splits.empty() ? "none" : join_some(splits),
                            flags_remedy));
  }
  for (const char* chain : {"train", "val"}) table.entry(chain).entry("split") = chain;
  set("holdout", request["holdout"]);
}

void Proposal::set(const std::string& key, const Value& value) {
  for (const char* chain : {"train", "val"}) table.entry(chain).entry(key) = value;
}

}  // namespace flowrun::read
