#include "plugins/text/learning.hpp"

#include <algorithm>
#include <flowrun/random.hpp>
#include <format>
#include <future>
#include <queue>

#include "formats/text.hpp"
#include "plugins/text/pieces.hpp"
#include "plugins/text/word_table.hpp"

namespace flowrun::text {
namespace {

struct WordCounts {
  WordTable words;
  std::vector<std::int64_t> counts;

  void add(std::string_view word, std::int64_t count) {
    const auto number = std::size_t(words.add(word));
    if (number == counts.size()) counts.push_back(0);
    counts[number] += count;
  }

  void absorb(const WordCounts& other) {
    for (std::int32_t i = 0; i < other.words.size(); ++i) add(other.words.word(i), other.counts[std::size_t(i)]);
  }

  // The most frequent first, as sampled softmax expects them.
  std::string listing(std::int64_t size, std::int64_t min_count) const {
    std::vector<std::pair<std::int64_t, std::string_view>> ranked;
    for (std::int32_t i = 0; i < words.size(); ++i) {
      const std::int64_t count = counts[std::size_t(i)];
      const std::string_view word = words.word(i);
      if (count >= min_count && word != unknown_word && word != end_word) ranked.emplace_back(-count, word);
    }
    if (ranked.empty()) {
      throw Refusal(std::format("no word comes {} or more in lines of UTF-8\n  check the files{}",
                                counted(min_count, "time"), min_count > 1 ? ", or lower `min_count`" : ""));
    }
    std::ranges::sort(ranked);
    ranked.resize(std::min(ranked.size(), std::size_t(size) - 2));
    std::string text = std::format("{}\n{}\n", unknown_word, end_word);
    for (const auto& [negated, word] : ranked) text.append(word).append("\t").append(std::to_string(-negated)) += '\n';
    return text;
  }
};

// Calls `use(thread, slot, number, line)`. With a shared vocabulary both sides go into slot 0.
template <class Use>
void scan_lines(const Corpus& corpus, const VocabularyRecipe& recipe, const Use& use) {
  corpus.scan([&](std::size_t thread, const PairBlock& block) {
    block.for_each_pair([&](std::int64_t number, const BySide<std::string_view>& lines) {
      for (std::size_t side = 0; side < 2; ++side) {
        if (recipe.wanted[side] && is_utf8(lines[side])) use(thread, recipe.shared ? 0 : side, number, lines[side]);
      }
    });
    return nullptr;
  });
}

// Calls `make(slot)` for each that is wanted, both at once if there are threads for it.
template <class Make>
BySide<std::string> for_both(const Corpus& corpus, const VocabularyRecipe& recipe, const Make& make) {
  const auto launch = corpus.threads > 1 ? std::launch::async : std::launch::deferred;
  auto second = std::async(launch, [&] { return recipe.wanted[1] && !recipe.shared ? make(1) : ""; });
  const std::string first = recipe.wanted[0] ? make(0) : "";
  return {first, recipe.shared ? first : second.get()};
}

BySide<std::string> learn_words(const Corpus& corpus, const VocabularyRecipe& recipe) {
  std::vector<BySide<WordCounts>> counts(static_cast<std::size_t>(corpus.threads));
  scan_lines(corpus, recipe, [&](std::size_t thread, std::size_t slot, std::int64_t, std::string_view line) {
    for_each_word(line, [&](std::string_view word) { counts[thread][slot].add(word, 1); });
  });
  return for_both(corpus, recipe, [&](std::size_t slot) {
    for (std::size_t thread = 1; thread < counts.size(); ++thread) {
      counts[0][slot].absorb(std::exchange(counts[thread][slot], {}));
    }
    return counts[0][slot].listing(recipe.sizes[slot], recipe.min_count);
  });
}

// From the lines with the lowest hashes of their numbers, which are an even sample.
BySide<std::string> learn_pieces(const Corpus& corpus, const VocabularyRecipe& recipe) {
  constexpr std::size_t most_lines = 500'000;
  std::mutex mutex;
  BySide<std::priority_queue<std::pair<std::uint64_t, std::string>>> chosen;
  scan_lines(corpus, recipe, [&](std::size_t, std::size_t slot, std::int64_t number, std::string_view line) {
    const std::uint64_t hash = flowrun_random(0, std::uint64_t(number));
    const std::scoped_lock lock(mutex);
    auto& heap = chosen[slot];
    if (heap.size() == most_lines && hash > heap.top().first) return;
    heap.emplace(hash, line);
    if (heap.size() > most_lines) heap.pop();
  });
  return for_both(corpus, recipe, [&](std::size_t slot) {
    std::vector<std::string> sentences;
    for (; !chosen[slot].empty(); chosen[slot].pop()) {
      std::ranges::replace_if(sentences.emplace_back(chosen[slot].top().second), is_gap, ' ');
    }
    return train_pieces(sentences, recipe.tokenizer, recipe.sizes[slot]);
  });
}

}  // namespace

BySide<std::string> learn_vocabularies(const Corpus& corpus, const VocabularyRecipe& recipe) {
  return recipe.tokenizer == "words" ? learn_words(corpus, recipe) : learn_pieces(corpus, recipe);
}

}  // namespace flowrun::text
