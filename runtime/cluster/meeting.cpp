#include "runtime/cluster/meeting.hpp"

#include <cstdlib>
#include <flowrun/error.hpp>

#include "formats/formatted.hpp"
#include "runtime/cluster/environment.hpp"

namespace flowrun::runtime {
namespace {

// A training script that calls flowrun usually does so on one rank, which would wait for the others in vain. A shell
// script in between is taken for a wrapper.
void refuse_rank_of_python(const Launcher& launcher, const std::vector<const char*>& variables) {
  for (const Ancestor& ancestor : ancestors()) {
    if (!ancestor.shares(variables)) return;
    if (!ancestor.is_python()) continue;
    throw Refusal(
        formatted("a Python program (process {}) is one of {} ranks, and has started flowrun with its variables\n"
                  "  to train in this process alone, start flowrun with {}=1\n"
                  "  if every rank starts the same run, set FLOWRUN_JOIN_TIMEOUT to the seconds that it may wait",
                  ancestor.id, launcher.tasks.value_or(1), launcher.variable));
  }
}

// It differs among jobs and steps that start close together, and lies below the ports that Linux hands out.
int port_of_step() {
  const auto number = [](const char* variable) { return std::strtoul(text_in(variable).c_str(), nullptr, 10); };
  return int(15000 + (number("SLURM_JOB_ID") * 101 + number("SLURM_STEP_ID")) % 10000);
}

bool is_loopback_name(const std::string& address) {
  return address == "localhost" || address == "::1" || address.starts_with("127.");
}

}  // namespace

std::optional<Value> find_meeting(const Launcher& launcher) {
  const bool is_srun = launcher.kind == Launcher::Kind::srun;
  const int count = launcher.tasks.value_or(1);
  const char* const rank_variable = is_srun ? "SLURM_PROCID" : "RANK";
  const std::string address = text_in("MASTER_ADDR");
  const bool on_one_host =
      is_loopback_name(address) ||
      (is_srun ? text_in("SLURM_STEP_NUM_NODES") == "1" : text_in("LOCAL_WORLD_SIZE") == text_in("WORLD_SIZE"));
  if (is_srun && address.empty() && !on_one_host) return std::nullopt;
  // In the shell of `srun --pty`, only the first task takes commands.
  if (is_srun && !text_in("SLURM_PTY_PORT").empty()) return std::nullopt;

  const std::optional<int> rank = number_in(rank_variable, 0, count - 1, formatted("a rank from 0 to {}", count - 1));
  if (!rank) return std::nullopt;
  const std::optional<int> port = number_in("MASTER_PORT", 1, 65535, "a port from 1 to 65535");
  if (!is_srun && (address.empty() || !port)) {
    throw Refusal(
        formatted("WORLD_SIZE is {}, but {} is not set, so the processes cannot meet\n"
                  "  set MASTER_ADDR to the host of rank 0, and MASTER_PORT to a free port there\n"
                  "  to train in this process alone, set WORLD_SIZE=1",
                  count, address.empty() ? "MASTER_ADDR" : "MASTER_PORT"));
  }
  const std::optional<int> timeout = seconds_in("FLOWRUN_JOIN_TIMEOUT");
  if (!timeout) {
    refuse_rank_of_python(launcher, {rank_variable, launcher.variable.c_str(), "TORCHELASTIC_RUN_ID", "SLURM_STEP_ID"});
  }

  // The nodes of one torchrun may be several jobs of Slurm.
  std::string job = is_srun ? text_in("SLURM_JOB_ID") + "." + text_in("SLURM_STEP_ID") : text_in("TORCHELASTIC_RUN_ID");
  if (job.empty()) job = text_in("SLURM_JOB_ID");
  return Value::table({{"rank", *rank},
                       {"count", count},
                       {"address", address},
                       {"port", port.value_or(port_of_step())},
                       {"has_store", !is_srun && text_in("TORCHELASTIC_USE_AGENT_STORE") == "True"},
                       {"on_one_host", on_one_host},
                       {"job", job},
                       {"timeout", timeout.value_or(600)}});
}

}  // namespace flowrun::runtime
