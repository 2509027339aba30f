#include "plugins/models/translation/search.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/error.hpp>
#include <utility>

namespace flowrun::models {
namespace {

struct Hypothesis {
  std::int64_t parent = 0;
  Translation so_far;  // whose score is not yet divided
};

class Beam {
 public:
  Beam(std::int64_t sentence, std::int64_t limit, const SearchSettings& settings)
      : limit_(limit), settings_(&settings) {
    if (limit > 0) open_.push_back({sentence, {}});
  }

  const std::vector<Hypothesis>& open() const { return open_; }
  const Translation& best() const { return best_; }

  // Its hypotheses are those from `first` on.
  void extend(const Continuations& found, std::int64_t first) {
    std::vector<std::pair<double, std::size_t>> ranked;
    const auto width = std::size_t(found.width);
    for (std::size_t i = 0; i < open_.size() * width; ++i) {
      const float score = found.scores[std::size_t(first) * width + i];
      if (std::isnan(score)) {
        throw Error("the model's logits are not finite\n  lower optimizer.learning_rate, or set clip_norm");
      }
      ranked.emplace_back(-(open_[i / width].so_far.score + score), i);
    }
    std::ranges::sort(ranked);
    std::vector<Hypothesis> next;
    for (std::size_t rank = 0; rank < ranked.size() && std::ssize(next) < settings_->beam; ++rank) {
      const auto [negated, i] = ranked[rank];
      Translation longer{open_[i / width].so_far.tokens, -negated};
      if (const std::int64_t token = found.tokens[std::size_t(first) * width + i]; token != settings_->end) {
        longer.tokens.push_back(token);
        next.push_back({first + std::int64_t(i / width), std::move(longer)});
      } else if (std::cmp_less(rank, settings_->beam)) {
        finish(longer, longer.tokens.size() + 1);
      }
    }
    if (!next.empty() && finished_ < settings_->beam && std::ssize(next[0].so_far.tokens) >= limit_) {
      finish(next[0].so_far, std::size_t(limit_));
      next.clear();
    }
    open_ = finished_ < settings_->beam ? std::move(next) : std::vector<Hypothesis>();
  }

 private:
  void finish(const Translation& whole, std::size_t length) {
    const double score = whole.score / std::pow(double(length), settings_->length_penalty);
    if (finished_++ == 0 || score > best_.score) best_ = {whole.tokens, score};
  }

  std::int64_t limit_;
  const SearchSettings* settings_;
  std::vector<Hypothesis> open_;
  std::int64_t finished_ = 0;
  Translation best_;
};

}  // namespace

std::vector<Translation> search(std::span<const std::int64_t> limits, const SearchSettings& settings,
                                const Advance& advance) {
  std::vector<Beam> beams;
  for (const std::int64_t limit : limits) beams.emplace_back(std::ssize(beams), limit, settings);
  while (true) {
    std::vector<std::int64_t> parents;
    std::vector<std::int64_t> tokens;
    for (const Beam& beam : beams) {
      for (const auto& [parent, so_far] : beam.open()) {
        parents.push_back(parent);
        tokens.push_back(so_far.tokens.empty() ? settings.end : so_far.tokens.back());
      }
    }
    if (parents.empty()) break;
    // One more than the beam, since one of them may be the end.
    const Continuations found = advance(parents, tokens, settings.beam + 1);
    for (std::int64_t first = 0; Beam& beam : beams) {
      beam.extend(found, std::exchange(first, first + std::ssize(beam.open())));
    }
  }
  std::vector<Translation> translations(beams.size());
  std::ranges::transform(beams, translations.begin(), &Beam::best);
  return translations;
}

}  // namespace flowrun::models
