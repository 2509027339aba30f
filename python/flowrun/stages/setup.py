"""What a stage learns before the first sample, and what it tells the stages after it, as in flowrun/setup.hpp."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from flowrun.stages.host import Host
from flowrun.stages.sample import MEANINGS, number_of

ACTIONS = ("noted", "repaired", "skipped", "refused")  # in the order of abi.h


class Node:
    """A stage may keep this, and use it in any of its methods."""

    def report(self, kind: str, action: str, file: str | os.PathLike[str], line: int, message: str) -> None:
        """Reports a fault in the user's data. `line` is 0 if there is none."""
        number = number_of(action, ACTIONS, "action")
        Host.of_this_call().request("report", kind=kind, action=number, file=file, line=line, message=message)


@dataclass
class Setup:
    """docs/contracts.md lists the keys of `run` and `stream`."""

    run: dict[str, Any]
    stream: dict[str, Any]
    node: Node = field(default_factory=Node)

    def classes(self) -> list[str]:
        return list(self.stream.get("classes") or [])

    def set_classes(self, names: Iterable[object]) -> None:
        """For a reader, whose labels index this list."""
        self.stream["classes"] = [str(name) for name in names]

    def note(self, message: str) -> None:
        self.stream.setdefault("notes", []).append(message)

    def warn(self, message: str) -> None:
        self.stream.setdefault("warnings", []).append(message)

    def suggest(self, cures: Iterable[str], advice: str, sets: Iterable[str] = ()) -> None:
        """Advice for when this stage is a bottleneck of one of the kinds in `cures`."""
        self.stream.setdefault("remedies", []).append({"cures": list(cures), "advice": advice, "sets": list(sets)})

    def attach(self, name: str, file: str | os.PathLike[str]) -> None:
        """Checkpoints keep a copy of the file. Later stages find it in run["attachments"][name]."""
        self.stream.setdefault("attachments", {})[name] = os.path.abspath(file)

    def add_field(self, name: str, meaning: str) -> None:
        """For a field that depends on parameters or data, so that `makes` cannot name it."""
        number_of(meaning, MEANINGS, "meaning")
        self.stream["fields"][name] = {"meaning": meaning}
