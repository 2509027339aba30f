"""What every peer is asked for, and what it delivers."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import Any, NamedTuple

import numpy as np
from recipes import Box, Photo, Recipe

Array = Any  # NumPy's types are not at hand where the linters run.


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    photos: list[Photo]
    threads: int
    device: str = "cpu"  # or as in "cuda:0"
    seed: int = 0

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.recipe.batch_size, 3, self.recipe.size, self.recipe.size

    def shuffled(self) -> Iterator[list[Photo]]:
        """The photos of each batch, epoch after epoch."""

        def epochs() -> Iterator[Photo]:
            random = Random(self.seed)
            while True:
                yield from random.sample(self.photos, len(self.photos))

        photos = epochs()
        while True:
            yield list(islice(photos, self.recipe.batch_size))


class OnDevice(NamedTuple):
    """What is known of images that NumPy cannot reach."""

    shape: tuple[int, ...]
    dtype: str


class Batch(NamedTuple):
    """Laid out as flowrun's, and valid until the next is taken."""

    images: Array
    boxes: Array
    labels: Array
    masks: Array = None  # uint8 [B, H, W]


Batches = Generator[Batch, None, None]
Peer = Callable[[Job], Batches]


def padded(boxes: Sequence[Sequence[Box]], labels: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    most = max(map(len, labels))
    all_boxes = np.zeros((len(labels), most, 4), np.float32)
    all_labels = np.full((len(labels), most), -1, np.int64)
    for slot, row in enumerate(labels):
        if len(row) > 0:
            all_boxes[slot, : len(row)] = boxes[slot]
            all_labels[slot, : len(row)] = row
    return all_boxes, all_labels
