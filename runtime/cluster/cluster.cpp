#include "runtime/cluster/cluster.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/status.hpp"
#include "runtime/cluster/meeting.hpp"
#include "runtime/cluster/wire.hpp"
#include "runtime/plugin/stand_in.hpp"
#include "runtime/setup/identity.hpp"

namespace flowrun::runtime {
namespace {

constexpr const char* without_mpi = "to do without MPI, set MASTER_ADDR to the name of the first node";

Value host_and_cores() {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  cpu_set_t mask{};
  ::sched_getaffinity(0, sizeof mask, &mask);
  Value cores = Value::list();
  for (std::size_t core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.append(core);
  }
  return Value::table({{"host", host.data()}, {"cores", cores}});
}

}  // namespace

Cluster::Cluster() {
  const std::optional<Launcher> launcher = find_launcher();
  if (!launcher) return;
  stage_ = create_joiner(*launcher);
  placement_.processes = {&stage_->ability<flowrun_processes>(FLOWRUN_PROCESSES), stage_->instance()};
  if (const int tasks = launcher->tasks.value_or(count()); tasks != count()) {
    throw Refusal(formatted(
        "the launcher has started {} tasks ({}), but MPI joins {}, so each would train by itself\n"
        "  use `srun --mpi=pmix`, or the mpirun of the MPI that flowrun was built with; for one process, unset {}{}",
        tasks, launcher->variable, count(), launcher->variable,
        launcher->kind == Launcher::Kind::srun ? formatted("\n  {}", without_mpi) : ""));
  }
  placement_.share = [this](const Value& own) { return share(own); };
  find_neighbours();
}

// MPI comes first where the launcher has prepared for it, since it may know a faster network.
std::unique_ptr<Stage> Cluster::create_joiner(const Launcher& launcher) {
  const auto lacks_mpi = [&] { return catalog_.load("mpi").has(stand_in_ability); };
  if (launcher.kind != Launcher::Kind::mpirun && (!launcher.offers_pmix || lacks_mpi())) {
    if (const std::optional<Value> meeting = find_meeting(launcher)) {
      return std::make_unique<Stage>(catalog_.load("tcp"), *meeting, "tcp", catalog_, findings_);
    }
  }
  try {
    return create_with_defaults("mpi", catalog_, findings_);
  } catch (const Refusal& refusal) {
    if (launcher.kind != Launcher::Kind::srun) throw;
    throw Refusal(formatted("{}\n  {}", refusal.what(), without_mpi));
  }
}

void Cluster::find_neighbours() {
  const Value own = host_and_cores();
  placement_.on_host = placement_.on_same_cores = 0;
  for (const Value& other : share(own)) {
    if (other["host"] != own["host"]) continue;
    ++placement_.on_host;
    const std::vector<Value>& cores = own["cores"].items();
    if (cores.empty() || std::ranges::find_first_of(cores, other["cores"].items()) != cores.end()) {
      ++placement_.on_same_cores;
    }
  }
}

template <class IsFor>
std::vector<std::string> Cluster::send(std::string message, const IsFor& is_for) const {
  const auto size = std::size_t(count());
  const auto own = std::size_t(processes().rank());
  std::vector<std::uint64_t> lengths(size);
  lengths[own] = message.size();
  std::vector<flowrun_bytes> outgoing(size, {&lengths[own], sizeof lengths[own]});
  std::vector<flowrun_bytes> incoming(size);
  for (std::size_t i = 0; i < size; ++i) incoming[i] = {&lengths[i], sizeof lengths[i]};
  processes().trade(FLOWRUN_LANE_URGENT, outgoing, incoming);

  std::vector<std::string> messages(size);
  for (std::size_t i = 0; i < size; ++i) {
    if (i != own && is_for(i, own)) messages[i].resize(lengths[i]);
    incoming[i] = {messages[i].data(), messages[i].size()};
    outgoing[i] = {message.data(), is_for(own, i) ? message.size() : 0};
  }
  processes().trade(FLOWRUN_LANE_URGENT, outgoing, incoming);
  messages[own] = std::move(message);
  return messages;
}

std::vector<Record> Cluster::gather(const Record& own) const {
  const auto messages = send(leads() ? "" : to_wire(own), [](std::size_t /*from*/, std::size_t to) { return to == 0; });
  std::vector<Record> records;
  for (std::size_t i = 1; i < messages.size() && leads(); ++i) records.push_back(from_wire(messages[i]));
  return records;
}

Record Cluster::broadcast(Record record) const {
  if (count() == 1) return record;
  const auto messages =
      send(leads() ? to_wire(record) : "", [](std::size_t from, std::size_t /*to*/) { return from == 0; });
  return leads() ? std::move(record) : from_wire(messages[0]);
}

std::vector<Value> Cluster::share(const Value& own) const {
  Record record;
  record.attributes = own;
  std::vector<Value> values;
  for (const std::string& message : send(to_wire(record), [](std::size_t, std::size_t) { return true; })) {
    values.push_back(from_wire(message).attributes);
  }
  return values;
}

void Cluster::require_same(const Value& table) const {
  const std::vector<Value> tables = share(table);
  for (std::size_t rank = 1; rank < tables.size(); ++rank) {
    const std::vector<std::string> lines =
        differences(tables[0], tables[rank], "on rank 0 is", formatted("on rank {}", rank));
    if (lines.empty()) continue;
    throw Refusal(formatted(
        "the processes do not run the same:\n    {}\n  give each the same flowrun, graph, flags, data and plugins",
        join(lines, "\n    ")));
  }
}

void Cluster::set_timeout(double seconds) const {
  if (stage_) processes().table()->set_timeout(processes().instance(), seconds);
}

void Cluster::abort(const std::exception& error) const {
  processes().abort(dynamic_cast<const Refusal*>(&error) != nullptr ? FLOWRUN_REFUSED : FLOWRUN_FAILED, error.what());
}

int Cluster::leave(int status) const {
  if (stage_) check(processes().table()->leave(processes().instance(), &status));
  return status;
}

}  // namespace flowrun::runtime
