// The part of Work that chooses a chunk's samples, their partners and their random numbers.
#include <algorithm>

#include "formats/formatted.hpp"
#include "runtime/pipeline/work.hpp"

namespace flowrun::runtime {
namespace {

constexpr int most_partners = 64;

// In the epoch.
std::int64_t place_of(const Slice& slice, std::size_t slot) {
  auto rest = std::int64_t(slot);
  auto part = slice.parts.begin();
  for (; rest >= part->end - part->begin; ++part) rest -= part->end - part->begin;
  return part->begin + rest;
}

}  // namespace

std::size_t Work::chunk_end(const Slice& slice, std::size_t begin, std::size_t chunks) const {
  const Sampler& sampler = path_.sampler;
  const std::int64_t late =
      sampler.run_length() > 1 ? place_of(slice, begin) % sampler.batch_size() % sampler.run_length() : 0;
  return std::min(begin + chunks * chunk_size_ - std::size_t(late), slice.planned.size());
}

bool Work::acts(const PathNode& at, const Slice& slice) const {
  const std::int64_t step = slice.position.epoch * path_.sampler.batches_per_epoch() + slice.position.batch;
  return step >= at.steps.begin && step < at.steps.end;
}

Random Work::random_for(const PathNode& at, const Slice& slice, const Item& item) {
  return at.random.keyed(std::uint64_t(slice.position.epoch)).keyed(std::uint64_t(item.draw.position));
}

Item& Work::add_item(Chunk& chunk, const Draw& draw) const {
  Item& item = chunk.items.emplace_back();
  item.draw = draw;
  if (has_forks_) item.branches.resize(path_.nodes.size());
  if (const std::optional<std::size_t> keeper = path_.readers[draw.reader].keeper) {
    const auto& kept = nodes_[*keeper].kept[draw.reader];
    if (const auto found = kept.find(draw.index); found != kept.end()) item.kept = &found->second;
  }
  return item;
}

void Work::draw(Chunk& chunk) const {
  Slice& slice = *chunk.slice;
  chunk.items.clear();
  chunk.items.reserve(chunk.end - chunk.begin);
  for (std::size_t slot = chunk.begin; slot < chunk.end; ++slot) {
    const Draw draw = path_.sampler.draw(slice.position.epoch, place_of(slice, slot));
    slice.planned[slot].index = draw.index;
    Item& item = add_item(chunk, draw);
    item.slot = slot;
    if (path_.sampler.run_length() == 1) continue;
    const auto first = std::ranges::find_if(chunk.items, [&](const Item& other) {
      return other.draw.reader == draw.reader && other.draw.index == draw.index;
    });
    if (&*first != &item) item.repeats = std::size_t(first - chunk.items.begin());
  }
  // A partner needs partners of its own for the nodes that it passes, so the list grows on the way.
  for (std::size_t owner = 0; takes_partners_ && owner < chunk.items.size(); ++owner) draw_partners(chunk, owner);
}

void Work::draw_partners(Chunk& chunk, std::size_t owner) const {
  const Slice& slice = *chunk.slice;
  for (std::size_t node = 0; node < nodes_.size(); ++node) {
    const PathNode& at = path_.nodes[node];
    const NodeState& state = nodes_[node];
    if (state.partners == nullptr || !passes(node, chunk.items[owner]) || !acts(at, slice)) continue;
    const Random key = random_for(at, slice, chunk.items[owner]);
    std::int32_t count = 0;
    at.stage->check(state.partners->count(at.stage->instance(), key.key(), &count));
    if (count < 0 || count > most_partners) {
      throw Error(formatted("{} asks for {} partners, and may have from 0 to {}", at.node->id, count, most_partners));
    }
    for (Random random = key.keyed("partners"); count > 0;) {
      const Draw draw = path_.sampler.draw_partner(slice.position, random);
      if (!state.readers[draw.reader]) continue;
      Item& partner = add_item(chunk, draw);
      partner.joins_at = node;
      partner.owner = owner;
      --count;
    }
  }
}

}  // namespace flowrun::runtime
