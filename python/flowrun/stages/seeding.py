"""Seeds the global generators of Python, NumPy, PyTorch and OpenCV for each call of a stage."""

import importlib.machinery
import random
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy

from flowrun.stages.draws import draw

# Each takes the module and a seed. They are seeded only if the stage imports them.
LIBRARIES: dict[str, Callable[[Any, int], object]] = {
    "torch": lambda torch, seed: torch.default_generator.manual_seed(seed),
    "cv2": lambda cv2, seed: hasattr(cv2, "setRNGSeed") and cv2.setRNGSeed(seed >> 33),
}


class Seeds:
    """As an entry of sys.meta_path, it also seeds a library that a stage first imports in the middle of a call."""

    def __init__(self) -> None:
        self._key = 0

    def use(self, key: int) -> None:
        # Each gets a seed of its own, or NumPy and PyTorch would draw the same numbers.
        self._key = draw(~key, 1)
        random.seed(draw(self._key, 0))
        numpy.random.seed(draw(self._key, 1) >> 32)
        for name in LIBRARIES:
            self._seed_library(name)

    def _seed_library(self, name: str) -> None:
        if (module := sys.modules.get(name)) is not None:
            LIBRARIES[name](module, draw(self._key, 2 + list(LIBRARIES).index(name)))

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in LIBRARIES else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_seed(module: ModuleType) -> None:
                execute(module)
                self._seed_library(name)

            spec.loader.exec_module = execute_and_seed  # type: ignore[method-assign]
        return spec
