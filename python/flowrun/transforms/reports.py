"""What has become of a transform's steps."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    name: str
    stages: tuple[str, ...]  # none for a native step that only changes the type
    reason: str  # why it runs in Python; empty if it runs natively


@dataclass(frozen=True)
class Report:
    transform: str
    steps: tuple[Step, ...]
    source: str  # "file" if the native steps also decode, or else "pixels"
