"""What a sampler carries from one epoch to the next, as plain values: its generators, counters and lists of indices."""

import json
import random
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import Sampler

GENERATORS = (torch.Generator, random.Random, np.random.Generator, np.random.RandomState)


def nested_samplers(sampler: Any, path: str = "", outer: tuple[int, ...] = ()) -> dict[str, Any]:
    """It and those within it, by their paths of attributes."""
    found = {path: sampler}
    for name, value in getattr(sampler, "__dict__", {}).items():
        if (isinstance(value, Sampler) or name.endswith("sampler")) and value is not None and id(value) not in outer:
            found |= nested_samplers(value, f"{path}{name}.", (*outer, id(sampler)))
    return found


def is_pytorchs(sampler: Any) -> bool:
    """Those keep nothing but `epoch` and `generator`, and use global generators only at the start of an epoch."""
    return type(sampler).__module__.startswith("torch.utils.data.")


def _plain(value: Any) -> Any:
    """None for what cannot be saved."""
    if isinstance(value, torch.Generator):
        return value.get_state().numpy().tobytes().hex()
    if isinstance(value, random.Random):
        return None if isinstance(value, random.SystemRandom) else json.dumps(value.getstate())
    if isinstance(value, np.random.Generator | np.random.RandomState):
        state = value.bit_generator.state if isinstance(value, np.random.Generator) else value.get_state(legacy=False)
        return json.dumps(state, default=np.ndarray.tolist)
    if isinstance(value, np.ndarray | torch.Tensor) and value.ndim == 1:
        value = value.tolist()
    if isinstance(value, list):
        return list(value) if all(type(each) is int for each in value) else None
    return value if type(value) in (bool, int, float) else None


def _put(holder: Any, name: str, plain: Any) -> None:
    value = getattr(holder, name, None)
    if isinstance(value, torch.Generator):
        value.set_state(torch.frombuffer(bytearray.fromhex(plain), dtype=torch.uint8))
    elif isinstance(value, random.Random):
        version, words, gauss = json.loads(plain)
        value.setstate((version, tuple(words), gauss))
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = json.loads(plain)
    elif isinstance(value, np.random.RandomState):
        value.set_state(json.loads(plain))
    elif isinstance(value, np.ndarray):
        setattr(holder, name, np.array(plain, value.dtype))
    elif isinstance(value, torch.Tensor):
        setattr(holder, name, value.new_tensor(plain))
    elif not isinstance(plain, str):  # a generator that it has yet to make cannot be put back
        setattr(holder, name, list(plain) if isinstance(plain, list) else plain)


def _fingerprint(plain: Any) -> int:
    return zlib.crc32(repr(plain).encode())


class SamplerMemory:
    def __init__(self, sampler: Any, generator: torch.Generator | None) -> None:
        self.samplers = nested_samplers(sampler)
        self.generator = generator
        self._first = {path: _fingerprint(plain) for path, _, plain in self._attributes()}

    def _attributes(self) -> Iterator[tuple[str, Any, Any]]:
        for path, sampler in self.samplers.items():
            for name, value in getattr(sampler, "__dict__", {}).items():
                if is_pytorchs(sampler) and name not in ("epoch", "generator"):
                    continue
                if value is not self.generator and (plain := _plain(value)) is not None:
                    yield path + name, value, plain

    def epochs(self) -> list[int]:
        """As `set_epoch` has set them."""
        return [each.epoch for each in self.samplers.values() if type(getattr(each, "epoch", None)) is int]

    def save(self) -> dict[str, Any]:
        saved = {
            path: plain
            for path, value, plain in self._attributes()
            if isinstance(value, GENERATORS) or _is_epoch(path) or _fingerprint(plain) != self._first.get(path)
        }
        return saved if self.generator is None else {**saved, "/generator": _plain(self.generator)}

    def restore(self, saved: Mapping[str, Any]) -> None:
        for path, sampler in self.samplers.items():
            if f"{path}epoch" in saved and hasattr(sampler, "set_epoch"):
                sampler.set_epoch(saved[f"{path}epoch"])
        for path, plain in saved.items():
            name = path.rpartition(".")[2]
            if path == "/generator":
                _put(self, "generator", plain)
            elif (holder := self.samplers.get(path.removesuffix(name))) is not None:
                _put(holder, name, plain)

    def origin(self, saved: Mapping[str, Any]) -> list[int | None] | None:
        """Ranks with equal origins can take each other's `saved`. None if it has a list: perhaps a share."""
        if any(isinstance(plain, list) for plain in saved.values()):
            return None
        return [self._first.get(path) for path in sorted(saved) if not _is_epoch(path)]


def _is_epoch(path: str) -> bool:
    return path.rpartition(".")[2] == "epoch"


def only_epochs(saved: Mapping[str, Any]) -> dict[str, Any]:
    return {path: plain for path, plain in saved.items() if _is_epoch(path)}
