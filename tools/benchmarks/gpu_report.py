"""The report in Markdown. It is replaced whole after each change, so a kill at any moment leaves a sound one."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpu_processes import Failure


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.replace("|", "/").split()) for cell in cells) + " |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


@dataclass
class Section:
    report: "Document"
    name: str
    title: str
    paragraphs: list[str] = field(default_factory=list)
    state: str = "not run"  # or why it is incomplete; empty once it has run to its end
    failed: bool = False
    skipped: bool = False
    missed_targets: int = 0
    seconds: float | None = None

    def add(self, *paragraphs: str) -> None:
        self.paragraphs += paragraphs
        self.report.save()

    def quote(self, output: str) -> None:
        if output:
            self.add(f"````text\n{output}\n````")

    def fail(self, subject: str, failure: Failure) -> None:
        print(f"{subject}: {failure}", file=sys.stderr, flush=True)
        self.failed = True
        self.add(f"**FAILED.** {subject}: {failure}.")
        self.quote(failure.details)

    def judge(self, is_met: bool) -> str:
        """The verdict on a figure."""
        if self.report.is_rehearsal:
            return "not judged in a rehearsal"
        self.missed_targets += not is_met
        return "met" if is_met else "MISSED"

    def result(self) -> str:
        words = ["FAILED" if self.failed else "", self.state]
        if self.missed_targets:
            words.append(f"{self.missed_targets} target{'s' * (self.missed_targets > 1)} MISSED")
        return "; ".join(filter(None, words)) or ("skipped" if self.skipped else "passed")


@dataclass
class Document:
    file: Path
    is_rehearsal: bool
    sections: list[Section] = field(default_factory=list)

    def text(self) -> str:
        paragraphs = ["# flowrun on this host"]
        if self.is_rehearsal:
            paragraphs.append(
                "**This is a rehearsal on the CPU, with tiny batches and few steps. Its figures mean nothing.**"
            )
        rows = [
            (section.name, section.result(), "" if section.seconds is None else f"{section.seconds:.0f} s")
            for section in self.sections
        ]
        paragraphs.append(table(("part", "result", "time"), rows))
        if left := [section.name for section in self.sections[1:] if section.state]:
            paragraphs.append(f"`--parts {' '.join(left)}` runs what is incomplete.")
        for section in self.sections:
            if section.paragraphs:
                paragraphs += [f"## {section.title}", *section.paragraphs]
        return "\n\n".join(paragraphs) + "\n"

    def save(self) -> None:
        partial = self.file.with_name(f".{self.file.name}.partial")
        partial.write_text(self.text(), encoding="utf-8")
        partial.replace(self.file)
