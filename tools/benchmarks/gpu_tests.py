"""Runs the GPU tests, plainly and under compute-sanitizer. After a test that hangs or crashes, the rest still run."""

import os
import re
import shutil
import sys
from collections import Counter
from dataclasses import dataclass, field

from gpu_host import Host
from gpu_processes import Failure, Program
from gpu_report import Section, table
from turns import Command

SANITIZER_FLAGS = ["--target-processes", "all", "--report-api-errors", "no", "--error-exitcode", "1"]
# LibTorch's own kernels would take hours under it, so it gets the tests of ours, and one short training.
SANITIZED = "Kernel.*:Streams.*:Nvjpeg.*:Nccl.*:Training.OneGpuTakesTheCpusSteps"
FINDING = "========= "  # how the sanitizer begins its lines

# GoogleTest writes its JSON only at its end, so its lines are all that a crash leaves.
EVENT = re.compile(r"\[ +(RUN|OK|FAILED|SKIPPED) +\] ([^\s,]+)")
RESULTS = {"OK": "passed", "FAILED": "FAILED", "SKIPPED": "skipped"}


@dataclass
class Test:
    result: str = "unfinished"
    output: list[str] = field(default_factory=list)


def record(host: Host, program: Program, tests: dict[str, Test]) -> None:
    running = ""
    for line in host.supervisor.follow(program):
        event = EVENT.search(line)
        if event and event[1] == "RUN":
            running = event[2]
            tests[running] = Test()
        elif event and event[2] == running:
            tests[running].result = RESULTS[event[1]]
            print(line, file=sys.stderr, flush=True)
            running = ""
        elif running:
            tests[running].output.append(line)


def run_until_done(host: Host, section: Section, command: Command, pattern: str, tests: dict[str, Test]) -> None:
    while True:
        done = list(tests)
        program = host.supervisor.start([*command, "--gtest_color=no", f"--gtest_filter={pattern}-{':'.join(done)}"])
        try:
            record(host, program, tests)
            results = {test.result for name, test in tests.items() if name not in done}
            if "unfinished" in results or program.process.returncode != int("FAILED" in results):
                raise program.failure(program.ending())
            return
        except Failure as failure:
            culprit = next((name for name, test in tests.items() if test.result == "unfinished"), None)
            section.fail(culprit or "The tests", failure)
            if culprit is None:
                return
            tests[culprit] = Test("FAILED")
            host.supervisor.end_all()


def run_tests(host: Host, section: Section, wrapper: Command, pattern: str) -> None:
    tests: dict[str, Test] = {}
    try:
        run_until_done(host, section, [*wrapper, host.programs / "gpu_tests"], pattern, tests)
    finally:
        counts = Counter(test.result for test in tests.values())
        tally = ", ".join(f"{counts[result]} {result.lower()}" for result in RESULTS.values())
        # The first line of a skipped test says only where it was skipped.
        rows = [
            (name, test.result, " ".join(test.output[1:2]) if test.result == "skipped" else "")
            for name, test in tests.items()
        ]
        section.add(f"{tally}. The target is that none fails.", table(("test", "result", ""), rows))
        for name, test in tests.items():
            if test.output and (test.result == "FAILED" or any(line.startswith(FINDING) for line in test.output)):
                section.add(f"The output of {name} begins:")
                section.quote("\n".join(test.output[:60]))
        section.failed |= counts["FAILED"] > 0
        section.skipped = counts["passed"] == 0
    if not tests or (counts["passed"] == 0 and not host.is_rehearsal):
        raise Failure("no test has passed")


def run(host: Host, section: Section) -> None:
    run_tests(host, section, [], "*")


def run_sanitized(host: Host, section: Section) -> None:
    toolkit = os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if host.is_rehearsal:
        section.add("compute-sanitizer needs a GPU, so the rehearsal starts these tests without it.")
        run_tests(host, section, [], SANITIZED)
    elif sanitizer:
        run_tests(host, section, [sanitizer, *SANITIZER_FLAGS], SANITIZED)
    elif host.requires_sanitizer:
        raise Failure(f"compute-sanitizer is neither on the PATH nor in {toolkit}; it comes with the CUDA toolkit")
    else:
        section.skipped = True
        section.add(f"Skipped: compute-sanitizer is neither on the PATH nor in {toolkit}.")
