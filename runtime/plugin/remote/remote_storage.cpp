#include "runtime/plugin/remote/remote_storage.hpp"

#include <flowrun/storage.hpp>

#include "formats/checksum.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/keys.hpp"
#include "runtime/base/locations.hpp"
#include "runtime/base/status.hpp"
#include "runtime/base/storage/traffic.hpp"
#include "runtime/plugin/remote/range_cache.hpp"
#include "runtime/plugin/remote/store_calls.hpp"

namespace flowrun::runtime {
namespace {

// Of a graph that has read nothing remote yet. The cache's folder is made only for one that does.
std::mutex limit_mutex;
std::optional<std::uint64_t> new_limit = RunKeys::default_storage_cache;

// Neither is destroyed, since a read may outlast the process's clean-up.
ObjectIndex& object_index() {
  static auto* const index = new ObjectIndex();
  return *index;
}

RangeCache& range_cache() {
  static auto* const cache = new RangeCache(has_cache_folder() ? cache_folder() / "remote" : "");
  const std::scoped_lock lock(limit_mutex);
  if (const auto limit = std::exchange(new_limit, std::nullopt); limit && has_cache_folder()) cache->begin(*limit);
  return *cache;
}

std::string plain_url(const char* url) {
  std::string text = storage::normal(url);
  if (text.ends_with('/') && !text.ends_with("//")) text.pop_back();
  return text;
}

std::uint64_t version_of(const RemoteObject& object) {
  return flowrun_random(object.version.empty() ? std::uint64_t(object.changed_at) : checksum(object.version),
                        object.size);
}

}  // namespace

void set_storage_cache(std::uint64_t bytes) {
  const std::scoped_lock lock(limit_mutex);
  new_limit = bytes;
}

void expire_remote_listings() { object_index().expire(); }

void forget_remote(const char* url) { object_index().forget(plain_url(url)); }

void check_url(const std::string& path) {
  const std::size_t scheme = path.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789");
  if (scheme == 0 || scheme == std::string::npos || path.compare(scheme, 3, "://") != 0) return;
  if (!storage::is_remote(path)) {
    throw Refusal(formatted(
        "flowrun does not read {}://\n  it reads s3://, https://, http:// and hf://datasets/; for another store that "
        "speaks S3, set AWS_ENDPOINT_URL",
        path.substr(0, scheme)));
  }
  const std::string rest = path.substr(scheme + 3);
  const std::string host = rest.substr(0, rest.find('/'));
  if (host.empty()) {
    throw Refusal("the URL names no bucket or server\n  write s3://BUCKET/FOLDER or https://SERVER/FILE");
  }
  if (host.find('@') != std::string::npos || (!path.starts_with("s3:") && rest.find('?') != std::string::npos)) {
    throw Refusal(
        "the URL has a login or a query, and a run's folder would store that\n  put a server's login into ~/.netrc, "
        "or use s3:// with AWS_ACCESS_KEY_ID, or hf:// with HF_TOKEN");
  }
}

void find_remote_status(const char* url, flowrun_path_status& result) {
  const RemoteObject object = object_index().status(plain_url(url));
  result = {result.size, object.kind, object.size, version_of(object), object.changed_at};
}

std::shared_ptr<const ObjectIndex::Listing> list_remote(const char* url) {
  const std::string folder = plain_url(url);
  auto listing = object_index().list(folder);
  if (listing->empty() && object_index().status(folder).kind != FLOWRUN_PATH_FOLDER) {
    throw Unreadable(formatted("cannot list {}: there is no such folder", printable(folder)));
  }
  return listing;
}

void upload_file(const char* file, const char* url) {
  const std::string target = plain_url(url);
  const LoadedStore store = store_of(target);
  const flowrun_status status = store.functions.upload(store.instance, file, target.c_str());
  object_index().forget(target);
  if (status != FLOWRUN_OK) throw StorageError(std::exchange(last_failure, {}));
}

void remove_remote(const char* url) {
  const std::string target = plain_url(url);
  const LoadedStore store = store_of(target);
  call_store("remove", target, [&] { return store.functions.remove(store.instance, target.c_str()); });
  object_index().forget(target);
}

RemoteFile::RemoteFile(const char* url) : url_(plain_url(url)), object_(object_index().status(url_)) {
  if (object_.kind == FLOWRUN_PATH_FILE) return;
  throw Unreadable(formatted("cannot open {}: {}", printable(url_),
                             object_.kind == FLOWRUN_PATH_FOLDER ? "it is a folder" : "there is no such file"));
}

void RemoteFile::read(std::uint64_t offset, std::span<char> target) const {
  constexpr std::size_t most_at_once = 8U << 20U;  // so that a failure costs little
  if (offset > size() || target.size() > size() - offset) {
    throw Unreadable(formatted("cannot read {}: it ends early", printable(url_)));
  }
  const LoadedStore store = store_of(url_);
  while (!target.empty()) {
    const std::span<char> part = target.first(std::min(target.size(), most_at_once));
    const auto fetch = [&] {
      const TimedRequest request(part.size());
      const flowrun_status status =
          store.functions.read(store.instance, url_.c_str(), object_.version.c_str(), offset, part.data(), part.size());
      if (status == FLOWRUN_OK) request.answered();
      return status;
    };
    const std::string key = formatted("{} {} {} {}", url_, version_of(object_), offset, part.size());
    call_store("read", url_, [&] { return range_cache().read(key, part, fetch); });
    offset += part.size();
    target = target.subspan(part.size());
  }
}

}  // namespace flowrun::runtime
