"""Has an epoch's tasks done by native threads, by worker processes, or in this process."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import torch
from torch.utils.data._utils.pin_memory import pin_memory

from flowrun.dataloader.cores import share_of_cores
from flowrun.dataloader.feeder import Buffers, Feeder
from flowrun.dataloader.fetchers import Fetcher, Result
from flowrun.dataloader.route import choose_route
from flowrun.dataloader.slots import Slots
from flowrun.dataloader.workers import Workers

MOST_BYTES_KEPT = 512 << 20  # of shared memory, for the next epoch's workers


def native_threads(loader: Any) -> int:
    return int(loader.num_workers) or share_of_cores()


def _gpu_to_pin_for(loader: Any, device: torch.device | None) -> int | None:
    if device is not None and device.type == "cuda":
        return int(device.index)
    return int(torch.cuda.current_device()) if loader.pin_memory and torch.cuda.is_available() else None


class Sources:
    """Holds what is kept between epochs. A copy starts without it."""

    def __init__(self) -> None:
        self._buffers = Buffers()
        self._idle: Workers | None = None
        self._slots: Slots | None = None

    def __reduce__(self) -> Any:
        return Sources, ()

    def results(self, loader: Any, tasks: Iterator[Any], seed: int, device: torch.device | None) -> Iterator[Result]:
        pin_for = _gpu_to_pin_for(loader, device)
        if not isinstance(chain := choose_route(loader), str):
            as_levels = device is not None and device.type != "cpu"
            feeder = Feeder(loader.dataset, chain, native_threads(loader), self._buffers, pin_for, as_levels)
            yield from feeder.results(tasks, loader.prefetch_factor or 2, loader.timeout or None, Fetcher.of(loader))
        elif loader.num_workers > 0:
            yield from self._from_workers(loader, tasks, seed, pin_for)
        else:
            for result in takewhile(lambda result: not result.is_end, map(Fetcher.of(loader).fetch_here, tasks)):
                result.batch = result.batch if pin_for is None else pin_memory(result.batch)
                yield result

    def _from_workers(self, loader: Any, tasks: Iterator[Any], seed: int, pin_for: int | None) -> Iterator[Result]:
        workers = self._idle or Workers(loader, loader.num_workers, seed, pin_for, self._slots)
        self._idle = self._slots = None
        is_sound = False
        try:
            yield from workers.results(tasks)
            is_sound = True
            if workers.slots.file.bytes_in_use() <= MOST_BYTES_KEPT:
                self._slots = workers.slots
        except GeneratorExit:
            is_sound = True
            raise
        finally:
            if is_sound and loader.persistent_workers:
                self._idle = workers
            else:
                workers.close()

    def close(self) -> None:
        if self._idle is not None:
            self._idle.close()
        self._buffers, self._idle, self._slots = Buffers(), None, None
