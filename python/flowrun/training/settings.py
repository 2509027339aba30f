"""What the trainer's plugin asks for. model_source.cpp and pytorch_trainer.cpp fill these in."""

from dataclasses import dataclass
from typing import Any

Normalization = dict[str, list[float]]  # `mean` and `std`, in levels of 255


@dataclass
class Request:
    """For a model."""

    node: str
    model: str
    arguments: dict[str, Any]
    task: str | None  # by the data alone, so "detection" even if the boxes have masks or keypoints
    classes: list[str]
    fields: dict[str, dict[str, Any]]  # as the training chain describes them
    key: int  # of the first weights
    start: str  # "published", "file" or "random"
    weights: dict[str, Any] | None  # what is known of that file
    min_loaded: float
    label_smoothing: float
    attachments: dict[str, str]
    cache: str | None
    stored: dict[str, Any] | None  # what is known of the run, if a checkpoint is applied

    def outputs(self) -> int:
        return len(self.fields["targets"]["names"] if self.task == "regression" else self.classes)

    def channels(self) -> int:
        """Of what the model gets."""
        return 3 if "image" in self.fields else int((self.fields.get("input", {}).get("shape") or [3])[0])

    def size(self) -> list[int] | None:
        """Its width and height, if all samples have the same."""
        sides = self.fields.get("input", {}).get("shape", [])[:0:-1]
        return self.fields.get("image", {}).get("size") or (sides if len(sides) == 2 and all(sides) else None)

    def downloads(self) -> bool:
        return self.start == "published" and self.stored is None

    def architecture(self, today: dict[str, Any]) -> dict[str, Any]:
        """Choices that no shape shows. A stored run keeps its own."""
        return today if self.stored is None else dict(self.stored["architecture"] or {})


@dataclass
class Settings:
    """For its training. Most are the graph's keys."""

    trains: bool
    predicts: bool  # so its batches have no targets
    batch_size: int
    optimizer: str
    optimizer_arguments: dict[str, Any]
    learning_rate: float
    rates: dict[str, tuple[float, bool]]  # of each parameter that `freeze` leaves, and whether it decays
    clip_norm: float | None
    clip_value: float | None
    averages: bool
    batch_norm: str
    accumulate: int
    skip_non_finite: int
    precision: str
    tf32: bool
    tf32_matmul: bool
    autotune: bool
    deterministic: bool
    compile: bool
    channels_last: bool | None

    # Of one replica.
    device: str = "cpu"
    threads: int = 1
    rank: int = 0
    replicas: int = 1
    group: dict[str, Any] | None = None
    memory_advice: tuple[str, str] = ("", "")  # for a step, and for an evaluation
