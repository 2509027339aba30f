// How often the hub is asked again, and after which pauses. The numbers are those of huggingface_hub's http_backoff.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <thread>

#include "plugins/storage/web.hpp"

namespace flowrun::weights {

using web::Headers;

struct RetryPolicy {
  std::function<void(std::chrono::seconds)> wait = [](std::chrono::seconds pause) {
    std::this_thread::sleep_for(pause);
  };

  // For a file that the run can do without. If the first try gets no connection, that is an Error at once.
  bool accepts_offline = false;
};

class BackOff {
 public:
  BackOff(std::string url, RetryPolicy policy) : url_(std::move(url)), policy_(std::move(policy)) {}

  // Tells the user and waits, or throws StorageError. `status` and `headers` are those of the answer, if there is one.
  void after(const std::string& problem, long status, const Headers& headers);

  // After progress.
  void reset() { retries_ = 0; }

 private:
  std::string url_;
  RetryPolicy policy_;
  int retries_ = 0;
};

}  // namespace flowrun::weights
