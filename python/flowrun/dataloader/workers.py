"""Starts worker processes, hands out tasks in turn, and ends the processes."""

import contextlib
import multiprocessing
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from itertools import cycle, islice
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from queue import Empty, SimpleQueue
from typing import Any

import torch
from torch.utils.data._utils.pin_memory import pin_memory

from flowrun.dataloader import forks
from flowrun.dataloader.fetchers import Failure, Fetcher, Result
from flowrun.dataloader.messages import Reader
from flowrun.dataloader.slots import Slots
from flowrun.dataloader.worker import Setup, work
from flowrun.errors import Error

SPARE_SLOTS = 3  # for the batches of one worker that the loop holds; any more are copied out
GRACE_SECONDS = 0.5


class Worker:
    """The loop's side of one process."""

    def __init__(self, context: Any, setup: Setup, number: int, slots: Slots, ahead: int, pin_for: int | None) -> None:
        self.number = number
        self.arrived: SimpleQueue[Result] = SimpleQueue()
        self.owed = 0  # results that the loop has not taken
        self._slots, self._pin_for, self._most_leases = slots, pin_for, ahead + SPARE_SLOTS
        self._own = range(number, slots.count, setup.workers)
        self._filling: deque[int] = deque()
        tasks, self._tasks = context.Pipe(duplex=False)
        own_results, results = context.Pipe(duplex=False)
        self.process = context.Process(target=work, args=(setup, number, tasks, results), daemon=True)
        with tasks, results, forks.starting_worker():
            self.process.start()
        self.receiver = threading.Thread(target=self._receive, args=[own_results], name="flowrun-receiver", daemon=True)

    def submit(self, task: Any) -> None:
        # In this order, which is the order that a slot moves in.
        taken = {*self._filling.copy(), *self._slots.leased(self._own)}
        slot = next(slot for slot in self._own if slot not in taken)
        self._filling.append(slot)
        self.owed += 1
        with contextlib.suppress(BrokenPipeError):  # waiting for the result will tell how it died
            self._tasks.send_bytes(pickle.dumps((task, slot)))

    def _receive(self, results: Connection) -> None:
        if self._pin_for is not None:
            torch.cuda.set_device(self._pin_for)
        with results, contextlib.suppress(EOFError, OSError):
            while True:
                self.arrived.put(self._unpack(results.recv_bytes()))

    def _unpack(self, message: bytes) -> Result:
        slot = self._filling[0]
        try:
            copies = len(self._slots.leased(self._own)) >= self._most_leases
            reader = Reader(message, self._slots.file, slot, copies)
            if reader.lease is not None:
                self._slots.leases[slot] = reader.lease
                forks.protect(reader.lease)
            result: Result = reader.load()
            if self._pin_for is not None:
                result.batch = pin_memory(result.batch)
            return result
        except Exception:
            return Result(Failure(f"while a batch of worker {self.number} was received"))
        finally:
            self._filling.popleft()

    def require_alive(self) -> None:
        if (status := self.process.exitcode) is None:
            return
        how = f"ended with status {status}" if status >= 0 else f"was killed by signal {-status}"
        advice = "pass num_workers=0 to run the dataset in this process, where a debugger can follow it"
        if status == -signal.SIGKILL:
            advice = "the system does that when memory runs out; try fewer workers, or a lower prefetch_factor"
        raise Error(f"DataLoader worker {self.number} (pid {self.process.pid}) {how}\n  {advice}")

    def release(self) -> None:
        """Once the process has ended."""
        self._tasks.close()
        with contextlib.suppress(RuntimeError):  # it never started, or the garbage collector calls this on it
            self.receiver.join(GRACE_SECONDS)


def _end(workers: list[Worker]) -> None:
    for worker in workers:
        worker.process.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    for worker in workers:
        worker.process.join(max(0.0, deadline - time.monotonic()))
        worker.process.kill()
    for worker in workers:
        worker.process.join()
        worker.release()
    workers.clear()


class Workers:
    def __init__(self, loader: Any, count: int, seed: int, pin_for: int | None, slots: Slots | None = None) -> None:
        # Since Python 3.14 the default method pickles the dataset, which fails for a lambda.
        method = multiprocessing.get_start_method(allow_none=True) or "fork"
        context = loader.multiprocessing_context or multiprocessing.get_context(method)
        self._ahead = max(1, loader.prefetch_factor or 2)
        self._timeout = loader.timeout or float("inf")
        needed = count * (2 * self._ahead + SPARE_SLOTS + 1)  # being filled, and leased
        self.slots = slots if slots is not None and slots.count == needed else Slots(needed)
        setup = Setup(Fetcher.of(loader), count, seed, loader.worker_init_fn, self.slots.file)
        self._workers: list[Worker] = []
        # It runs when this object is dropped or the program exits, and never in a forked child.
        self.close = Finalize(self, _end, [self._workers], exitpriority=10)
        try:
            for number in range(count):
                self._workers.append(Worker(context, setup, number, self.slots, self._ahead, pin_for))
            for worker in self._workers:
                worker.receiver.start()
        except BaseException:
            self.close()
            raise

    def results(self, tasks: Iterator[Any]) -> Iterator[Result]:
        """In the order of the tasks. A worker whose stream has ended gets no more."""
        for worker in self._workers:
            while worker.owed:  # to a loop that was left early
                self._take(worker)
        turns: deque[Worker] = deque()

        def hand_out(worker: Worker) -> None:
            for task in islice(tasks, 1):
                worker.submit(task)
                turns.append(worker)

        for worker in islice(cycle(self._workers), self._ahead * len(self._workers)):
            hand_out(worker)
        while turns:
            worker = turns.popleft()
            ready = [self._take(worker)]
            if not ready[0].is_end:
                hand_out(worker)
                yield ready.pop()  # no name holds it, so its slot is free as soon as the loop drops it

    def _take(self, worker: Worker) -> Result:
        start = time.monotonic()
        while True:
            with contextlib.suppress(Empty):
                result = worker.arrived.get(timeout=min(0.1, self._timeout))
                worker.owed -= 1
                return result
            for each in self._workers:
                each.require_alive()
            if time.monotonic() - start >= self._timeout:
                raise TimeoutError
