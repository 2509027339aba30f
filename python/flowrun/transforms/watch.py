"""Remembers the attributes that a translation has read, so that a change to any of them is noticed in microseconds."""

from typing import Any

import numpy
import torch


class Watch:
    def __init__(self) -> None:
        self._owners: list[object] = []
        self._names: list[str] = []
        self._values: list[object] = []
        self._arrays: list[Any] = []
        self._numbers: list[object] = []

    def read(self, owner: object, name: str) -> Any:
        value = getattr(owner, name)
        self._values.append(self._copy(value))
        self._names.append(name)
        self._owners.append(owner)
        return value

    def sees_change(self) -> bool:
        try:
            values = list(map(getattr, self._owners, self._names))
            return values != self._values or [array.tolist() for array in self._arrays] != self._numbers
        except (AttributeError, RuntimeError, ValueError):  # one is gone, or is an array that is not the old one
            return True

    def _copy(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._copy(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(self._copy, value))
        if isinstance(value, torch.Tensor | numpy.ndarray):
            self._numbers.append(value.tolist())
            self._arrays.append(value)
        return value


class Watched:
    """Stands for an object, and tells a Watch which attributes are read."""

    def __init__(self, target: object, watch: Watch) -> None:
        self.target, self.watch = target, watch

    def __getattr__(self, name: str) -> Any:
        return self.watch.read(self.target, name)
