"""Runs programs that may hang, crash or leave children behind, and ends every process that they have started."""

import ctypes
import json
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType

from turns import Command, Report

PR_SET_CHILD_SUBREAPER = 36
POLL_SECONDS = 0.02
# A process that is stuck in a driver outlasts even SIGKILL.
SECONDS_TO_DIE = 10


class Failure(Exception):
    """One program has failed. `details` are its command and the end of its output."""

    def __init__(self, reason: str, details: str = "") -> None:
        super().__init__(reason)
        self.details = details


class OutOfTime(Exception):
    pass


class Interrupted(Exception):
    pass


def descendants(ancestor: int, spared: Collection[int] = ()) -> list[int]:
    """Without the spared ones, and without theirs."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError):
            parent = int(Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    found: list[int] = []
    waiting = [ancestor]
    while waiting:
        generation = [child for child in children.pop(waiting.pop(), []) if child not in spared]
        found += generation
        waiting += generation
    return found


class Program:
    """It writes into files, so it never waits for a reader."""

    def __init__(self, command: Command, cores: Sequence[int], logs: Path) -> None:
        def prepare() -> None:
            # A group of its own within our session: if we are killed while it is paused, the kernel hangs up on it.
            os.setpgid(0, 0)
            if cores:
                os.sched_setaffinity(0, cores)

        self.words = [str(word) for word in command]
        self.out, self.err = logs.with_suffix(".out"), logs.with_suffix(".err")
        self.bytes_read = 0
        with self.out.open("wb") as out, self.err.open("wb") as err:
            try:
                self.process = subprocess.Popen(
                    self.words,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    preexec_fn=prepare,
                )
            except OSError as error:
                raise Failure(f"{self.words[0]} cannot be started: {error.strerror}") from error

    def new_lines(self) -> list[str]:
        with self.out.open("rb") as out:
            out.seek(self.bytes_read)
            whole, ending, _ = out.read().rpartition(b"\n")
        self.bytes_read += len(whole + ending)
        return (whole + ending).decode(errors="replace").splitlines()

    def send(self, number: int) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, number)

    def kill(self) -> None:
        if self.process.poll() is not None:
            return
        for process in [*descendants(self.process.pid), self.process.pid]:
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(SECONDS_TO_DIE)

    def ending(self) -> str:
        status = self.process.returncode
        return f"ended with status {status}" if status >= 0 else f"ended by a signal: {signal.strsignal(-status)}"

    def failure(self, reason: str) -> Failure:
        out, err = (file.read_text(errors="replace").splitlines() for file in (self.out, self.err))
        return Failure(reason, "\n".join(["$ " + shlex.join(self.words), *out[-20:], *err[-40:]]))

    def report(self) -> Report:
        try:
            report: Report = json.loads(self.out.read_bytes())
        except ValueError as error:
            raise self.failure(f"{self.ending()}, and printed no result") from error
        return report


class Supervisor:
    """Every wait goes through `follow`, which watches the time and the signals."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.programs: list[Program] = []
        self.deadline = self.patience = 0.0
        self.stop_signal = 0
        # A shell may have left us children, such as the `tee` behind a process substitution.
        self.inherited = set(descendants(os.getpid()))
        # Orphans now become our children, so not even a process in a session of its own gets lost.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self.note_signal)

    def note_signal(self, number: int, _: FrameType | None) -> None:
        self.stop_signal = self.stop_signal or number

    def allow(self, seconds: float, patience: float) -> None:
        """`seconds` for all that follows. A program that prints nothing for `patience` seconds counts as hung."""
        self.deadline, self.patience = time.monotonic() + seconds, patience

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def start(self, command: Command, cores: Sequence[int] = ()) -> Program:
        self.programs.append(Program(command, cores, self.logs / str(len(self.programs))))
        return self.programs[-1]

    def follow(self, program: Program) -> Iterator[str]:
        """Its lines of standard output, until it ends."""
        heard = time.monotonic()
        while True:
            has_ended = program.process.poll() is not None
            for line in program.new_lines():
                heard = time.monotonic()
                yield line
            if self.stop_signal:
                raise Interrupted
            if has_ended:
                return
            if self.seconds_left() < 0:
                raise OutOfTime(program.failure("").details)
            if time.monotonic() > heard + self.patience:
                program.kill()
                raise program.failure(f"hung, and was killed after {self.patience:.3g} s without output")
            time.sleep(POLL_SECONDS)

    def run(self, command: Command, statuses: Collection[int] = (0,)) -> Program:
        program = self.start(command)
        for _ in self.follow(program):
            pass
        if program.process.returncode not in statuses:
            raise program.failure(program.ending())
        return program

    def end_all(self) -> list[int]:
        """Returns the processes that would not die. It does not wait for those again."""
        deadline = time.monotonic() + SECONDS_TO_DIE
        while (left := descendants(os.getpid(), self.inherited)) and time.monotonic() < deadline:
            for process in left:
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
            time.sleep(POLL_SECONDS)
            own = {program.process.pid for program in self.programs if program.process.poll() is None}
            for process in set(left) - own:
                with suppress(ChildProcessError):
                    os.waitpid(process, os.WNOHANG)
        self.inherited.update(left)
        return left
