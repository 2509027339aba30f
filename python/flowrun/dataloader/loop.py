"""One `for` loop over a DataLoader."""

import concurrent.futures
import time
import warnings
from collections import deque
from collections.abc import Generator, Iterator, Sized
from itertools import count, islice
from typing import Any

from torch.utils.data import IterableDataset

from flowrun.dataloader.fetchers import Failure, Result, StreamTask, Task
from flowrun.dataloader.generators import key_of
from flowrun.dataloader.order import Order, Position
from flowrun.dataloader.progress import Epoch, Progress, ranks_of
from flowrun.dataloader.sources import Sources
from flowrun.dataloader.verdict import Observations
from flowrun.devices import on_device, resolve_device
from flowrun.errors import Error, Refusal

Mark = tuple[Position, bool]  # where a batch leaves the epoch, and whether it is the last


class Loop:
    """As in PyTorch, it can go on after a sample's exception, without that batch."""

    def __init__(self, loader: Any, progress: Progress, sources: Sources, seen: Observations) -> None:
        self._loader, self._seen = loader, seen
        self._batches = _batches(loader, progress, sources, seen)
        self._returned_at: float | None = None
        self._is_broken = False

    def __iter__(self) -> "Loop":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._is_broken:
            raise Error("this loop has ended with an exception\n  begin a new one")
        asked_at = time.perf_counter()
        try:
            batch = next(self._batches)
        except BaseException as error:
            self._is_broken = not isinstance(error, StopIteration)
            raise
        now = time.perf_counter()
        self._seen.note_wait(now - asked_at, None if self._returned_at is None else asked_at - self._returned_at)
        self._returned_at = now
        if isinstance(batch, Failure):
            try:
                batch.throw()
            finally:
                del self, batch  # a traceback that is kept must not keep the workers
        return batch


def _marked(order: Order, tasks: Iterator[Task], marks: deque[Mark]) -> Iterator[Task]:
    for task in tasks:
        marks.append((order.position, order.is_finished))
        yield task


def _map_tasks(loader: Any, epoch: Epoch) -> tuple[Iterator[Task], Iterator[Mark]]:
    assert epoch.generators is not None
    order = Order(loader, epoch.generators, epoch.position)
    if epoch.checks_order and order.position != epoch.position:
        raise Refusal(
            f"the sampler does not give the first {epoch.position.samples} indices of epoch {epoch.number} again, so "
            "the epoch cannot be resumed\n  make the sampler as before, and let its order depend only on its epoch and "
            "on generators, or pass strict=False to go on regardless"
        )
    marks: deque[Mark] = deque()
    return _marked(order, order.tasks(epoch.key, ranks_of(loader)), marks), iter(marks.popleft, None)


def _stream_tasks(loader: Any, epoch: Epoch) -> tuple[Iterator[StreamTask], Iterator[Mark]]:
    key, workers = key_of(epoch.key, ranks_of(loader).rank), max(1, loader.num_workers)
    length = len(loader) if isinstance(loader.dataset, Sized) else None
    marks = ((Position(batches), batches == length) for batches in count(epoch.position.batches + 1))
    return (StreamTask(key, number < workers) for number in count()), marks


def _batches(loader: Any, progress: Progress, sources: Sources, seen: Observations) -> Generator[Any, None, None]:
    """Nothing begins before the first batch is asked for: Lightning calls `set_epoch` after `iter`."""
    device = None if loader.device is None else resolve_device(loader.device)
    epoch = progress.begin(loader)
    is_stream = isinstance(loader.dataset, IterableDataset)
    tasks, marks = (_stream_tasks if is_stream else _map_tasks)(loader, epoch)
    results: Any = sources.results(loader, tasks, key_of(epoch.key, "workers", ranks_of(loader).rank) >> 2, device)

    def unwrap(result: Result) -> Any:
        seen.note_result(result)
        return result.batch

    def hand_over(batch: Any) -> Any:
        progress.advance(epoch, *next(marks))
        return batch

    dropped = epoch.position.batches if is_stream else 0
    if dropped:
        warnings.warn(f"resuming an IterableDataset reads its first {dropped} batches again", stacklevel=3)
    batches: Iterator[Any] = map(unwrap, islice(results, dropped, None))
    try:
        yield from map(hand_over, batches if device is None else on_device(batches, device))
    except (TimeoutError, concurrent.futures.TimeoutError) as error:
        raise Error(f"no batch has come in {loader.timeout} s\n  raise the DataLoader's timeout") from error
    finally:
        results.close()
    progress.advance(epoch, epoch.position, is_finished=True)
