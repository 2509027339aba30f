"""The program of a worker process."""

import contextlib
import ctypes
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from queue import SimpleQueue
from typing import Any

import torch
from torch.utils.data._utils import collate, worker

from flowrun.dataloader.fetchers import Failure, Fetcher, Result
from flowrun.dataloader.generators import seed_generators
from flowrun.dataloader.messages import Writer
from flowrun.dataloader.slots import SharedFile

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # as in malloc.h


@dataclass
class Setup:
    fetcher: Fetcher
    workers: int
    seed: int
    init: Callable[[int], None] | None
    file: SharedFile


def _listen(tasks: Connection, inbox: SimpleQueue[bytes]) -> None:
    """Empties the pipe, so that the loop never waits to send. Ends the process when the loop's is gone."""
    parent, first_parent = multiprocessing.parent_process(), os.getppid()
    assert parent is not None
    with contextlib.suppress(EOFError, OSError):
        # Processes that were forked later hold both pipes open, so their end alone is no sure sign.
        while os.getppid() == first_parent and parent.sentinel not in (ready := wait([tasks, parent.sentinel], 0.5)):
            if ready:
                inbox.put(tasks.recv_bytes())
    os._exit(1)


def _leave(*_: object) -> None:
    """As an exception, so that the dataset releases any lock that it shares with other processes."""
    raise SystemExit(128 + signal.SIGTERM)


def _prepare_process() -> None:
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the loop's process decides what Ctrl-C means
    signal.signal(signal.SIGTERM, _leave)
    torch.set_num_threads(1)
    gc.freeze()  # a collection would copy every inherited page, and run the finalizers of the loop's objects
    # Otherwise glibc returns a batch's samples to the system, and the next batch faults every page in again.
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
    libc.mallopt(M_TRIM_THRESHOLD, 512 << 20)


def _answer(fetcher: Fetcher, task: Any, writer: Writer, stacks: dict[Any, Any]) -> Result:
    # Any other collate_fn might keep what it stacks, and the slot will be overwritten.
    own_collate = fetcher.collate
    if own_collate is collate.default_collate and stacks[torch.Tensor] is _stack:
        into_slot = {**stacks, torch.Tensor: lambda tensors, **_: writer.stack(tensors)}
        fetcher.collate = lambda samples: collate.collate(samples, collate_fn_map=into_slot)
    try:
        return fetcher.fetch(task)
    finally:
        fetcher.collate = own_collate


def _stack(tensors: Any, **_: object) -> Any:
    return torch.stack(tensors)


def work(setup: Setup, number: int, tasks: Connection, results: Connection) -> None:
    _prepare_process()
    inbox: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(tasks, inbox), daemon=True).start()
    stacks = collate.default_collate_fn_map
    if stacks[torch.Tensor] is collate.collate_tensor_fn:  # in a worker, that one makes new shared memory every time
        stacks[torch.Tensor] = _stack

    fetcher, seed = setup.fetcher, setup.seed + number
    fetcher.worker = number
    worker._worker_info = worker.WorkerInfo(id=number, num_workers=setup.workers, seed=seed, dataset=fetcher.dataset)
    seed_generators(seed, seed << 32 & (1 << 64) - 1, seed)
    failed_start = None
    try:
        if setup.init is not None:
            setup.init(number)
    except Exception:
        failed_start = Result(Failure(f"in the worker_init_fn of worker {number}"))

    while True:
        task, slot = pickle.loads(inbox.get())
        try:
            writer = Writer(setup.file, slot)
            message = writer.message(failed_start or _answer(fetcher, task, writer, stacks))
        except Exception:
            message = Writer(setup.file, slot).message(Result(Failure(f"while worker {number} sent a batch")))
        with contextlib.suppress(AttributeError, OSError, ValueError):  # there is none, or it is closed
            sys.stdout.flush()
        results.send_bytes(message)
