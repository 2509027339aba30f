"""What a sampler carries from one epoch to the next, as plain values: its generators, counters and lists of indices."""

import copy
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
    if type(value) in (bool, float):
        return value
    try:
        return _integers(value)
    except (TypeError, RecursionError):
        return None


def _integers(value: Any) -> Any:
    """A copy of integers in any nest of lists, tuples, vectors and dicts. Raises TypeError for anything else."""
    if isinstance(value, np.ndarray | np.integer | torch.Tensor) and value.ndim <= 1:
        value = value.tolist()
    if type(value) is int:
        return value
    if isinstance(value, list) or type(value) is tuple:
        return [each if type(each) is int else _integers(each) for each in value]
    if isinstance(value, dict) and all(isinstance(key, str | int | np.integer) for key in value):
        return {json.dumps(key, default=int): _integers(each) for key, each in value.items()}
    raise TypeError


def _like(model: Any, plain: Any) -> Any:
    """What `_integers` gave, in the containers that `model` has."""
    if isinstance(model, np.ndarray):
        return np.array(plain, model.dtype)
    if isinstance(model, torch.Tensor):
        return model.new_tensor(plain)
    if isinstance(plain, dict):
        model = model if isinstance(model, dict) else {}
        filled = copy.copy(model)  # a defaultdict stays one
        filled.clear()
        for key, each in zip(map(json.loads, plain), plain.values(), strict=True):
            filled[key] = _like(model.get(key), each)
        return filled
    if isinstance(plain, list):
        first = model[0] if isinstance(model, list | tuple) and model else None
        items = [each if type(each) is int else _like(first, each) for each in plain]
        return tuple(items) if isinstance(model, tuple) else items
    return plain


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
    elif not isinstance(plain, str):  # a generator that it has yet to make cannot be put back
        setattr(holder, name, _like(value, plain))


def _fingerprint(plain: Any) -> int:
    return zlib.crc32(repr(plain).encode())


class SamplerMemory:
    def __init__(self, sampler: Any, generator: torch.Generator | None, dataset: Any) -> None:
        self.samplers = nested_samplers(sampler)
        self.generator = generator
        self._dataset = dataset  # it may be a very long list of lists of tokens
        self._first = {path: _fingerprint(plain) for path, _, plain in self._attributes()}

    def _attributes(self) -> Iterator[tuple[str, Any, Any]]:
        for path, sampler in self.samplers.items():
            for name, value in getattr(sampler, "__dict__", {}).items():
                if value is self._dataset or (is_pytorchs(sampler) and name not in ("epoch", "generator")):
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
        if any(isinstance(plain, list | dict) for plain in saved.values()):
            return None
        return [self._first.get(path) for path in sorted(saved) if not _is_epoch(path)]


def _is_epoch(path: str) -> bool:
    return path.rpartition(".")[2] == "epoch"


def only_epochs(saved: Mapping[str, Any]) -> dict[str, Any]:
    return {path: plain for path, plain in saved.items() if _is_epoch(path)}
