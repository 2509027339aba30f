"""An epoch's batches of indices, with the key of each sample."""

import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from torch.utils.data import BatchSampler

from flowrun.dataloader.fetchers import Task
from flowrun.dataloader.generators import OwnGenerators, key_at
from flowrun.dataloader.sampler_memory import is_pytorchs, nested_samplers
from flowrun.ranks import Ranks


class Position(NamedTuple):
    """How much of an epoch this rank has had."""

    batches: int = 0
    samples: int = 0
    digest: int = 0  # of their indices

    def after(self, indices: list[Any], batches: int = 1) -> "Position":
        text = "".join([f"{index}," for index in indices])
        return Position(self.batches + batches, self.samples + len(indices), zlib.crc32(text.encode(), self.digest))


def index_sampler(loader: Any) -> Any:
    return loader.sampler if loader.batch_sampler is None else loader.batch_sampler


def has_equal_batches(loader: Any) -> bool:
    return type(loader.batch_sampler) is BatchSampler


class Order:
    def __init__(self, loader: Any, generators: OwnGenerators, start: Position) -> None:
        """Runs the sampler as far as `start`."""
        self._generators = generators
        self._draws_late = not all(map(is_pytorchs, nested_samplers(index_sampler(loader)).values()))
        self.position = Position()
        with generators.in_use():
            if has_equal_batches(loader):  # by samples, so that the size of a batch may have changed
                batcher = loader.batch_sampler
                indices = iter(batcher.sampler)
                while part := list(islice(indices, min(1 << 16, start.samples - self.position.samples))):
                    self.position = self.position.after(part)
                self.position = self.position._replace(batches=start.batches)
                self._batches = iter(BatchSampler(indices, batcher.batch_size, batcher.drop_last))
            else:
                is_batched = loader.batch_sampler is not None
                self._batches = (list(each) if is_batched else [each] for each in index_sampler(loader))
                for batch in islice(self._batches, start.batches):
                    self.position = self.position.after(batch)
            self._next = next(self._batches, None)

    @property
    def is_finished(self) -> bool:
        return self._next is None

    def tasks(self, key: int, ranks: Ranks) -> Iterator[Task]:
        """`position` and `is_finished` tell of the task that was given last."""
        while (indices := self._next) is not None:
            if self._draws_late:
                with self._generators.in_use():
                    self._next = next(self._batches, None)
            else:
                self._next = next(self._batches, None)
            own = range(self.position.samples, self.position.samples + len(indices))
            self.position = self.position.after(indices)
            # A DistributedSampler deals an epoch's samples out in turn, so this is the position over all ranks.
            yield Task(indices, [key_at(key, each * ranks.world_size + ranks.rank) for each in own])
