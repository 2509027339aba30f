"""Starts a peer that waits between its turns, and gives it those turns. peers/resident.py is the other side."""

import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

import turns


@dataclass(frozen=True)
class Resident:
    process: "subprocess.Popen[str]"
    command: str
    answers: IO[str]  # a pipe of their own, since libraries print to standard output
    printed: IO[str]

    def answer(self) -> dict[str, Any]:
        """Its first answer names its forms for each recipe."""
        if line := self.answers.readline():
            return dict(json.loads(line))
        status = self.process.wait()
        self.printed.seek(0)
        raise turns.TurnFailed(f"{self.command}\nended with status {status}:\n{self.printed.read().rstrip()}")

    def run(self, recipe: str, form: str, threads: int, seconds: float) -> turns.Report:
        """On the cores that `turns.pinned` would give it."""
        turn = {"recipe": recipe, "form": form, "cores": turns.available_cores()[:threads], "seconds": seconds}
        with suppress(BrokenPipeError):  # The missing answer then says why.
            print(json.dumps(turn), file=self.process.stdin, flush=True)
        return self.answer()


@contextmanager
def started(command: turns.Command, variables: Mapping[str, str]) -> Iterator[Resident]:
    """The command gets the descriptor for its answers as a last argument, and ends with its standard input."""
    ours, theirs = os.pipe()
    words = [*map(str, command), str(theirs)]
    with open(ours) as answers, tempfile.TemporaryFile("w+", errors="replace") as printed:
        with open(theirs, "w"):
            process = subprocess.Popen(
                words,
                stdin=subprocess.PIPE,
                stdout=printed,
                stderr=printed,
                pass_fds=[theirs],
                text=True,
                env={**os.environ, **variables},
            )
        try:
            yield Resident(process, shlex.join(words), answers, printed)
        finally:
            process.communicate()
