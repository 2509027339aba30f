// Single tries of HTTP requests, over connections that are used again.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "plugins/storage/web.hpp"

namespace flowrun::web {

// For AWS Signature Version 4.
struct Signature {
  std::string region, key, secret;  // without a key, the request is anonymous
  std::vector<std::string> headers;
};

struct Request {
  std::string url;
  std::string token;       // unless empty, for the first host alone
  std::string form;        // unless empty, it is posted
  std::span<char> target;  // unless empty, for the bytes from `offset` on
  std::uint64_t offset = 0;
  std::optional<Signature> signature;  // with one, no redirect is followed
};

struct Answer {
  long status = 0;
  Headers headers;         // of the last redirect
  std::string url;         // likewise
  std::string body;        // unless it has gone to the target
  std::size_t filled = 0;  // of the target

  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

// A name as it stands in a URL's path. With `is_encoded`, only what a URL cannot hold is changed.
std::string in_url(std::string_view path, bool is_encoded = false);

// Any thread may call it.
class HttpClient {
 public:
  explicit HttpClient(std::string trusted = certificates()) : certificates_(std::move(trusted)) {}

  // Throws StorageError for what may pass, and Error for a fault of the settings. Other statuses are returned.
  Answer send(const Request& request) const;

 private:
  using Session = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

  Session take_session() const;

  std::string certificates_;
  mutable std::mutex mutex_;
  mutable std::vector<Session> idle_;
  mutable std::chrono::steady_clock::time_point paused_until_;  // as a server has asked
};

}  // namespace flowrun::web
