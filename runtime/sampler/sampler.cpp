#include "runtime/sampler/sampler.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/sampler/permutation.hpp"

namespace flowrun::runtime {

Sampler::Sampler(Mixture mixture, bool shuffle, const Random& key, std::int64_t batch_size, bool in_pairs,
                 std::int64_t repeats)
    : mixture_(std::move(mixture)),
      shuffle_(shuffle),
      key_(key),
      batch_size_(batch_size),
      unit_(in_pairs ? 2 : 1),
      repeats_(repeats) {
  order_blocks(mixture_);
}

void Sampler::order_blocks(const Mixture& part) {
  for (const Mixture& inner : part.parts) order_blocks(inner);
  if (!part.blocks || (shuffle_ && part.blocks->at_once == 0)) return;
  block_orders_[part.reader] = std::make_shared<const BlockOrder>(part, shuffle_, order_key_.keyed(part.reader));
}

Sampler::Sampler(LengthOrder order, bool shuffle, const Random& key, bool in_pairs)
    : Sampler({}, shuffle, key, (order.samples() + order.batches() - 1) / order.batches(), in_pairs) {
  by_length_ = std::make_shared<const LengthOrder>(std::move(order));
}

std::int64_t Sampler::batches_per_epoch() const {
  return by_length_ ? by_length_->batches() : (mixture_.count + batch_size_ - 1) / batch_size_;
}

std::int64_t Sampler::size_of(Position position) const {
  const Stretch places = places_of(position);
  return places.end - places.begin;
}

Position Sampler::after(Position position) const {
  return position.batch + 1 < batches_per_epoch() ? Position{position.epoch, position.batch + 1}
                                                  : Position{position.epoch + 1, 0};
}

std::int64_t Sampler::consumed_by(Position position) const {
  if (!by_length_) return places_of(position).end;
  return ((position.batch + 1) * samples_per_epoch() + batches_per_epoch() - 1) / batches_per_epoch();
}

Position Sampler::after_consuming(std::int64_t epoch, std::int64_t samples) const {
  if (samples >= samples_per_epoch()) return {epoch + 1, 0};
  return {epoch, by_length_ ? samples * batches_per_epoch() / samples_per_epoch() : samples / batch_size_};
}

Stretch Sampler::places_of(Position position) const {
  if (!by_length_) return {position.batch * batch_size_, std::min((position.batch + 1) * batch_size_, mixture_.count)};
  const Random order = key_.keyed("batches").keyed(std::uint64_t(position.epoch));
  return by_length_->batch(shuffle_ ? permute(position.batch, batches_per_epoch(), order) : position.batch);
}

Stretch Sampler::piece(Stretch whole, std::int64_t number, std::int64_t pieces, std::int64_t together) const {
  const std::int64_t units = (whole.end - whole.begin + together - 1) / together;
  const auto place_of = [&](std::int64_t unit) { return std::min(whole.begin + unit * together, whole.end); };
  if (!by_length_ || pieces == 1) {
    const auto boundary = [&](std::int64_t i) { return place_of(i * (units / pieces) + std::min(i, units % pieces)); };
    return {boundary(number), boundary(number + 1)};
  }
  std::vector<std::int64_t> before{0};  // the work before each place
  for (std::int64_t place = whole.begin; place < whole.end; ++place) {
    before.push_back(before.back() + by_length_->length_at(place));
  }
  // A unit goes to the piece in which its middle lies.
  const auto boundary = [&](std::int64_t i) {
    const auto work_before = [&](std::int64_t unit) { return before[std::size_t(place_of(unit) - whole.begin)]; };
    std::int64_t unit = 0;
    while (unit < units && (work_before(unit) + work_before(unit + 1)) * pieces <= 2 * i * before.back()) ++unit;
    return place_of(unit);
  };
  return {boundary(number), boundary(number + 1)};
}

std::vector<Stretch> Sampler::places(Position position, int replica, int replicas, Cuts cuts) const {
  const std::int64_t together = std::lcm(unit_, cuts.group);
  const Stretch whole = places_of(position);
  std::vector<Stretch> own;
  own.reserve(std::size_t(cuts.parts));
  for (int part = 0; part < cuts.parts; ++part) {
    own.push_back(cuts.group > 1 ? piece(piece(whole, replica, replicas, together), part, cuts.parts, together)
                                 : piece(piece(whole, part, cuts.parts, together), replica, replicas, together));
  }
  return own;
}

Draw Sampler::locate_by_blocks(std::int64_t pass, std::int64_t place) const {
  if (!shuffle_) {
    const Draw drawn = mixture_.locate(pass, place, key_);
    const auto order = block_orders_.find(drawn.reader);
    return order != block_orders_.end() ? order->second->draw(pass, drawn.index) : drawn;
  }
  const auto [part, own_pass, own_place, key] = mixture_.turn(pass, place, key_);
  if (const auto order = block_orders_.find(part->reader); order != block_orders_.end()) {
    return order->second->draw(own_pass, own_place);
  }
  return part->locate(own_pass, permute(own_place, part->count, key.keyed("order").keyed(std::uint64_t(own_pass))),
                      key);
}

Draw Sampler::locate(std::int64_t pass, std::int64_t place) const {
  if (!block_orders_.empty()) return locate_by_blocks(pass, place);
  const Random order = order_key_.keyed(std::uint64_t(pass));
  return by_length_ ? by_length_->draw(pass, place, key_, shuffle_ ? std::optional(order) : std::nullopt)
                    : mixture_.locate(pass, shuffle_ ? permute(place, mixture_.count, order) : place, key_);
}

// Of the first places of a batch.
std::int64_t Sampler::distinct_in(std::int64_t places) const {
  return places / run_length() * unit_ + std::min(places % run_length(), unit_);
}

// With repeats an epoch is no longer, so it uses only a part of a pass over the data, and the next one goes on from
// there.
Draw Sampler::draw(std::int64_t epoch, std::int64_t place) const {
  Draw drawn;
  if (repeats_ == 1) {
    drawn = locate(epoch, place);
  } else {
    const std::int64_t count = mixture_.count;
    const std::int64_t per_epoch = count / batch_size_ * distinct_in(batch_size_) + distinct_in(count % batch_size_);
    const std::int64_t within = place % batch_size_;
    const std::int64_t number = epoch * per_epoch + place / batch_size_ * distinct_in(batch_size_) +
                                within / run_length() * unit_ + within % unit_;
    drawn = locate(number / count, number % count);
  }
  drawn.position = place;
  return drawn;
}

Draw Sampler::draw_partner(Position position, Random& random) const {
  Draw drawn;
  if (shuffle_ && !block_orders_.empty()) {
    const Stretch batch = places_of(position);
    drawn = draw(position.epoch, random.integer(batch.begin, batch.end - 1));
    if (drawn.window >= 0) drawn = block_orders_.at(drawn.reader)->draw_from(drawn.window, random);
  } else {
    drawn = locate(position.epoch, random.integer<std::int64_t>(0, samples_per_epoch() - 1));
  }
  drawn.position = -1 - std::int64_t(random.bits() >> 1U);
  return drawn;
}

}  // namespace flowrun::runtime
