#include "plugins/read/pack/web_samples.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "formats/formatted.hpp"
#include "formats/pack_sample.hpp"
#include "formats/tar.hpp"
#include "formats/text.hpp"
#include "plugins/read/place.hpp"
#include "plugins/read/survey.hpp"

namespace flowrun::read {
namespace {

// What file managers leave behind, and WebDataset's own __meta__ entries.
bool is_litter(std::string_view name) {
  const std::string_view top = name.substr(0, name.find('/'));
  if (top.size() >= 4 && top.starts_with("__") && top.ends_with("__")) return true;
  return std::ranges::any_of(split(name, '/'), [](const std::string& part) {
    return (part.starts_with('.') && part != "." && part != "..") || part == "__MACOSX" || part == "Thumbs.db";
  });
}

bool is_small_text(const TarMember& member) {
  constexpr std::uint64_t most = 16U << 10U;
  const std::string name = lower(member.name);
  return member.contents.size <= most &&
         std::ranges::any_of(std::array{".cls", ".json", ".txt"}, [&](const char* end) { return name.ends_with(end); });
}

class ShardWalk {
 public:
  ShardWalk(const Shards& shards, std::size_t shard, const Node& node) : shards_(shards), shard_(shard), node_(node) {}

  WebSamples run() {
    if (shards_.size(shard_) == 0) shards_.refuse(shard_, "it is empty");
    const std::shared_ptr<const InputFile> file = shards_.open(shard_);
    FileWindow window = shards_.window_for_walk(shard_, *file);
    TarReader archive(window);
    const bool is_remote = shards_.is_remote(shard_);
    while (const std::optional<TarMember> member = next(archive)) {
      add(*member);
      if (is_remote && is_small_text(*member)) {
        samples_.small_members[{shard_, member->contents.offset}] = window.at(member->contents);
      }
    }
    if (!archive.saw_end()) {
      node_.report({"shard_without_end", Action::noted, shards_.path(shard_).string(), 0,
                    "it lacks the zeros that end a tar archive, so it may be cut short"});
    }
    for (const Group& group : groups_) {
      samples_.shards.push_back(shard_);
      samples_.keys.append(group.key);
      samples_.members.append(group.members);
    }
    return std::move(samples_);
  }

 private:
  struct Group {
    std::string key;
    std::vector<WebSamples::Member> members;
  };

  std::optional<TarMember> next(TarReader& archive) const {
    try {
      return archive.next();
    } catch (const Error& error) {
      shards_.refuse(shard_, error.what());
    }
  }

  Place place_of(const TarMember& member) const { return {node_, shards_.place(shard_, member.name)}; }

  void add(const TarMember& member) {
    if (member.group == pack_group) {
      throw Refusal(formatted(
          "{} is a shard of `flowrun pack`, and cannot be read without its .index file\n  point `root` at the folder "
          "with both; if there is no index, the packing was cut off, so run it again",
          shards_.path(shard_).string()));
    }
    if (member.kind == TarMember::Kind::folder || is_litter(member.name)) return;
    const std::size_t dot = member.name.find('.', member.name.rfind('/') + 1);
    if (member.kind == TarMember::Kind::other) {
      return place_of(member).report("member_not_a_file", Action::skipped,
                                     "it is a link or the like; use tar --dereference --hard-dereference");
    }
    if (dot == std::string::npos) {
      return place_of(member).report("member_without_suffix", Action::skipped, "it belongs to no sample");
    }
    const auto [known, is_new] = samples_.suffixes.try_emplace(lower(member.name.substr(dot + 1)));
    WebSamples::Suffix& suffix = known->second;
    if (is_new) suffix = {samples_.suffixes.size() - 1, 0, place_of(member).file};
    ++suffix.members;
    group_for(member.name.substr(0, dot), suffix.number, member).members.push_back({suffix.number, member.contents});
  }

  Group& group_for(const std::string& key, std::size_t suffix, const TarMember& member) {
    const auto [known, is_new] = latest_.try_emplace(key, groups_.size());
    if (is_new) return groups_.emplace_back(Group{key, {}});
    Group& group = groups_[known->second];
    if (std::ranges::count(group.members, suffix, &WebSamples::Member::suffix) == 0) return group;
    if (&group == &groups_.back()) shards_.refuse(shard_, formatted("it has {} twice in one sample", member.name));
    // WebDataset takes it for another sample. It needs a key of its own, since a cache goes by keys.
    known->second = groups_.size();
    const std::string other = formatted("{}.{}", key, groups_.size());
    place_of(member).report("key_repeated", Action::noted, formatted("it starts another sample, \"{}\"", other));
    return groups_.emplace_back(Group{other, {}});
  }

  const Shards& shards_;
  std::size_t shard_;
  Node node_;
  WebSamples samples_;
  std::vector<Group> groups_;
  std::unordered_map<std::string, std::size_t> latest_;  // group, by key
};

void append(WebSamples& all, WebSamples more) {
  all.small_members.merge(more.small_members);
  std::vector<std::size_t> numbers(more.suffixes.size());
  for (const auto& [name, suffix] : more.suffixes) {
    WebSamples::Suffix& known =
        all.suffixes.try_emplace(name, WebSamples::Suffix{all.suffixes.size(), 0, suffix.example}).first->second;
    known.members += suffix.members;
    numbers[suffix.number] = known.number;
  }
  for (std::size_t row = 0; row < more.shards.size(); ++row) {
    std::vector<WebSamples::Member> members(more.members[row].begin(), more.members[row].end());
    for (WebSamples::Member& member : members) member.suffix = numbers[member.suffix];
    all.shards.push_back(more.shards[row]);
    all.keys.append(more.keys[row]);
    all.members.append(members);
  }
}

}  // namespace

WebSamples find_web_samples(const Shards& shards, const Setup& setup) {
  const auto walk = [&](std::size_t shard) { return ShardWalk(shards, shard, setup.node).run(); };
  WebSamples all;
  load_in_order(shards.count(), shards_at_once, setup.run, walk,
                [&](std::size_t, const auto& get) { append(all, get()); });
  return all;
}

}  // namespace flowrun::read
