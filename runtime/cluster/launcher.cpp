#include "runtime/cluster/launcher.hpp"

#include <unistd.h>

#include <cstdlib>

#include "runtime/cluster/environment.hpp"

namespace flowrun::runtime {
namespace {

bool is_set(const char* variable) { return !text_in(variable).empty(); }

int tasks_in(const char* variable) { return int(std::strtol(text_in(variable).c_str(), nullptr, 10)); }

bool has_rank() { return is_set("RANK") && is_set("WORLD_SIZE"); }

}  // namespace

// The innermost launcher counts: mpirun may start torchrun, and srun either of them. A RANK that is not torchrun's
// comes last, since a container may have it from its own start.
std::optional<Launcher> find_launcher() {
  using Kind = Launcher::Kind;
  const auto if_several = [](Kind kind, const char* variable) -> std::optional<Launcher> {
    if (tasks_in(variable) <= 1) return std::nullopt;
    return Launcher{kind, variable, tasks_in(variable), kind != Kind::torchrun && is_set("PMIX_RANK")};
  };
  if (has_rank() && is_set("TORCHELASTIC_RUN_ID")) return if_several(Kind::torchrun, "WORLD_SIZE");
  if (is_set("OMPI_COMM_WORLD_SIZE")) return if_several(Kind::mpirun, "OMPI_COMM_WORLD_SIZE");
  // SLURM_NTASKS would not do: a batch script has it too, and is one process.
  const char* const of_srun = "SLURM_STEP_NUM_TASKS";
  // Of MPICH and its kin, or of `srun --mpi=pmi2`.
  if (is_set("PMI_SIZE") && tasks_in("PMI_SIZE") != tasks_in(of_srun)) return if_several(Kind::mpirun, "PMI_SIZE");
  if (tasks_in(of_srun) > 1) return if_several(Kind::srun, of_srun);
  if (is_set("PMIX_RANK") && !is_set(of_srun)) return Launcher{Kind::mpirun, "PMIX_RANK", {}, true};
  return has_rank() ? if_several(Kind::torchrun, "WORLD_SIZE") : std::nullopt;
}

void drop_inherited_rank() {
  if (!has_rank()) return;
  if (is_set("TORCHELASTIC_RUN_ID") && !Ancestor{::getppid()}.shares({"TORCHELASTIC_RUN_ID"})) return;
  ::setenv("RANK", "0", 1);
  ::setenv("WORLD_SIZE", "1", 1);
}

std::optional<Mpirun> find_mpirun() {
  if (!is_set("OMPI_COMM_WORLD_SIZE")) return std::nullopt;
  for (const auto& [id, name] : ancestors()) {
    if (name == "prted" || name == "orted") return Mpirun{id, true};
    if (name == "prterun" || name == "orterun" || name.starts_with("mpirun") || name.starts_with("mpiexec")) {
      return Mpirun{id, false};
    }
  }
  return std::nullopt;
}

}  // namespace flowrun::runtime
