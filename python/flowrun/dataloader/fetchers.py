"""Makes a batch by running the dataset's own Python, in a worker or in the loop's process."""

import contextlib
import functools
import reprlib
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any, NamedTuple, NoReturn

from torch._utils import ExceptionWrapper
from torch.utils.data import IterableDataset, default_collate

from flowrun.dataloader.albumentations_draws import AlbumentationsDraws
from flowrun.dataloader.files import holds_only_tensors, leaves, listed_files, locate, name_sample, reads_whole_batches
from flowrun.dataloader.generators import OwnGenerators, generators_kept, key_at, key_of, seed_generators
from flowrun.errors import Error
from flowrun.transforms import Report, Translator, open_image


class Task(NamedTuple):
    indices: list[Any]
    keys: list[int]


class StreamTask(NamedTuple):
    """For the next batch of an `IterableDataset`."""

    key: int
    begins: bool


class Failure:
    """Stands in for a batch, so that the exception being handled reaches the loop in its turn."""

    def __init__(self, where: str) -> None:
        self._cause = sys.exc_info()[1]
        self._wrapped = ExceptionWrapper(where=where)
        # A StopIteration would end the epoch in silence, and a local class cannot be pickled.
        if isinstance(self._cause, StopIteration) or "<locals>" in type(self._cause).__qualname__:
            self._wrapped.exc_type = Error

    def __getstate__(self) -> dict[str, Any]:
        return {"_cause": None, "_wrapped": self._wrapped}

    def throw(self) -> NoReturn:
        try:
            self._wrapped.reraise()
        except Exception as error:
            raise error from self._cause
        raise AssertionError("reraise has returned")


@dataclass
class Result:
    batch: Any = None
    is_end: bool = False  # of a stream, so there is no batch
    reports: list[Report] | None = None
    seconds: float = 0.0
    cpu_seconds: float = 0.0


@dataclass
class Fetcher:
    dataset: Any
    collate: Callable[[Any], Any]
    is_batched: bool
    batch_size: int | None  # this and `drop_last` are for streams
    drop_last: bool
    worker: int | None = None
    _translator: Translator = field(default_factory=Translator)
    _albumentations: AlbumentationsDraws = field(default_factory=AlbumentationsDraws)
    _fetched: int = 0
    _doing: Callable[[], str] = str  # called only after an exception

    @classmethod
    def of(cls, loader: Any) -> "Fetcher":
        kind = StreamFetcher if isinstance(loader.dataset, IterableDataset) else MapFetcher
        is_batched = loader.batch_sampler is not None
        return kind(loader.dataset, loader.collate_fn, is_batched, loader.batch_size, loader.drop_last)

    def fetch(self, task: Any) -> Result:
        start, cpu_start = time.perf_counter(), time.thread_time()
        try:
            with self._translator, self._albumentations.in_use():
                result = self._make(task)
        except Exception:
            place = "" if self.worker is None else f", in worker {self.worker}"
            result = Result(Failure(f"at {self._doing()}{place}"))
        self._doing = str
        self._fetched += 1
        if self._fetched.bit_count() == 1:  # they seldom change after the first batches
            result.reports = self._translator.report()
        result.seconds, result.cpu_seconds = time.perf_counter() - start, time.thread_time() - cpu_start
        return result

    def fetch_here(self, task: Any) -> Result:
        """In the loop's process, whose generators stay as they are."""
        raise NotImplementedError

    def _make(self, task: Any) -> Result:
        raise NotImplementedError

    def _begin_sample(self, key: int) -> None:
        self._translator.begin_sample(key)
        self._albumentations.begin_sample(key)


class MapFetcher(Fetcher):
    @functools.cached_property
    def _has_files(self) -> bool:
        return any(listed_files(leaf) is not None for leaf in leaves(self.dataset))

    @functools.cached_property
    def _never_draws(self) -> bool:
        return self.is_batched and self.collate is default_collate and holds_only_tensors(self.dataset)

    def fetch_here(self, task: Task) -> Result:
        if self._never_draws:  # seeding would take longer than such samples do
            with contextlib.suppress(Exception):  # it comes again below, with the sample's index
                return Result(self.collate([self.dataset[index] for index in task.indices]), reports=[])
        with generators_kept():
            return self.fetch(task)

    def _begin_sample(self, key: int) -> None:
        seed_generators(key, key, key)
        super()._begin_sample(key)

    def _make(self, task: Task) -> Result:
        def name_all() -> str:
            return f"the samples {reprlib.repr(task.indices)}"

        self._doing = name_all
        batch_key = key_of(task.keys[:1])
        if self.is_batched and reads_whole_batches(self.dataset):
            self._begin_sample(key_at(batch_key, 0))
            samples = self.dataset.__getitems__(task.indices)
        else:
            samples = [self._sample(index, key) for index, key in zip(*task, strict=True)]
        self._doing = lambda: f"the collation of {name_all()}"
        self._begin_sample(batch_key)
        return Result(self.collate(samples if self.is_batched else samples[0]))

    def _sample(self, index: Any, key: int) -> Any:
        self._doing = lambda: name_sample(self.dataset, index)
        self._begin_sample(key)
        if self._has_files:
            leaf, at = locate(self.dataset, index)
            if (files := listed_files(leaf)) is not None and leaf.transform is not None:
                file, label = files[at]
                try:
                    image = leaf.transform(open_image(file))
                    return image, label if leaf.target_transform is None else leaf.target_transform(label)
                except OSError:  # the dataset decides what becomes of a damaged file: timm's takes the next
                    self._begin_sample(key)
        return self.dataset[index]


class StreamFetcher(Fetcher):
    """A stream's generators are seeded once an epoch, since its draws belong to no one sample."""

    _samples: Iterator[Any]
    _generators: OwnGenerators

    def fetch_here(self, task: StreamTask) -> Result:
        if task.begins:
            self._generators = OwnGenerators(0, 0, 0)
        with self._generators.in_use():
            return self.fetch(task)

    def _stream(self, key: int) -> Iterator[Any]:
        seed_generators(key, key, key)
        self._begin_sample(key_at(key, 0))
        numbers = count(1)
        for sample in self.dataset:
            yield sample
            self._begin_sample(key_at(key, next(numbers)))

    def _make(self, task: StreamTask) -> Result:
        if task.begins:
            self._samples = self._stream(key_of(task.key, self.worker or 0))
        self._doing = lambda: "the next sample of the stream"
        size = self.batch_size or 1
        samples = list(islice(self._samples, size))
        if len(samples) < (size if self.drop_last else 1):
            return Result(is_end=True)
        self._doing = lambda: "the collation of a batch"
        return Result(self.collate(samples if self.is_batched else samples[0]))
