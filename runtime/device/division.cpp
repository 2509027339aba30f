#include "runtime/device/division.hpp"

#include <algorithm>
#include <flowrun/error.hpp>
#include <limits>
#include <map>
#include <numeric>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::runtime {
namespace {

// The least that a GPU should get. With less, launching the kernels takes as long as running them, so a further GPU
// adds only its exchange. These are reasoned from the shares of published recipes, and not measured.
constexpr std::int64_t least_samples = 16;
constexpr std::int64_t least_tokens = 2048;
constexpr std::int64_t least_sentences = 64;  // of about 32 tokens

std::size_t most_for_each(std::span<const Offer> offers) {
  std::size_t most = std::numeric_limits<std::size_t>::max();
  for (std::size_t rank = 0; rank < offers.size(); ++rank) {
    if (offers[rank].empty()) {
      throw Refusal(formatted("rank {} has no GPU, and others have\n  give it one, or use --devices cpu", rank));
    }
    const std::ptrdiff_t rivals = std::ranges::count(offers, offers[rank]);
    if (rivals > std::ssize(offers[rank])) {
      throw Refusal(
          formatted("rank {} is one of {} processes for {}\n  start at most one for each, or use --devices cpu", rank,
                    rivals, counted(std::ssize(offers[rank]), "GPU")));
    }
    most = std::min(most, offers[rank].size() / std::size_t(rivals));
  }
  return most;
}

}  // namespace

std::vector<std::size_t> divide_devices(std::span<const Offer> offers, std::size_t process,
                                        std::optional<int> replicas) {
  if (std::ranges::all_of(offers, &Offer::empty)) return {};
  const std::size_t most = most_for_each(offers);
  const std::size_t each = replicas ? std::max<std::size_t>(1, std::size_t(*replicas) / offers.size()) : most;
  if (each > most) {
    throw Refusal(formatted("{} need a GPU each, and can have {}\n  lower --replicas, or use --devices cpu",
                            counted(std::int64_t(each * offers.size()), "replica"), most * offers.size()));
  }
  std::map<std::string, std::size_t> owners;
  std::vector<std::size_t> own(each);
  for (std::size_t rank = 0; rank < offers.size(); ++rank) {
    const std::size_t first = each * std::size_t(std::ranges::count(offers.first(rank), offers[rank]));
    if (rank == process) std::iota(own.begin(), own.end(), first);
    for (const std::string& device : std::span(offers[rank]).subspan(first, each)) {
      const auto [owner, is_new] = owners.emplace(device, rank);
      if (is_new) continue;
      throw Refusal(formatted(
          "ranks {} and {} would take the same GPU\n  let the ranks of a host see the same GPUs, or each its own",
          owner->second, rank));
    }
  }
  return own;
}

Spread widest_spread(const BatchShape& batch) {
  Spread spread;
  const auto limit_to = [&](std::int64_t gpus, const std::string& reason) {
    const auto most = std::size_t(std::max<std::int64_t>(1, gpus));
    if (most < spread.gpus) spread = {most, reason};
  };
  const auto share_out = [&](std::int64_t count, const char* noun, std::int64_t least) {
    limit_to(count / least, formatted("a batch has {}, and a GPU with fewer than {} is likely to slow the step down",
                                      counted(count, noun), with_commas(least)));
  };
  if (batch.samples && batch.group > 1) {
    const std::int64_t groups = (*batch.samples + batch.group - 1) / batch.group;
    limit_to(groups, formatted("a batch has {} for BatchNorm, and a group of {} stays on one GPU",
                               counted(groups, "group"), batch.group));
  }
  if (batch.tokens) share_out(*batch.tokens, "token", least_tokens);
  if (batch.samples && batch.has_sentences) share_out(*batch.samples, "sentence", least_sentences);
  if (batch.samples && !batch.has_sentences) share_out(*batch.samples, "sample", least_samples);
  return spread;
}

}  // namespace flowrun::runtime
