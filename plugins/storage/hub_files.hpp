// The files of a data set on the Hugging Face hub: hf://datasets/OWNER/NAME[@REVISION][/PATH]. A revision is resolved
// once, so that a process sees one commit.
#pragma once

#include <flowrun/object_store.hpp>

#include "plugins/storage/http_client.hpp"

namespace flowrun::web {

// Any thread may call it.
class HubFiles {
 public:
  std::optional<Object> status(const HttpClient& client, const std::string& url) const;
  ObjectPage list(const HttpClient& client, const std::string& url, const std::string& page) const;
  void read(const HttpClient& client, const std::string& url, std::uint64_t offset, std::span<char> target) const;

 private:
  struct Place {
    std::string repository;
    std::string commit;
    std::string path;
  };

  Place locate(const HttpClient& client, const std::string& url) const;
  std::string api(const Place& place, const char* call) const;
  std::string recall(const std::string& key) const;
  void remember(const std::string& key, const std::string& text) const;

  std::string endpoint_ = hub_endpoint();
  mutable std::mutex mutex_;
  // The commit of each revision, and the signed link of each file, which spares the hub's limit on requests.
  mutable std::map<std::string, std::string> known_;
};

}  // namespace flowrun::web
