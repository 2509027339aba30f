"""Brings batches to a device, for both loaders and for `pytorch_trainer`."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Mapping, MutableMapping, MutableSequence, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch

from flowrun.errors import Refusal

T = TypeVar("T")


@dataclass
class Levels:
    """uint8 images that become (level - mean) / std once they are on the device."""

    levels: torch.Tensor  # [..., C, H, W], or [..., H, W, C] if `channels_last`; the result has the same shape
    mean: Sequence[float]
    std: Sequence[float]
    dtype: torch.dtype
    channels_last: bool = False


def resolve_device(device: torch.device | str | int) -> torch.device:
    """Refuses one that is not there. A bare "cuda" is the device that is current now."""
    try:
        found = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if found.type != "cuda":
            return torch.empty(0, device=found).device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:  # which of them depends on the backend
        reason = str(error).partition("\n")[0]
        raise Refusal(f'PyTorch cannot use the device {device!r}: {reason}\n  name one such as "cuda:0"') from None
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (found.index or 0) >= count:
        raise Refusal(
            f"there is no device {found}: PyTorch sees {count} GPU{'' if count == 1 else 's'}\n"
            '  check CUDA_VISIBLE_DEVICES and that this PyTorch is built for CUDA, or pass device="cpu"'
        )
    return torch.device("cuda", torch.cuda.current_device() if found.index is None else found.index)


def on_device(batches: Iterator[T], device: torch.device) -> Iterator[T]:
    """The same batches on that device, with floats in place of each `Levels`.

    For a CUDA device it takes each batch from `batches` before it gives the one before, so `batches` is one ahead.
    A batch's memory is no longer read once the next is asked for. An error of `batches` comes in its turn.
    """
    if device.type != "cuda":
        yield from map(functools.partial(_map, functools.partial(_arrive, device)), batches)
        return
    ahead = _start_next(batches, device)
    try:
        while isinstance(ahead, Transfer):
            ready = [ahead.finish()]
            ahead = _start_next(batches, device)
            yield ready.pop()  # no name holds it, so its memory is free as soon as the loop drops it
    finally:
        if isinstance(ahead, Transfer):
            ahead.wait()
    if ahead is not None:
        raise ahead


def _start_next(batches: Iterator[Any], device: torch.device) -> "Transfer | Exception | None":
    try:
        return Transfer(next(batches), device)
    except StopIteration:
        return None
    except Exception as error:
        return error


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """The same for every epoch, since PyTorch keeps freed memory for the stream that it was allocated on."""
    return torch.cuda.Stream(device)


class Transfer:
    """One batch on its way to a CUDA device."""

    def __init__(self, batch: Any, device: torch.device) -> None:
        self._device = device
        self._pinned: list[torch.Tensor] = []  # held, so that nothing reuses them while they are read
        self._copies: list[torch.Tensor] = []
        stream = _side_stream(device)
        # Pinning would otherwise open a context on the current device, which may be another rank's.
        with torch.cuda.device(device), torch.cuda.stream(stream):
            self._batch = _map(self._send, batch)
            self._copied = stream.record_event(torch.cuda.Event(blocking=True))  # waits without spinning on a core

    def _send(self, leaf: Any) -> Any:
        if isinstance(leaf, Levels):
            return replace(leaf, levels=self._send(leaf.levels))
        if not isinstance(leaf, torch.Tensor):
            return leaf.pin_memory()
        if leaf.device.type != "cpu" or leaf.layout != torch.strided:
            return leaf
        self._pinned.append(leaf if leaf.is_pinned() else leaf.pin_memory())
        self._copies.append(self._pinned[-1].to(self._device, non_blocking=True))
        return self._copies[-1]

    def wait(self) -> None:
        """The copy has had a whole step, and does not queue behind the loop's kernels, so this is short."""
        self._copied.synchronize()
        self._pinned.clear()

    def finish(self) -> Any:
        """The batch, for use on the device's current stream."""
        self.wait()
        stream = torch.cuda.current_stream(self._device)
        for tensor in self._copies:
            tensor.record_stream(stream)  # or a later copy could take its memory while the loop's kernels read it
        return _map(functools.partial(_arrive, self._device), self._batch)


def _arrive(device: torch.device, leaf: Any) -> Any:
    """Moves what is not there yet."""
    if not isinstance(leaf, Levels):
        return leaf.to(device) if hasattr(leaf, "to") else leaf
    precise = torch.promote_types(leaf.dtype, torch.float32)
    mean, std = _constants(tuple(leaf.mean), tuple(leaf.std), precise, device)
    if not leaf.channels_last:
        mean, std = mean.view(-1, 1, 1), std.view(-1, 1, 1)
    return torch.sub(leaf.levels.to(device), mean).div_(std).to(leaf.dtype)


@functools.cache
def _constants(mean: tuple[float, ...], std: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Any:
    """Kept, since making them waits for all the work that the device has been given."""
    return torch.tensor([mean, std], dtype=dtype).to(device).unbind()


def _map(function: Callable[[Any], Any], data: Any) -> Any:
    """Applies it to each `Levels`, and to all that can be pinned. The containers are new, and keep their types."""
    if isinstance(data, str | bytes):
        return data
    if isinstance(data, Levels) or hasattr(data, "pin_memory"):
        return function(data)
    if isinstance(data, Mapping):
        return _like(data, {key: _map(function, value) for key, value in data.items()})
    if isinstance(data, Sequence):
        return _like(data, [_map(function, item) for item in data])
    return data


def _like(original: Any, contents: dict[Any, Any] | list[Any]) -> Any:
    with contextlib.suppress(TypeError):  # a type that cannot be made so, such as `range`, becomes a dict or a list
        if not isinstance(original, MutableMapping | MutableSequence):
            return type(original)(*contents) if hasattr(original, "_fields") else type(original)(contents)
        clone = copy.copy(original)  # with any attributes of its own
        for key, value in contents.items() if isinstance(contents, dict) else enumerate(contents):
            clone[key] = value
        return clone
    return contents
