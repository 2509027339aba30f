// Where the processes of a run meet without MPI, by the variables of their launcher.
#pragma once

#include <flowrun/value.hpp>
#include <optional>

#include "runtime/cluster/launcher.hpp"

namespace flowrun::runtime {

// The parameters of the plugin "tcp", for torchrun or srun. Nothing if srun's tasks cannot meet that way.
// Refuses variables that are wrong or incomplete, and a rank that is a Python program's.
std::optional<Value> find_meeting(const Launcher& launcher);

}  // namespace flowrun::runtime
