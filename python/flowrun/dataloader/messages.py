"""Pickles a worker's result, with its large tensors in a slot of shared memory."""

import io
import pickle
import weakref
from collections.abc import Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch

from flowrun.dataloader.slots import SLOT_BYTES, SharedFile

LEAST_BYTES = 1 << 14  # smaller tensors go through the pipe, so that keeping the labels keeps no slot
ALIGNMENT = 64


def _is_plain(value: Any) -> bool:
    return (
        type(value) is torch.Tensor
        and value.is_cpu
        and value.layout == torch.strided
        and not (value.requires_grad or value.is_quantized or value.is_nested or vars(value))
        and value.numel() > 0
    )


def _tensor_in(memory: Any, offset: int, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int]) -> Any:
    count = torch.Size(shape).numel()
    return torch.frombuffer(memory, dtype=dtype, count=count, offset=offset).as_strided(shape, strides)


def _from_bytes(content: bytearray, *layout: Any) -> Any:
    return _tensor_in(content, 0, *layout).clone()


def _from_slot(*place: Any) -> Any:
    raise AssertionError("a Reader takes the place of this function")


def _dense_strides(tensor: torch.Tensor) -> tuple[int, ...]:
    """Channels that are last stay last."""
    return tuple(tensor.stride() if tensor.is_contiguous() else torch.empty_like(tensor).stride())


class Writer(ForkingPickler):
    """Pickles one result. Tensors of any other kind than the plain one go the way that PyTorch sends them."""

    def __init__(self, file: SharedFile, slot: int) -> None:
        self._message = io.BytesIO()
        super().__init__(self._message, pickle.HIGHEST_PROTOCOL)
        self._file, self._slot, self._used = file, slot, 0
        self._placed: dict[int, tuple[torch.Tensor, int]] = {}

    def _place(self, size: int, *layout: Any) -> Any:
        offset = self._used
        self._used += size + -size % ALIGNMENT
        if self._used > SLOT_BYTES:
            raise MemoryError(f"a batch has more than {SLOT_BYTES >> 30} GiB")
        tensor = _tensor_in(self._file.memory(self._slot, self._used), offset, *layout)
        self._placed[id(tensor)] = tensor, offset
        return tensor

    def stack(self, tensors: Sequence[torch.Tensor]) -> Any:
        """Straight into the slot, where that gives what `torch.stack` would."""
        first = tensors[0]
        if not all(_is_plain(each) and each.dtype == first.dtype for each in tensors):
            return torch.stack(tensors)
        if (size := len(tensors) * first.nbytes) < LEAST_BYTES:
            return torch.stack(tensors)
        shape = (len(tensors), *first.shape)
        strides = torch.empty(shape, device="meta").stride()
        return torch.stack(tensors, out=self._place(size, first.dtype, shape, strides))

    def reducer_override(self, value: Any) -> Any:
        if not _is_plain(value):
            return NotImplemented
        layout = value.dtype, tuple(value.shape), _dense_strides(value)
        if value.nbytes < LEAST_BYTES:
            content = bytearray(value.nbytes)
            _tensor_in(content, 0, *layout).copy_(value)
            return _from_bytes, (content, *layout)
        if id(value) not in self._placed:
            value = self._place(value.nbytes, *layout).copy_(value)
        return _from_slot, (self._placed[id(value)][1], *layout)

    def message(self, result: Any) -> bytes:
        """The pickle, and then how many of the slot's bytes it refers to."""
        self.dump(result)
        return self._message.getvalue() + self._used.to_bytes(8, "little")


class Reader(pickle.Unpickler):
    """Unpickles one result. Its slot is free again when `lease` is dead, or at once if that is None."""

    def __init__(self, message: bytes, file: SharedFile, slot: int, copies: bool) -> None:
        super().__init__(io.BytesIO(message))
        self._copies, self._memory = copies, None
        self.lease: weakref.ref[Any] | None = None
        if used := int.from_bytes(message[-8:], "little"):
            self._memory = np.frombuffer(file.memory(slot, used), np.uint8)  # each tensor's storage holds this object
            self.lease = None if copies else weakref.ref(self._memory)

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) != (__name__, _from_slot.__name__):
            return super().find_class(module, name)
        memory = self._memory  # the unpickler keeps what this returns, so that must not refer to the unpickler
        if self._copies:
            return lambda *place: _tensor_in(memory, *place).clone()
        return lambda *place: _tensor_in(memory, *place)
