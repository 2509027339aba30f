"""The shared memory that carries batches from workers. It is reused, since fresh memory costs a fault for each page.

All slots are ranges of one sparse file in memory. It has no name, so nothing outlives the processes.
"""

import contextlib
import ctypes
import mmap
import os
import weakref
from collections.abc import Iterable
from multiprocessing.reduction import DupFd
from multiprocessing.util import Finalize
from typing import Any

SLOT_BYTES = 1 << 36  # only the pages that are written exist
MFD_CLOEXEC = 1
MADV_POPULATE_READ = 22
PUNCH_HOLE = 3  # FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE

Leases = dict[int, weakref.ref[Any]]  # by slot: the object that every tensor in it holds


class SharedFile:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._mappings: dict[int, mmap.mmap] = {}
        Finalize(self, os.close, [descriptor])

    def __reduce__(self) -> Any:
        return _inherited, (DupFd(self._descriptor),)

    def memory(self, slot: int, size: int) -> mmap.mmap:
        """At least `size` bytes. A shorter mapping that is still in use shows the same pages."""
        if len(self._mappings.get(slot, b"")) < size:
            length = min(SLOT_BYTES, 1 << size.bit_length())
            self._mappings[slot] = mmap.mmap(self._descriptor, length, offset=slot * SLOT_BYTES)
            with contextlib.suppress(OSError):  # before Linux 5.14
                self._mappings[slot].madvise(MADV_POPULATE_READ, 0, size)
        return self._mappings[slot]

    def discard(self, slot: int) -> None:
        """Frees its pages, though other processes and other slots' tensors keep the file open."""
        start, length = ctypes.c_int64(slot * SLOT_BYTES), ctypes.c_int64(SLOT_BYTES)
        ctypes.CDLL(None).fallocate(self._descriptor, PUNCH_HOLE, start, length)

    def bytes_in_use(self) -> int:
        return 512 * os.fstat(self._descriptor).st_blocks


def _inherited(descriptor: Any) -> SharedFile:
    return SharedFile(descriptor.detach())


class Slots:
    """The loop's side. Once this is dropped, each slot's memory goes with the last tensor in it."""

    def __init__(self, count: int) -> None:
        # Conda's builds of Python lack os.memfd_create.
        descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"flowrun-batches", MFD_CLOEXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), f"memfd_create: {os.strerror(ctypes.get_errno())}")
        self.count, self.file = count, SharedFile(descriptor)
        self.leases: Leases = {}
        os.ftruncate(descriptor, count * SLOT_BYTES)
        Finalize(self, _discard_all, [self.file, count, self.leases])

    def leased(self, among: Iterable[int]) -> list[int]:
        return [slot for slot in among if _holder(self.leases, slot) is not None]


def _holder(leases: Leases, slot: int) -> Any:
    return leases[slot]() if slot in leases else None


def _discard_all(file: SharedFile, count: int, leases: Leases) -> None:
    for slot in range(count):
        if (holder := _holder(leases, slot)) is None:
            file.discard(slot)
        else:
            Finalize(holder, file.discard, [slot])
