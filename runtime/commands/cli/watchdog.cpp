#include "runtime/commands/cli/watchdog.hpp"

#include <cstdlib>

#include "runtime/base/console.hpp"
#include "runtime/base/sleep.hpp"
#include "runtime/base/storage/pending_calls.hpp"
#include "runtime/base/worker_time.hpp"
#include "runtime/commands/cli/signals.hpp"

namespace flowrun::runtime {

std::jthread start_watchdog(bool quits) {
  return std::jthread([quits](const std::stop_token& closing) {
    int ticks_in_python = 0;  // since the signal
    while (sleep_unless_stopped(closing, std::chrono::milliseconds(250))) {
      const std::optional<OldestCall> call = watch_pending_calls();
      if (quits && stop_signal() != 0 && call && call->seconds > 2) {
        alert("stopped while waiting for " + call->path);
        std::_Exit(stop_status());
      }
      if (quits && stop_signal() != 0 && WorkerTime::calls > 0 && ++ticks_in_python > 3) std::_Exit(stop_status());
    }
  });
}

}  // namespace flowrun::runtime
