"""Times long-lived contenders in turns: each starts once, and is paused by SIGSTOP while another runs.

A pause also stops a contender's data loading, so its queues are no fuller at the start of a turn than in steady work.
A contender runs without end, and prints lines of JSON with its `samples` and `seconds` so far.
"""

import json
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import turns
from gpu_host import Host
from gpu_processes import Failure, Program
from gpu_report import Section, table

REHEARSAL_ROUNDS = 2


class Progress(NamedTuple):
    samples: int
    seconds: float


@dataclass
class Contender:
    name: str
    command: turns.Command
    cores: int
    target: float | None = None  # the least that its comparison with the first should give
    rates: list[float] = field(default_factory=list)
    has_failed: bool = False


@dataclass(frozen=True)
class Race:
    """The first contender is the yardstick. One that fails drops out, and the others go on."""

    host: Host
    section: Section
    title: str
    contenders: Sequence[Contender]
    heading: str  # of the comparison
    compare: Callable[[Contender, float], float]  # from a contender's rate over the yardstick's
    warm_up_samples: int
    turn_seconds: float
    # Not timed. A GPU finishes its queue during a pause, which makes the first steps after it look fast.
    lead_in_seconds: float

    @property
    def rounds(self) -> int:
        return REHEARSAL_ROUNDS if self.host.is_rehearsal else turns.LEAST_ROUNDS

    def progress(self, program: Program) -> Iterator[Progress]:
        for line in self.host.supervisor.follow(program):
            if line.startswith('{"samples"'):
                yield Progress(**json.loads(line))
        raise program.failure(program.ending())

    def drop(self, contender: Contender, failure: Failure) -> None:
        contender.has_failed = True
        self.section.fail(f"{self.title}, {contender.name}", failure)

    def start(self, contender: Contender) -> Program:
        """One at a time, since cuDNN would choose its algorithms badly on a GPU that is busy."""
        print(f"{self.title}: starting {contender.name}", file=sys.stderr, flush=True)
        program = self.host.supervisor.start(contender.command, self.host.cores(contender.cores))
        next(now for now in self.progress(program) if self.host.is_rehearsal or now.samples >= self.warm_up_samples)
        program.send(signal.SIGSTOP)
        return program

    def take_turn(self, contender: Contender, program: Program) -> None:
        if contender.has_failed:
            return
        lead_in, seconds = (0.0, 0.0) if self.host.is_rehearsal else (self.lead_in_seconds, self.turn_seconds)
        program.new_lines()  # from before the pause
        program.send(signal.SIGCONT)
        try:
            progress = self.progress(program)
            start = first = next(progress)
            while start.seconds < first.seconds + lead_in:
                start = next(progress)
            end = next(now for now in progress if now.seconds > start.seconds + seconds)
        except Failure as failure:
            self.drop(contender, failure)
            return
        program.send(signal.SIGSTOP)
        contender.rates.append((end.samples - start.samples) / (end.seconds - start.seconds))

    def row(self, contender: Contender, rounds: int) -> list[str]:
        yardstick = self.contenders[0]
        rate = spread = comparison = ""
        target, verdict = ("", "") if contender.target is None else (f"at least {contender.target:.0%}", "not measured")
        if contender.has_failed or rounds == 0:
            rate = "FAILED" if contender.has_failed else "not timed"
        else:
            summary = turns.summarize(contender.rates[:rounds])
            rate, spread = f"{summary.median:,.{0 if summary.median >= 100 else 2}f}", f"{summary.spread:.0%}"
            if contender is not yardstick and not yardstick.has_failed:
                ratios = (contender.rates[number] / yardstick.rates[number] for number in range(rounds))
                share = self.compare(contender, turns.summarize(ratios).median)
                comparison = f"{share:.1%}"
                if contender.target is not None:
                    is_whole = rounds == self.rounds
                    verdict = self.section.judge(share >= contender.target) if is_whole else "too few rounds"
        return [contender.name, rate, spread, comparison, target, verdict]

    def run(self) -> None:
        """Writes its table also if the time runs out."""
        self.section.add(f"### {self.title}")
        try:
            started: dict[str, Callable[[], None]] = {}
            for contender in self.contenders:
                try:
                    started[contender.name] = partial(self.take_turn, contender, self.start(contender))
                except Failure as failure:
                    self.drop(contender, failure)
            turns.in_turns(started, self.rounds)
        finally:
            rounds = min((len(each.rates) for each in self.contenders if not each.has_failed), default=0)
            headings = ("", "images/s", "spread", self.heading, "target", "")
            self.section.add(table(headings, [self.row(contender, rounds) for contender in self.contenders]))
            if rounds:
                self.section.add(f"Medians of {rounds} rounds in turns. Comparisons are taken within each round.")
        self.host.supervisor.end_all()


def bench(host: Host, graph: str, device: str, threads: int, settings: Sequence[str], *flags: str) -> turns.Command:
    """flowrun as a contender."""
    # A pause in the middle of a read looks like storage that does not answer.
    sets = [f"--set={setting}" for setting in (*settings, "run.storage_timeout=1000 min")]
    # It is killed after its last turn. This end is for the case that we are killed first.
    seconds = f"--seconds={host.supervisor.seconds_left() + 60:.0f}"
    place = [f"--devices={device}", f"--threads={threads}"]
    return [host.flowrun, "bench", f"builtin:{graph}", *flags, *place, *sets, seconds, "--progress"]
