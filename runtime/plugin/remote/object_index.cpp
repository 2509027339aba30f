#include "runtime/plugin/remote/object_index.hpp"

#include <flowrun/object_store.hpp>

#include "runtime/base/storage/retry.hpp"
#include "runtime/base/storage/traffic.hpp"
#include "runtime/plugin/remote/store_calls.hpp"

namespace flowrun::runtime {
namespace {

RemoteObject remote_object(const Object& object) {
  return {object.is_folder ? FLOWRUN_PATH_FOLDER : FLOWRUN_PATH_FILE, std::uint64_t(object.size), object.version,
          object.changed_at};
}

RemoteObject fetch_status(const std::string& url) {
  const LoadedStore store = store_of(url);
  Value answer;
  const TimedRequest request(0);
  call_store("look at", url, [&] { return store.functions.status(store.instance, url.c_str(), answer.receiver()); });
  // A store may know a folder without asking.
  if (!answer.is_null() && !answer[&Object::is_folder].flag()) request.answered();
  return answer.is_null() ? RemoteObject() : remote_object(from_value<Object>(answer));
}

ObjectIndex::Listing fetch_listing(const std::string& url) {
  const LoadedStore store = store_of(url);
  ObjectIndex::Listing listing;
  std::string next;
  do {
    Value answer;
    call_store("list", url,
               [&] { return store.functions.list(store.instance, url.c_str(), next.c_str(), answer.receiver()); });
    const auto page = from_value<ObjectPage>(answer);
    for (const Object& object : page.objects) {
      // A key may be any text, and no path could name these.
      if (object.name.empty() || object.name == "." || object.name == ".." ||
          object.name.find('/') != std::string::npos) {
        continue;
      }
      // Some tools mark a folder by an empty object of its name.
      if (object.is_folder || !listing.contains(object.name)) listing[object.name] = remote_object(object);
    }
    next = page.next;
  } while (!next.empty());
  return listing;
}

}  // namespace

bool ObjectIndex::is_current(int generation) const {
  return generation == generation_ || RetryScope::is_for(RetryScope::Task::sample);
}

RemoteObject ObjectIndex::status(const std::string& url) {
  {
    const std::shared_lock lock(mutex_);
    const std::string_view whole = url;
    const std::size_t slash = whole.rfind('/');
    const auto object = objects_.find(url);
    const auto folder = listings_.find(whole.substr(0, slash));
    const bool is_listed = folder != listings_.end() && is_current(folder->second.generation);
    if (object != objects_.end() && is_current(object->second.generation) &&
        (!is_listed || object->second.generation >= folder->second.generation)) {
      return object->second.what;
    }
    if (is_listed) {
      const auto entry = folder->second.what->find(whole.substr(slash + 1));
      return entry != folder->second.what->end() ? entry->second : RemoteObject();
    }
  }
  RemoteObject found = fetch_status(url);
  const std::scoped_lock lock(mutex_);
  objects_[url] = {found, generation_};
  return found;
}

std::shared_ptr<const ObjectIndex::Listing> ObjectIndex::list(const std::string& url) {
  {
    const std::shared_lock lock(mutex_);
    const auto folder = listings_.find(url);
    if (folder != listings_.end() && is_current(folder->second.generation)) return folder->second.what;
  }
  auto found = std::make_shared<const Listing>(fetch_listing(url));
  const std::scoped_lock lock(mutex_);
  listings_[url] = {found, generation_};
  return found;
}

// The folders above it may have come or gone with it.
void ObjectIndex::forget(const std::string& url) {
  const std::scoped_lock lock(mutex_);
  for (std::string path = url; !path.ends_with('/'); path.erase(path.rfind('/'))) {
    if (const auto object = objects_.find(path); object != objects_.end()) object->second.generation = -1;
    if (const auto folder = listings_.find(path); folder != listings_.end()) folder->second.generation = -1;
  }
}

}  // namespace flowrun::runtime
