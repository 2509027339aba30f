// What every store says of the same fault.
#pragma once

#include <flowrun/error.hpp>

namespace flowrun::web {

[[noreturn]] inline void throw_changed() {
  throw Error(
      "it has been changed or removed since this run first saw it\n  put it back, and run the same command again; or "
      "go on with the new data, by --resume --out RUN");
}

}  // namespace flowrun::web
