"""One chain's batches. runtime/commands/feed/feed.hpp describes the methods."""

import os
import weakref
from collections.abc import Iterable
from typing import Any

from flowrun._native import call
from flowrun.errors import Error
from flowrun.tensor import Tensor


class _Field:
    """Shows a field's memory to NumPy, and gives it back when the last array over it is gone."""

    def __init__(self, owner: int, address: int, shape: list[int], dtype: str) -> None:
        import numpy

        weakref.finalize(self, call, "release", owner=owner).atexit = False  # type: ignore[misc]
        code = numpy.dtype("uint16" if dtype == "bfloat16" else dtype).str
        self.__array_interface__ = {"version": 3, "data": (address, False), "shape": tuple(shape), "typestr": code}
        self.dtype = dtype


def _tensor_of(description: dict[str, Any]) -> Tensor:
    import numpy

    field = _Field(**description)
    array = numpy.asarray(field)
    return Tensor(array, array.shape, field.dtype)


def _free(feed: int, process: int) -> None:
    if os.getpid() == process:  # after a fork its threads are gone, so waiting for them would never end
        call("feed.free", feed=feed)


class Feed:
    def __init__(self, *, sets: Iterable[str], **options: object) -> None:
        self._process = os.getpid()
        self._address = call("feed.open", sets=list(sets), **options)
        weakref.finalize(self, _free, self._address, self._process).atexit = False  # type: ignore[misc]

    def call(self, method: str, **arguments: object) -> Any:
        if os.getpid() != self._process:
            raise Error("a Loader does not survive a fork\n  make one in this process")
        return call(f"feed.{method}", feed=self._address, **arguments)

    def peek(self) -> tuple[dict[str, Tensor], list[str]] | None:
        if (batch := self.call("peek")) is None:
            return None
        return {name: _tensor_of(field) for name, field in batch["fields"].items()}, batch["keys"]

    def close(self) -> None:
        if os.getpid() == self._process:
            self.call("close")
