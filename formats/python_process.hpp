// Starts the Python of FLOWRUN_PYTHON on a module of flowrun's package, at the far end of a channel.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "formats/channel.hpp"

namespace flowrun {

struct PythonProcess {
  Channel channel;
  pid_t id = 0;  // also that of its session and its group
};

// `prefix` is flowrun's installation. python/flowrun/_start.py calls the module's `run`. `variables`, each NAME=VALUE,
// take the place of this process's.
PythonProcess start_python(const std::filesystem::path& prefix, const std::string& module,
                           std::vector<std::string> variables);

// Ends it and its group, unless it has ended. Returns its status as waitpid gives it, or -1.
int reap_python(pid_t id);

// For such a status, as in "has exited with status 1".
std::string manner_of_death(int status);

}  // namespace flowrun
