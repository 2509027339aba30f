"""Times trainings from the outside and all alike, by when their metrics.jsonl grows.

A training starts once, and is suspended between its turns. Turns can then be short and close together, which matters
on a machine whose speed changes within seconds.
"""

import contextlib
import os
import shlex
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import turns

PATIENCE_SECONDS = 120


class Reading(NamedTuple):
    steps: int
    seconds: float


class Pace(NamedTuple):
    """The seconds of a step. The two differ only for a training with several logs."""

    mean: float
    slowest: float


def read(log: Path) -> Reading:
    """The time is the file's own, so it does not depend on when one looks."""
    try:
        status = log.stat()
    except FileNotFoundError:
        return Reading(0, 0)
    return Reading(log.read_bytes()[: status.st_size].count(b"\n"), status.st_mtime)


def on_core(number: int, folder: Path, command: turns.Command) -> turns.Command:
    """It also leaves its process id in `folder`, since a launcher passes no suspension on to its ranks."""
    note_id = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(folder / f"{number}.pid")]
    return [*note_id, "taskset", "--cpu-list", str(turns.available_cores()[number]), *command]


@dataclass(frozen=True)
class Training:
    """Its commands run at once, and write a metrics.jsonl into each of `outs`."""

    folder: Path
    commands: Sequence[turns.Command]
    outs: Sequence[Path]
    variables: Mapping[str, str] = field(default_factory=dict)


class Clock:
    def __init__(self, training: Training) -> None:
        self.training = training
        self.output = training.folder / "output"
        self.processes: list[subprocess.Popen[bytes]] = []

    def start(self, warm_up_steps: int) -> None:
        environment = {**os.environ, **self.training.variables}
        with self.output.open("wb") as output:
            for command in self.training.commands:
                self.processes.append(
                    subprocess.Popen(
                        command,
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=output,
                        env=environment,
                        process_group=0,
                    )
                )
        self.advance(warm_up_steps)

    def turn(self, seconds: float, least_steps: int = 1) -> Pace:
        """Of at least that long. The step that was interrupted and the next, on cold caches, are not timed."""
        self.send(signal.SIGCONT)
        starts = self.advance(2)
        ends = self.advance(least_steps, seconds)
        self.send(signal.SIGSTOP)
        each = [(b.seconds - a.seconds) / (b.steps - a.steps) for a, b in zip(starts, ends, strict=True)]
        return Pace(statistics.harmonic_mean(each), max(each))

    def readings(self) -> list[Reading]:
        return [read(out / "metrics.jsonl") for out in self.training.outs]

    def advance(self, steps: int, seconds: float = 0) -> list[Reading]:
        before, deadline = self.readings(), time.monotonic() + seconds + PATIENCE_SECONDS
        time.sleep(seconds)
        while True:
            now = self.readings()
            if all(late.steps >= early.steps + steps for early, late in zip(before, now, strict=True)):
                return now
            ended = any(process.poll() is not None for process in self.processes)
            if ended or time.monotonic() > deadline:
                lines = [shlex.join(map(str, command)) for command in self.training.commands]
                lines += ["ended early:" if ended else "makes no step:", self.output.read_text(errors="replace")]
                raise turns.TurnFailed("\n".join(lines).rstrip())
            time.sleep(0.02)

    def send(self, number: signal.Signals) -> None:
        """To whole process groups, and so to a DataLoader's workers too."""
        ranks = [int(text) for file in self.training.folder.glob("*.pid") if (text := file.read_text())]
        for group in ranks or [process.pid for process in self.processes]:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, number)

    def end(self) -> None:
        """Gently first, so that OpenMP and MPI remove their files."""
        self.send(signal.SIGTERM)
        self.send(signal.SIGCONT)
        for process in self.processes:
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                self.send(signal.SIGKILL)
                process.terminate()
                process.wait()


@contextlib.contextmanager
def started(training: Training, warm_up_steps: int = 6, suspends: bool = True) -> Iterator[Clock]:
    clock = Clock(training)
    try:
        clock.start(warm_up_steps)
        if suspends:
            clock.send(signal.SIGSTOP)
        yield clock
    finally:
        clock.end()
