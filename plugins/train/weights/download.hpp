// One file over HTTP, with the proxies and certificates that the usual variables name.
#pragma once

#include <filesystem>
#include <string>

#include "plugins/train/weights/back_off.hpp"

namespace flowrun::weights {

struct Download {
  long status = 0;
  Headers headers;  // of several redirects, the first to have one counts
  std::string sha256;

  // Empty if the answer has none.
  std::string header(const std::string& name) const;

  // What the hub calls the file's contents, without quotes.
  std::string etag() const;
};

// Writes the body to `target`, or with an empty one asks for the headers alone. The token, unless empty, goes to the
// first host alone. A failure that may pass is retried, and is a StorageError if it lasts. A transfer that breaks off
// goes on from there.
Download download(const std::string& url, const std::string& token, const std::filesystem::path& target,
                  const RetryPolicy& policy);

}  // namespace flowrun::weights
