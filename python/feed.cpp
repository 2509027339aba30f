// runtime::Feed for flowrun/_feed.py.
#include "runtime/commands/feed/feed.hpp"

#include <flowrun/contracts/batch.hpp>
#include <mutex>

#include "formats/json.hpp"
#include "python/functions.hpp"

namespace flowrun::python {
namespace {

using runtime::Feed;

// Python handles signals between two waits.
constexpr std::chrono::milliseconds patience{50};

// One thread at a time uses the feed.
struct GuardedFeed {
  std::mutex mutex;
  std::unique_ptr<Feed> feed;  // null once it is closed
};

Value open_feed(const Value& given) {
  const auto number = [&](const char* key) { return int(given[key].integer()); };
  runtime::FeedOptions options{given["graph"].text(), given["chain"].text(), given["sets"].texts(),  number("rank"),
                               number("ranks"),       number("on_host"),     number("on_same_cores")};
  if (!given["training"].is_null()) options.training = given["training"].flag();
  options.levels = given["levels"].flag();
  auto guarded = std::make_unique<GuardedFeed>();
  guarded->feed = std::make_unique<Feed>(options);
  return address_of(guarded.release());
}

// Each field holds its buffer, which returns to its pool only after `release` has been called for that `owner`.
Value share(const runtime::Record& batch) {
  Value fields = Value::table();
  for (const runtime::StoredField& field : batch.fields()) {
    fields.entry(field.name) = Value::table({{"owner", address_of(new runtime::Buffer(field.buffer))},
                                             {"address", address_of(field.buffer.get())},
                                             {"shape", Value::list(field.shape)},
                                             {"dtype", field.dtype.name()}});
  }
  return Value::table({{"fields", fields}, {"keys", batch.attributes[&contract::Batch::keys]}});
}

// A state that is refused leaves the feed as it was.
void restore(std::unique_ptr<Feed>& feed, const Value& given) {
  const Value state = from_json(given["state"].text());
  std::unique_ptr<Feed> other = feed->with_defaults_of(state);
  (other ? *other : *feed).restore(state, given["strict"].flag());
  if (other) feed = std::move(other);
}

}  // namespace

void add_feed_functions(Functions& functions) {
  using Owned = std::unique_ptr<Feed>;
  const auto add_method = [&](const std::string& name, auto method) {
    functions["feed." + name] = [method](const Value& given) -> Value {
      GuardedFeed& guarded = *object_at<GuardedFeed>(given["feed"]);
      const std::scoped_lock lock(guarded.mutex);
      if (!guarded.feed) throw Error("this Loader is closed");
      if constexpr (std::is_void_v<decltype(method(guarded.feed, given))>) {
        method(guarded.feed, given);
        return {};
      } else {
        return method(guarded.feed, given);
      }
    };
  };
  const auto add_member = [&](const std::string& name, auto member) {
    add_method(name, [member](Owned& feed, const Value&) { return std::invoke(member, *feed); });
  };

  functions["feed.open"] = open_feed;
  functions["feed.free"] = [](const Value& given) {
    delete object_at<GuardedFeed>(given["feed"]);
    return Value();
  };
  functions["release"] = [](const Value& given) {
    delete object_at<runtime::Buffer>(given["owner"]);
    return Value();
  };
  add_member("advance", &Feed::advance);
  add_member("begin_epoch", &Feed::begin_epoch);
  add_member("classes", &Feed::classes);
  add_member("count_as_given", &Feed::count_as_given);
  add_member("epoch", &Feed::epoch);
  add_member("fields", &Feed::fields);
  add_member("findings", &Feed::findings);
  add_member("length", &Feed::length);
  add_member("levels", &Feed::levels);
  add_member("repeated", &Feed::repeated);
  add_method("state", [](Owned& feed, const Value&) { return to_json(feed->state()); });
  add_method("restore", restore);
  add_method("close", [](Owned& feed, const Value&) { feed.reset(); });
  add_method("has_more", [](Owned& feed, const Value& given) { return feed->has_more(given["epoch"].integer()); });
  add_method("set_epoch", [](Owned& feed, const Value& given) { feed->set_epoch(given["epoch"].integer()); });
  add_method("peek", [](Owned& feed, const Value&) {
    const std::optional<runtime::Record> batch = feed->peek(patience);
    return batch ? share(*batch) : Value();
  });
}

}  // namespace flowrun::python
