// The one function that the Python package calls.
#include <flowrun/abi.h>

#include "formats/exact_json.hpp"
#include "python/functions.hpp"
#include "runtime/base/status.hpp"

namespace flowrun::python {
namespace {

// Never destroyed, since Python's threads may still call while the process exits.
const Functions& all_functions() {
  static const Functions* const all = [] {
    auto* functions = new Functions{{"version", [](const Value&) { return Value(FLOWRUN_VERSION); }}};
    add_feed_functions(*functions);
    add_image_chain_functions(*functions);
    return functions;
  }();
  return *all;
}

}  // namespace
}  // namespace flowrun::python

// Answers [status, result or message], which lasts until this thread's next call. Both texts are JSON.
extern "C" FLOWRUN_EXPORT const char* flowrun_python_call(const char* name, const char* arguments) {
  using namespace flowrun;
  thread_local std::string answer;
  Value result;
  const flowrun_status status =
      runtime::guard([&] { result = python::all_functions().at(name)(from_exact_json(arguments)); });
  answer = to_exact_json(Value::list({status, status == FLOWRUN_OK ? result : Value(runtime::last_failure)}));
  return answer.c_str();
}
