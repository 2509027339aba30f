#include "plugins/text/pair_reader.hpp"

#include <chrono>

#include "formats/checksum.hpp"
#include "formats/digest.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/text/derived.hpp"

namespace flowrun::text {

namespace fs = std::filesystem;

fs::path folder_for_text(const Value& run) {
  if (!run.contains(&contract::Run::cache)) throw Refusal("it needs a folder for its index\n  set FLOWRUN_CACHE");
  return run[&contract::Run::cache].text();
}

void PairReader::add_length_to(Schema& schema) {
  schema.param("max_length", recipe_.max_length, "A pair with more tokens on either side is left out, and counted.")
      .between(1, 65535);
}

void PairReader::open(const BySide<fs::path>& files, const read::Split& share, Setup& setup) {
  corpus_.files = files;
  recipe_.share = share;
  corpus_.threads = setup.run.contains(&contract::Run::threads) ? int(setup.run[&contract::Run::threads].integer()) : 1;
  recipe_.with_references = setup.run[&contract::Run::evaluated].flag();
  open_index(folder_for_text(setup.run), setup);
  report_skipped(setup);
  Digest fingerprint;
  fingerprint.add(index_.summary()["fingerprint"].text());
  for (std::size_t side = 0; side < 2; ++side) fingerprint.add(describe_side(side, setup));
  if (recipe_.with_references) setup.add_field("reference", Meaning::text);
  setup.stream.entry(&contract::Stream::fingerprint) = fingerprint.hex();
  setup.stream.entry(&contract::Stream::keys_are_places) = true;
  setup.stream.entry(&contract::Stream::samples_per_chunk) = 256;
  setup.stream.entry(&contract::Stream::input_reader) = Value::table({{"stage", "text_files"}});
}

void PairReader::read(std::int64_t index, Sample& sample) const {
  const PairIndex::Pair pair = index_.pair(index);
  const std::string line = std::to_string(pair.line);
  sample.identify(line, corpus_.files[0].native() + ":" + line);
  for (std::size_t side = 0; side < 2; ++side) {
    const auto tokens =
        sample.add<std::int64_t>(side_names[side], Meaning::tokens, {std::ssize(pair.tokens[side]) / 4});
    for (std::size_t i = 0; i < tokens.size(); ++i) tokens[i] = load<std::int32_t>(pair.tokens[side], 4 * i);
  }
  if (!recipe_.with_references) return;
  std::ranges::copy(pair.reference,
                    sample.add<std::uint8_t>("reference", Meaning::text, {std::ssize(pair.reference)}).begin());
}

void PairReader::open_index(const fs::path& cache, Setup& setup) {
  const auto start = std::chrono::steady_clock::now();
  recipe_.vocabularies = vocabularies_.settle(corpus_, recipe_.share, cache, setup);
  const std::string name = formatted("index 1: {} {} {} {} {} {}", checksum_of_file(recipe_.vocabularies[0]),
                                     checksum_of_file(recipe_.vocabularies[1]), recipe_.max_length,
                                     recipe_.with_references, recipe_.share.name, recipe_.share.holdout);
  bool is_new = false;
  const fs::path folder = derive(cache, corpus_, name, [&](const fs::path& partial) {
    PairIndex::write(partial, corpus_, recipe_);
    is_new = true;
  });
  index_ = PairIndex(folder);
  if (const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      is_new && taken.count() > 0.5) {
    setup.note(formatted("indexed {} in {:.1f} s, once, in {}", counted(index_.summary()["lines"].integer(), "pair"),
                         taken.count(), folder.string()));
  }
}

// Returns its vocabulary's checksum.
std::string PairReader::describe_side(std::size_t side, Setup& setup) const {
  const Value& about = index_.summary()[side_names[side]];
  setup.stream.entry(&contract::Stream::vocabularies).entry(side_names[side]) = about["vocabulary"];
  const double unknown = about["unknown"].real() / std::max(1.0, about["tokens"].real());
  const std::string remark = formatted(
      "{} has {}, of which {} ({:.1f}%) are not among the {} of its vocabulary",
      corpus_.files[side].filename().string(), counted(about["tokens"].integer(), "token"),
      with_commas(about["unknown"].integer()), 100 * unknown, with_commas(about["vocabulary"]["size"].integer()));
  if (unknown > 0.25) {
    setup.warn(remark + "\n  is it the right language, and tokenized as the training text is?");
  } else if (!recipe_.with_references) {
    setup.note(remark);
  }
  return about["vocabulary"]["checksum"].text();
}

void PairReader::tell_of_long_pairs(std::int64_t pairs, Setup& setup) const {
  const std::string remark =
      formatted("{} of the {} of {} have over {} tokens, and are left out", with_commas(pairs),
                counted(index_.summary()["lines"].integer(), "pair"), corpus_.files[0].string(), recipe_.max_length);
  const std::string remedy = "\n  raise `max_length`, or put each sentence on a line of its own";
  if (count() == 0) throw Refusal(remark + remedy);
  10 * pairs > count() ? setup.warn(remark + remedy) : setup.note(remark);
}

void PairReader::report_skipped(Setup& setup) const {
  const Value& skipped = index_.summary()["skipped"];
  std::int64_t unreadable = 0;
  for (const std::string& kind : skipped.keys()) {
    Finding finding{kind, Action::skipped};
    finding.message = kind == "too_long"
                          ? formatted("it has over {} tokens; `max_length` sets that", recipe_.max_length)
                      : kind == "empty_side" ? "the line is empty"
                                             : "it is not UTF-8; iconv can convert a file";
    const std::vector<Value>& cases = skipped[kind]["cases"].items();
    for (const Value& place : cases) {
      finding.file = corpus_.files.at(std::size_t(place["side"].integer())).string();
      finding.line = place["line"].integer();
      if (&place == &cases.back()) finding.more = skipped[kind]["count"].integer() - std::ssize(cases);
      setup.node.report(finding);
    }
    if (kind == "too_long") {
      tell_of_long_pairs(skipped[kind]["count"].integer(), setup);
      continue;
    }
    unreadable += skipped[kind]["count"].integer();
    setup.stream.entry(&contract::Stream::unreadable) =
        Value::table({{"count", unreadable},
                      {"place", formatted("{}:{}", finding.file, finding.line)},
                      {"message", finding.message}});
  }
}

}  // namespace flowrun::text
