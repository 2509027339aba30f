"""Makes batches from files on native threads, which need no worker process."""

import contextlib
import math
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from itertools import islice
from multiprocessing.util import Finalize
from queue import SimpleQueue
from typing import Any

import torch
from torch.utils.data import default_collate

from flowrun.dataloader.fetchers import Fetcher, Result, Task
from flowrun.dataloader.files import listed_files, locate
from flowrun.devices import Levels
from flowrun.transforms import FileChain

FILES_PER_THREAD = 64  # in one native call, which cannot be interrupted
MOST_BUFFERS = 8


class Buffers:
    """Reuses a batch's memory once the last tensor in it is gone, since fresh memory costs a fault for each page."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._buffers: deque[tuple[Any, weakref.ref[Any]]] = deque(maxlen=MOST_BUFFERS)

    def take(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        size = math.prod(shape) * dtype.itemsize
        with self._lock:
            for number, (memory, lease) in enumerate(self._buffers):
                if lease() is None and len(memory) >= size:
                    del self._buffers[number]
                    break
            else:
                memory = torch.empty(size, dtype=torch.uint8, device="cpu").numpy()
            view = memory[:size]  # the tensor's storage holds this object
            self._buffers.append((memory, weakref.ref(view)))
        return torch.frombuffer(view, dtype=dtype).view(shape)


class Feeder:
    def __init__(
        self, dataset: Any, chain: FileChain, threads: int, buffers: Buffers, pin_for: int | None, as_levels: bool
    ) -> None:
        self._dataset, self._chain, self._threads = dataset, chain, threads
        self._buffers, self._pin_for = buffers, pin_for
        self._normalization = chain.normalization if as_levels else None
        self._jobs: SimpleQueue[tuple[Task, Future[Any]] | None] = SimpleQueue()
        self._is_stopped = False

    def results(self, tasks: Iterator[Task], ahead: int, timeout: float | None, fetcher: Fetcher) -> Iterator[Result]:
        # With two, the next batch starts while the last files of one are still being decoded.
        feeders = [
            threading.Thread(target=self._feed, name="flowrun-feeder", daemon=True)
            for _ in range(min(2, self._threads))
        ]
        for thread in feeders:
            thread.start()
        stop = Finalize(None, self._stop, [feeders], exitpriority=10)  # at the program's exit too
        try:
            pending = deque(map(self._submit, islice(tasks, ahead + 1)))
            while pending:
                task, future = pending.popleft()
                has_failed = future.exception(timeout) is not None
                pending.extend(map(self._submit, islice(tasks, 1)))
                # Sample by sample, Python finds the one at fault and handles it as the dataset would.
                yield fetcher.fetch_here(task) if has_failed else Result(future.result())
        finally:
            stop()

    def _submit(self, task: Task) -> tuple[Task, Future[Any]]:
        job: tuple[Task, Future[Any]] = task, Future()
        self._jobs.put(job)
        return job

    def _stop(self, feeders: list[threading.Thread]) -> None:
        self._is_stopped = True
        for _ in feeders:
            self._jobs.put(None)
        for thread in feeders:
            with contextlib.suppress(RuntimeError):  # the garbage collector may call this on that very thread
                thread.join(0.75)

    def _feed(self) -> None:
        if self._pin_for is not None:
            torch.cuda.set_device(self._pin_for)
        while (job := self._jobs.get()) and not self._is_stopped:
            try:
                job[1].set_result(self._make(job[0]))
            except Exception as error:
                job[1].set_exception(error)
            del job

    def _make(self, task: Task) -> Any:
        places = (locate(self._dataset, index) for index in task.indices)
        files, labels = zip(*(listed_files(leaf)[at] for leaf, at in places), strict=True)
        shape = (len(files), *self._chain.shape)
        dtype = torch.uint8 if self._normalization else self._chain.dtype
        if self._pin_for is None:
            images = self._buffers.take(shape, dtype)
        else:  # PyTorch pools pinned memory itself, and knows which copies still read it
            images = torch.empty(shape, dtype=dtype, device="cpu", pin_memory=True)
        step = FILES_PER_THREAD * self._threads
        for start in range(0, len(files), step):
            if not self._is_stopped:
                part = slice(start, start + step)
                self._chain.fill(files[part], task.keys[part], images[part], self._threads)
        collated = default_collate(labels)
        if self._pin_for is not None:
            collated = torch.utils.data._utils.pin_memory.pin_memory(collated)
        return [Levels(images, *self._normalization, self._chain.dtype) if self._normalization else images, collated]
