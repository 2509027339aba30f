// LibTorch's errors in a user's terms.
#pragma once

#include <c10/util/Exception.h>

#include <flowrun/replica.hpp>

#include "formats/formatted.hpp"
#include "plugins/train/memory_advice.hpp"

namespace flowrun::train {

// LibTorch's messages end in a stack trace, which is no use to a user.
template <class Body>
auto in_plain_words(const Settings& settings, const Replica& replica, bool evaluates, const Body& body) {
  try {
    return body();
  } catch (const c10::OutOfMemoryError& error) {
    throw Error(formatted("{} is out of memory{}\n  LibTorch says: {}", replica.device,
                          memory_advice(settings, replica, evaluates), error.what_without_backtrace()));
  } catch (const c10::Error& error) {
    throw Error(error.what_without_backtrace());
  }
}

}  // namespace flowrun::train
