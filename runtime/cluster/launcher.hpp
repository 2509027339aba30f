// Whether a launcher has started this process as one of several, and which.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace flowrun::runtime {

struct Launcher {
  // `torchrun` stands for all that set RANK and WORLD_SIZE.
  enum class Kind : std::uint8_t { mpirun, srun, torchrun };

  Kind kind = Kind::mpirun;
  std::string variable;      // that tells
  std::optional<int> tasks;  // unless only MPI knows
  bool offers_pmix = false;  // through which Open MPI joins the tasks
};

// Nothing for a single task.
std::optional<Launcher> find_launcher();

// For the commands that run in one process. Every program that a rank starts inherits RANK and WORLD_SIZE, as does a
// shell in a job's container. So they count only if torchrun has started this very process.
void drop_inherited_rank();

struct Mpirun {
  pid_t id = 0;
  bool is_daemon = false;  // which stands for an mpirun on another host
};

// Open MPI's, among the ancestors of this process, also of a single task.
std::optional<Mpirun> find_mpirun();

}  // namespace flowrun::runtime
