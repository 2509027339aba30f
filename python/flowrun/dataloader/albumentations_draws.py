"""Keys the draws of Albumentations 2, whose transforms each hold generators of their own."""

import contextlib
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from flowrun.dataloader.generators import key_of

_BASES = (("composition", "BaseCompose"), ("transforms_interface", "BasicTransform"))
_MAKERS: dict[str, Callable[[int], Any]] = {"random_generator": np.random.default_rng, "py_random": random.Random}


class AlbumentationsDraws:
    """A transform may lie anywhere, even in a closure. So a property of its class hides its generators for a while."""

    def __init__(self) -> None:
        self._thread = 0
        self.begin_sample(0)

    def begin_sample(self, key: int) -> None:
        self._key = key
        self._made: dict[str, Any] = {}
        self._own: dict[tuple[str, int], tuple[Any, Any]] = {}  # with the transform, so that its id stays its own
        self._seeded: list[Any] = []  # by the dataset, for this very sample

    def _own_generator(self, transform: Any, name: str) -> Any:
        """Like steps with equal seeds draw alike, as those for an image and for its mask must."""
        if (place := (name, id(transform))) not in self._own:
            key = key_of(self._key, name, transform.seed, type(transform).__name__, transform.p)
            self._own[place] = _MAKERS[name](key), transform
        return self._own[place][0]

    def _property(self, name: str) -> property:
        def get(transform: Any) -> Any:
            if threading.get_ident() != self._thread or any(transform is each for each in self._seeded):
                return vars(transform)[name]
            if getattr(transform, "seed", None) is not None:
                return self._own_generator(transform, name)
            if name not in self._made:
                self._made[name] = _MAKERS[name](key_of(self._key, name))
            return self._made[name]

        def put(transform: Any, generator: Any) -> None:
            vars(transform)[name] = generator
            if getattr(transform, "seed", None) is not None:
                self._seeded.append(transform)

        return property(get, put)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self._thread = threading.get_ident()
        with contextlib.ExitStack() as undo:
            for module, base in _BASES:
                kind = getattr(sys.modules.get(f"albumentations.core.{module}"), base, None)
                for name in _MAKERS:
                    if hasattr(kind, "set_random_state") and not hasattr(kind, name):
                        setattr(kind, name, self._property(name))
                        undo.callback(delattr, kind, name)
            yield
