// What flowrun/_native.py can call. It passes objects and memory as their addresses.
#pragma once

#include <cstdint>
#include <flowrun/value.hpp>
#include <functional>
#include <map>
#include <string>

namespace flowrun::python {

// By name. Each takes a table of arguments, and runs without the GIL.
using Functions = std::map<std::string, std::function<Value(const Value&)>>;

void add_feed_functions(Functions& functions);
void add_image_chain_functions(Functions& functions);

inline Value address_of(const void* object) { return reinterpret_cast<std::intptr_t>(object); }

template <class T>
T* object_at(const Value& address) {
  return reinterpret_cast<T*>(address.integer());  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace flowrun::python
