#include "plugins/text/recognition.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/storage.hpp>
#include <set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/folder.hpp"
#include "plugins/read/split_names.hpp"
#include "plugins/text/corpus.hpp"

namespace flowrun::text {
namespace {

namespace fs = std::filesystem;

// File names by split and language.
using Corpora = std::map<std::string, std::map<std::string, std::string>>;

bool is_language(const std::string& word) {
  static const std::set<std::string> sides{"src", "tgt", "trg",     "source", "target", "eng",    "deu",
                                           "fra", "spa", "english", "german", "french", "spanish"};
  static const std::set<std::string> file_types{"md", "py", "sh", "js", "xz", "db", "cc", "cu", "pb", "rb"};
  const auto is_letter = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  return sides.contains(word) ||
         (word.size() == 2 && std::ranges::all_of(word, is_letter) && !file_types.contains(word));
}

// The language is the name's last word or its first.
void add_file(const std::string& file, Corpora& corpora) {
  std::string name = file;
  for (const std::string_view extension : {".gz", ".txt"}) {
    if (lower(name).ends_with(extension)) name.erase(name.size() - extension.size());
  }
  const std::size_t first = name.find_first_of("._-");
  const std::size_t last = name.find_last_of("._-");
  if (const std::string word = lower(name.substr(last + 1)); is_language(word)) {
    corpora[last == std::string::npos ? "all" : name.substr(0, last)].emplace(word, file);
  } else if (first != std::string::npos && is_language(lower(name.substr(0, first))) &&
             (lower(file).find(".txt") != std::string::npos ||
              read::role_of(name.substr(last + 1)) != read::SplitRole::none)) {
    corpora[name.substr(first + 1)].emplace(lower(name.substr(0, first)), file);
  }
}

Corpora corpora_in(const fs::path& folder) {
  std::set<std::string> files;
  storage::for_each_entry(folder, [&](const storage::Entry& entry) {
    if (!entry.name.starts_with('.') && entry.is_file()) files.emplace(entry.name);
  });
  Corpora corpora;
  for (const std::string& file : files) add_file(file, corpora);
  std::erase_if(corpora, [](const auto& corpus) {
    return corpus.second.size() < 2 || lower(corpus.first).find("vocab") != std::string::npos ||
           lower(corpus.first).starts_with("dict");
  });
  return corpora;
}

// In the folder, in those of its splits, or in one of several that hold the same files, as raw/ and tokenized/ do.
Corpora find_corpora(fs::path& folder, std::vector<std::string>& notes) {
  Corpora corpora = corpora_in(folder);
  if (!corpora.empty()) return corpora;
  std::map<std::string, Corpora> versions;
  for (const fs::path& below : read::list_folders(folder)) {
    const std::string name = below.filename().string();
    const Corpora found = corpora_in(below);
    if (found.size() == 1 && read::role_of(name) != read::SplitRole::none) {
      for (const auto& [language, file] : found.begin()->second) {
        corpora[name][language] = formatted("{}/{}", name, file);
      }
    } else if (!found.empty()) {
      versions[name] = found;
    }
  }
  const auto is_like_the_first = [&](const auto& version) { return version.second == versions.begin()->second; };
  if (!corpora.empty() || versions.size() < 2 || !std::ranges::all_of(versions, is_like_the_first)) return corpora;
  auto chosen =
      std::ranges::find_if(versions, [](const auto& version) { return lower(version.first).starts_with("tok"); });
  if (chosen == versions.end()) chosen = versions.begin();
  notes.push_back(formatted("the folders {} hold the same files, and it takes {}; for another, name that as the folder",
                            join_some(read::keys_of(versions)), chosen->first));
  folder /= chosen->first;
  return chosen->second;
}

// A tokenizer parts the last mark of a sentence from its word.
bool is_tokenized(const fs::path& file) {
  const Lines lines = LineReader(file).take(200);
  std::int64_t parted = 0;
  for (std::string_view rest = lines.text; !rest.empty();) {
    const std::string_view line = trim(pop_line(rest));
    if (line.ends_with(" .") || line.ends_with(" ?") || line.ends_with(" !")) ++parted;
  }
  return 2 * parted > lines.count;
}

}  // namespace

BySide<std::string> choose_languages(const Value& request, const std::string& name, std::vector<std::string> found,
                                     std::vector<std::string>& notes) {
  if (request.contains("languages")) {
    return {lower(request["languages"].items().at(0).text()), lower(request["languages"].items().at(1).text())};
  }
  if (found.size() > 2) {
    throw Refusal(formatted("{} is in the languages {}\n  choose two with --languages {},{}", name, join(found),
                            found[0], found[1]));
  }
  if (found[0] == "src" || found[0] == "source") return {found[0], found[1]};
  const auto is_named = [&](int first) {
    return lower(name).find(found[first] + "-" + found[1 - first]) != std::string::npos;
  };
  if (!is_named(0) && (is_named(1) || found[0] == "en" || found[0].starts_with("eng"))) std::swap(found[0], found[1]);
  notes.push_back(
      formatted("it translates from {0} into {1}; --languages {1},{0} turns that round", found[0], found[1]));
  return {found[0], found[1]};
}

Value recognize_corpus(const Value& request) {
  fs::path folder = request["folder"].text();
  std::vector<std::string> notes;
  const Corpora corpora = find_corpora(folder, notes);
  if (corpora.empty()) return {};
  read::Proposal proposal(request, "parallel text", 0, read::keys_of(corpora));
  const bool holds_out = proposal.table["train"].contains("holdout");
  BySide<std::string> languages;
  for (const char* chain : {"train", "val"}) {
    const auto corpus = holds_out ? corpora.begin() : corpora.find(proposal.split(chain));
    if (corpus == corpora.end()) {
      throw Refusal(formatted("there is no split \"{}\"\n  choose among {}", proposal.split(chain),
                              join_some(read::keys_of(corpora))));
    }
    const auto& [name, files] = *corpus;
    if (languages[0].empty()) languages = choose_languages(request, name, read::keys_of(files), notes);
    Value keys = Value::table();
    for (std::size_t side = 0; side < 2; ++side) {
      if (!files.contains(languages[side])) {
        throw Refusal(formatted("{} is not in {}, but in {}\n  choose with --languages SOURCE,TARGET", name,
                                languages[side], join(read::keys_of(files))));
      }
      keys.entry(side_names[side]) = (folder / files.at(languages[side])).string();
    }
    if (holds_out) {
      // Some thousand pairs are enough to validate on, and each takes a search.
      const double enough = std::ceil(3e5 / double(1 + storage::status(keys["source"].text()).size) * 1e4) / 1e4;
      keys.entry("split") = chain;
      keys.entry("holdout") =
          request["holdout_is_given"].flag() ? request["holdout"].real() : std::min(request["holdout"].real(), enough);
    }
    proposal.table.entry(chain) = keys;
  }
  Value& training = proposal.table.entry("train");
  const bool by_words = is_tokenized(training["source"].text()) && is_tokenized(training["target"].text());
  training.entry("tokenizer") = by_words ? "words" : "unigram";
  training.entry("vocabulary_size") = 8000;
  for (const std::string& note : notes) proposal.note(note);
  proposal.table.entry("languages") = Value::list(languages);
  return proposal.table;
}

}  // namespace flowrun::text
