// The plugin behind a URL, and the rule by which its calls are repeated.
#pragma once

#include <flowrun/object_store.h>

#include <functional>
#include <string>

namespace flowrun::runtime {

struct LoadedStore {
  const flowrun_object_store& functions;
  void* instance;
};

// Loaded when it is first needed, and kept for good.
LoadedStore store_of(const std::string& url);

// Repeats what may pass, as for a local file. Every failure is a StorageError, so that no sample is skipped for it.
void call_store(const char* verb, const std::string& url, const std::function<flowrun_status()>& attempt);

}  // namespace flowrun::runtime
