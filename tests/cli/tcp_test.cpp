// Runs of several processes without MPI. The tests set a launcher's variables themselves.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <fstream>
#include <sstream>
#include <thread>

#include "formats/formatted.hpp"
#include "tests/support/runs.hpp"

namespace flowrun::test {
namespace {

class LoopbackSocket {
 public:
  LoopbackSocket() = default;
  LoopbackSocket(const LoopbackSocket&) = delete;
  LoopbackSocket& operator=(const LoopbackSocket&) = delete;
  ~LoopbackSocket() { ::close(descriptor_); }

  // flowrun may listen at that port, and the system gives it to nobody else.
  int reserve_port() {
    const int yes = 1;
    ::setsockopt(descriptor_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    socklen_t length = sizeof address_;
    EXPECT_EQ(::bind(descriptor_, address(), length), 0);
    ::getsockname(descriptor_, address(), &length);
    return ntohs(address_.sin_port);
  }

  void listen() const { EXPECT_EQ(::listen(descriptor_, 1), 0); }

  void say(int port, const std::string& text) {
    address_.sin_port = htons(std::uint16_t(port));
    EXPECT_EQ(::connect(descriptor_, address(), sizeof address_), 0);
    ::send(descriptor_, text.data(), text.size(), MSG_NOSIGNAL);
  }

 private:
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  int descriptor_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address_{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
};

class Tcp : public Runs {
 protected:
  Arguments as_rank(int rank, int count) const {
    return {"/usr/bin/env", formatted("RANK={}", rank), formatted("WORLD_SIZE={}", count), "MASTER_ADDR=127.0.0.1",
            formatted("MASTER_PORT={}", port)};
  }

  Process& start(const Arguments& variables, const Arguments& flags = {}) {
    return processes.emplace_back(variables + program() + Arguments{"g.toml", "--json", "--out", "r"} + flags,
                                  folder.path());
  }

  void start_all(int count, const Arguments& flags = {}) {
    processes.clear();
    for (int rank = 0; rank < count; ++rank) start(as_rank(rank, count), flags);
  }

  // All must end with the status of the first.
  Outcome run_on(int count, const Arguments& flags = {}) {
    start_all(count, flags);
    Outcome first = processes[0].wait();
    for (std::size_t rank = 1; rank < processes.size(); ++rank) EXPECT_EQ(processes[rank].wait().status, first.status);
    return first;
  }

  static Arguments signal_to(int rank, int number) {
    return sets({formatted("train.tally.signal={}", number), formatted("train.tally.signalled_rank={}", rank)});
  }

  // Waits until something listens at the port over IPv4, and returns its address as the kernel writes it.
  std::string listening_address() const {
    for (int tries = 0; tries < 4000; ++tries, std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
      std::ifstream table("/proc/net/tcp");
      for (std::string line; std::getline(table, line);) {
        std::string number, local, remote, state;
        std::istringstream(line) >> number >> local >> remote >> state;
        if (state == "0A" && local.ends_with(formatted(":{:04X}", port))) return local.substr(0, local.find(':'));
      }
    }
    return "none";
  }

  LoopbackSocket reservation;
  const int port = reservation.reserve_port();
  std::deque<Process> processes;
};

TEST_F(Tcp, ProcessesTrainAndEvaluateAsOneAndResumeOnAnyNumber) {
  EXPECT_EQ(run_on(2, {"--stop-after", "8", "--replicas", "4"}).json()["processes"], Value(2));
  EXPECT_EQ(run_on(3).json()["processes"], Value(3));
  expect_same_as_unbroken("r");
}

TEST_F(Tcp, ASmallSumPassesABulkyOneThatIsStuck) {
  run_on(3, sets({"train.all_reduce.transport={type='two_lanes'}", "train.all_reduce.timeout=20 s"})).json();
  run("unbroken").json();
  EXPECT_EQ(read("r/metrics.jsonl"), read("unbroken/metrics.jsonl"));
}

TEST_F(Tcp, TermToAnyOneSavesAll) {
  EXPECT_EQ(run_on(3, signal_to(2, SIGTERM)).status, 128 + SIGTERM);
  EXPECT_EQ(stored("r/summary.json")["status"], Value("stopped"));
  EXPECT_EQ(step_of("r/checkpoints/last"), Value(metrics("r").size()));
}

TEST_F(Tcp, OnesFailureOrRefusalEndsAllWithItsMessage) {
  const Outcome failed = run_on(3, sets({"train.tally.fail_at=17"}));
  EXPECT_EQ(failed.status, 1);
  EXPECT_THAT(failed.err, mentions("rank 2 on ", "at step 17: planted failure"));

  Process& first = start(as_rank(0, 2));
  EXPECT_EQ(start(as_rank(1, 2), sets({"train.numbers.cuont=38"})).wait().status, 2);
  EXPECT_THAT(first.wait().err, mentions("rank 1 on ", "did you mean \"count\""));
}

TEST_F(Tcp, AKilledOneIsNamedAndTheRunResumes) {
  for (const int killed : {0, 2}) {
    start_all(3, signal_to(killed, SIGKILL));
    const Outcome speaker = processes[killed == 0 ? 1 : 0].wait();
    EXPECT_EQ(speaker.status, 1);
    EXPECT_THAT(speaker.err, ::testing::ContainsRegex(formatted("rank {} on [^ ]+ has ended", killed)));
    EXPECT_EQ(processes[killed == 0 ? 2 : 1].wait().status, 1);
  }
  run_on(2).json();
  expect_same_as_unbroken("r");
}

TEST_F(Tcp, ASilentOneIsNamed) {
  start_all(2, signal_to(1, SIGSTOP) + sets({"train.all_reduce.timeout=1 s"}));
  const Outcome failed = processes[0].wait();
  EXPECT_EQ(failed.status, 1);
  EXPECT_THAT(failed.err, mentions("nothing has come from rank 1 on ", "for 1 s"));
}

TEST_F(Tcp, StrangersNeitherEnterNorBreakARun) {
  Process& first = start(as_rank(0, 2));
  ASSERT_EQ(listening_address(), formatted("{:08X}", htonl(INADDR_LOOPBACK)));
  LoopbackSocket().say(port, "");
  std::array<LoopbackSocket, 3> strangers;
  strangers[0].say(port, "");
  strangers[1].say(port, "GET / HTTP/1.1\r\n\r\n");
  strangers[2].say(port, std::string(5000, '\xff'));
  const Outcome other = start(as_rank(1, 2) + Arguments{"TORCHELASTIC_RUN_ID=other", "FLOWRUN_JOIN_TIMEOUT=0"}).wait();
  EXPECT_EQ(other.status, 1);
  EXPECT_THAT(other.err, mentions("rank 1 of 2 has waited", "for rank 0", "another job"));

  EXPECT_EQ(start(as_rank(1, 2)).wait().status, 0);
  EXPECT_EQ(first.wait().json()["processes"], Value(2));
}

TEST_F(Tcp, TasksOfSrunOnOneNodeNeedNoMpi) {
  for (const char* rank : {"SLURM_PROCID=0", "SLURM_PROCID=1"}) {
    // A RANK that is not torchrun's does not count here.
    start({"/usr/bin/env", "LD_DEBUG=files", rank, "SLURM_STEP_NUM_TASKS=2", "SLURM_STEP_NUM_NODES=1", "RANK=0",
           "WORLD_SIZE=1", formatted("MASTER_PORT={}", port)});
  }
  const Outcome first = processes[0].wait();
  EXPECT_EQ(first.json()["processes"], Value(2));
  EXPECT_THAT(first.err, mentions("tcp.so"));
  EXPECT_EQ(first.err.find("mpi.so"), std::string::npos);
}

TEST_F(Tcp, WhatCannotMeetSaysWhy) {
  const auto error_with = [&](const std::string& variable, int status) {
    const Outcome outcome = start(as_rank(0, 3) + Arguments{variable}).wait();
    EXPECT_EQ(outcome.status, status) << variable;
    return outcome.err;
  };
  EXPECT_THAT(error_with("MASTER_ADDR=", 2), mentions("MASTER_ADDR is not set", "WORLD_SIZE=1"));
  EXPECT_THAT(error_with("MASTER_PORT=http", 2), mentions("MASTER_PORT is \"http\""));
  EXPECT_THAT(error_with("RANK=3", 2), mentions("RANK is \"3\"", "from 0 to 2"));
  EXPECT_THAT(error_with("FLOWRUN_JOIN_TIMEOUT=0", 1), mentions("for rank 1, rank 2"));
  reservation.listen();
  EXPECT_THAT(error_with("RANK=0", 2), mentions("cannot listen at port", "MASTER_PORT"));
  EXPECT_FALSE(fs::exists(folder / "r"));
}

TEST_F(Tcp, OtherCommandsRunAloneUnlessTorchrunStartsThem) {
  run("r").json();
  const Arguments eval = program() + Arguments{"eval", "r", "--json"};
  const Value alone = Process(eval, folder.path()).wait().json()["metrics"];
  const Arguments worker = as_rank(1, 2) + Arguments{"TORCHELASTIC_RUN_ID=job"};
  const Arguments script{"/bin/sh", "-c", "\"$@\"; exit", "sh"};
  EXPECT_EQ(Process(as_rank(1, 2) + eval, folder.path()).wait().json()["metrics"], alone);
  EXPECT_EQ(Process(worker + script + eval, folder.path()).wait().json()["metrics"], alone);
  EXPECT_THAT(Process(worker + eval, folder.path()).wait().err, mentions("without a launcher"));
}

}  // namespace
}  // namespace flowrun::test
