#include "runtime/plugin/remote/store_calls.hpp"

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/status.hpp"
#include "runtime/base/storage/pending_calls.hpp"
#include "runtime/base/storage/retry.hpp"
#include "runtime/plugin/stage.hpp"

namespace flowrun::runtime {
namespace {

struct StorePlugin {
  explicit StorePlugin(const char* name) : stage(create_with_defaults(name, catalog, findings)) {}

  LoadedStore loaded() const { return {stage->ability<flowrun_object_store>(FLOWRUN_OBJECT_STORE), stage->instance()}; }

  Catalog catalog;
  Findings findings;
  std::unique_ptr<Stage> stage;
};

}  // namespace

// Neither is destroyed, since a read may outlast the process's clean-up.
LoadedStore store_of(const std::string& url) try {
  if (url.starts_with("s3:")) {
    static const auto* const s3 = new StorePlugin("s3_storage");
    return s3->loaded();
  }
  static const auto* const http = new StorePlugin("http_storage");
  return http->loaded();
} catch (const Error& error) {
  throw StorageError(formatted("cannot reach {}: {}", printable(url), error.what()));
}

void call_store(const char* verb, const std::string& url, const std::function<flowrun_status()>& attempt) {
  const PendingCall pending(url.c_str());
  Clock::time_point first_failure;
  for (int tries = 1;; ++tries) {
    const flowrun_status status = attempt();
    if (status == FLOWRUN_OK) return;
    const std::string problem = formatted("cannot {} {}: {}", verb, printable(url), std::exchange(last_failure, {}));
    if (status != FLOWRUN_UNAVAILABLE) throw StorageError(problem);
    if (tries == 1) first_failure = Clock::now();
    PendingCall::answered();
    back_off(problem, true, tries, seconds_since(first_failure));
    PendingCall::answered();
  }
}

}  // namespace flowrun::runtime
