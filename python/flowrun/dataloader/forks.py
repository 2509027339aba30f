"""Keeps a batch's shared memory from being reused while a forked process may still read it."""

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any


class _Fork(threading.local):
    is_worker = False
    pending: tuple[int, int, list[Any]] | None = None  # the ends of a pipe, and what the child inherits


_fork = _Fork()
_leases: dict[int, weakref.ref[Any]] = {}


def protect(lease: weakref.ref[Any]) -> None:
    """If its object is alive at a fork, it stays alive until the child ends or runs another program."""
    key = id(holder := lease())
    _leases[key] = weakref.ref(holder, lambda _: _leases.pop(key, None))


@contextlib.contextmanager
def starting_worker() -> Iterator[None]:
    """A worker reads only what its dataset holds, and the loader holds that too."""
    _fork.is_worker = True
    try:
        yield
    finally:
        _fork.is_worker = False


def _before() -> None:
    if _leases and not _fork.is_worker:
        _fork.pending = (*os.pipe(), [lease() for lease in _leases.copy().values()])


def _hold(read_end: int, holders: list[Any]) -> None:
    os.read(read_end, 1)  # it returns when no process has the other end
    os.close(read_end)


def _in_parent() -> None:
    if _fork.pending is not None:
        (read_end, write_end, holders), _fork.pending = _fork.pending, None
        os.close(write_end)
        threading.Thread(target=_hold, args=(read_end, holders), name="flowrun-fork", daemon=True).start()


def _in_child() -> None:
    _fork.pending = None
    _leases.clear()  # its own children inherit its end of the pipe


os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
