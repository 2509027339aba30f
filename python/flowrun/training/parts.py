"""A replica's slice, cut as `accumulate` says."""

from dataclasses import dataclass
from typing import Any

from flowrun.stages.draws import draw
from flowrun.training.arrays import Tensors


@dataclass
class Part:
    tensors: Tensors
    keys: list[str]  # none if the replica only takes part in the exchanges
    first_row: int
    random_key: int


def parts_of(batch: Tensors, attributes: dict[str, Any], count: int, key: int) -> list[Part]:
    keys = attributes.get("keys", [])
    sizes = (attributes.get("parts") if count > 1 else None) or [len(keys)]
    parts, first = [], 0
    for number, size in enumerate([*sizes, *[0] * (count - len(sizes))]):
        rows = slice(first, first + size)
        tensors = {name: tensor[rows] for name, tensor in batch.items() if size > 0}
        parts.append(Part(tensors, keys[rows], first, draw(key, number)))
        first += size
    return parts
