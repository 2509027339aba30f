#include "runtime/train/diagnosis/core_use.hpp"

#include <sched.h>
#include <unistd.h>
#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "runtime/base/worker_time.hpp"

namespace flowrun::runtime {

CoreUse CoreUse::now() {
  CoreUse use{.own = cpu_seconds_with_workers()};
  std::error_code absent;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", absent)) {
    double running = 0;
    double ready = 0;
    std::ifstream(thread.path() / "schedstat") >> running >> ready;
    use.delayed += ready * 1e-9;
  }

  cpu_set_t mask{};
  if (::sched_getaffinity(::getpid(), sizeof mask, &mask) != 0) return use;
  use.cores = CPU_COUNT(&mask);
  const auto tick = 1 / double(::sysconf(_SC_CLK_TCK));
  std::ifstream counters("/proc/stat");
  for (std::string line; std::getline(counters, line) && line.starts_with("cpu");) {
    if (line.starts_with("cpu ")) continue;
    std::istringstream words(line.substr(3));
    std::size_t core = 0;
    std::array<double, 8> ticks{};
    words >> core;
    for (double& count : ticks) words >> count;
    if (!CPU_ISSET(core, &mask)) continue;
    const auto [user, nice, system, idle, io_wait, interrupts, soft_interrupts, stolen] = ticks;
    use.by_all += (user + nice + system + interrupts + soft_interrupts + stolen) * tick;
    use.delayed += stolen * tick;
  }
  return use;
}

}  // namespace flowrun::runtime
