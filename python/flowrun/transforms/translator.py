"""Catches the calls of known containers, wherever a dataset keeps them."""

import functools
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch

from flowrun.transforms import containers
from flowrun.transforms.containers import Container, Convention
from flowrun.transforms.native import Draws
from flowrun.transforms.patches import Patch, Patches
from flowrun.transforms.program import Program
from flowrun.transforms.reports import Report

# A dataset may make a new transform for every sample.
MOST_PROGRAMS = 64

# With these a dataset gets the same draws twice, as for an image and its mask. Native stages would not repeat them.
# By module: the library that draws from its generator, and the functions.
REPLAYS = {
    "torch": ("torchvision", "manual_seed", "get_rng_state", "set_rng_state"),
    "torch.random": ("torchvision", "manual_seed", "get_rng_state", "set_rng_state"),
    "random": ("timm", "seed", "getstate", "setstate"),
    "numpy.random": ("timm", "seed", "get_state", "set_state"),
}

# No patch sees a function that was imported by name, or a generator's method. So the calling code is searched for them.
REWINDS = {"set_rng_state": ("torchvision",), "set_state": ("torchvision", "timm"), "setstate": ("timm",)}


def _rewound_by_callers() -> Iterator[str]:
    frame: FrameType | None = sys._getframe()
    while frame is not None and not (module := frame.f_globals.get("__name__", "")).startswith("flowrun.dataloader."):
        if not module.startswith("flowrun."):
            for name in REWINDS.keys() & {*frame.f_code.co_names, *frame.f_code.co_freevars}:
                yield from REWINDS[name]
        frame = frame.f_back


class _Thread(threading.local):
    def __init__(self) -> None:
        self.entered: list[Translator] = []


_thread = _Thread()


class Translator:
    """While it is entered, the known transforms that this thread calls run natively where they can."""

    def __init__(self) -> None:
        self._programs: dict[tuple[int, ...], Program] = {}
        self._reports: dict[Report, None] = {}
        self._key = self._turn = 0
        self._replayed: set[str] = set()
        self._seed: int | None = None  # PyTorch's, as the sample began

    def __reduce__(self) -> tuple[Any, ...]:
        return Translator, ()

    def __enter__(self) -> "Translator":
        _patches.hold()
        _thread.entered.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _thread.entered.pop()
        _patches.let_go()

    def begin_sample(self, key: int) -> None:
        """The native stages of this sample draw from `key`. Seed the libraries' generators before this call."""
        self._key, self._turn, self._seed = key, 0, torch.initial_seed()
        self._replayed.clear()
        _patches.catch_up()

    def report(self) -> list[Report]:
        """One for each way that a transform has run so far."""
        return list(self._reports)

    def _draw(self) -> Draws:
        self._turn += 1
        return Draws(self._key, self._turn - 1)

    def _replayed_libraries(self) -> tuple[str, ...]:
        if self._seed not in (None, torch.initial_seed()):  # by a way that no patch sees
            self._replayed.add("torchvision")
        return tuple(sorted(self._replayed))

    def _program(self, transform: Any, container: Container) -> Program:
        steps = containers.steps_of(transform, container)
        key = tuple(map(id, steps))  # the program keeps them alive
        program = self._programs.get(key)
        if program is None or program.is_stale():
            program = self._programs[key] = Program(type(transform).__name__, steps, self._reports.setdefault)
            if len(self._programs) > MOST_PROGRAMS:
                del self._programs[next(iter(self._programs))]
        return program

    def _call(
        self, container: Container, original: Any, transform: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        program = self._program(transform, container)
        if reason := containers.obstacle(transform, container, arguments, keywords):
            program.report_untranslated(reason)
            return original(transform, *arguments, **keywords)
        if container is containers.ALBUMENTATIONS:  # which has generators of its own
            seeded = () if getattr(transform, "seed", None) is None else ("albumentations",)
            return program.apply(keywords, containers.BY_KEYWORD, lambda: seeded, self._draw)
        self._replayed.update(_rewound_by_callers())
        convention = Convention(original) if container is containers.PRESET else containers.POSITIONAL
        return program.apply(arguments[0], convention, self._replayed_libraries, self._draw)


def _translating(container: Container, original: Any) -> Any:
    def method(transform: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if not _thread.entered:
            return original(transform, *arguments, **keywords)
        return _thread.entered[-1]._call(container, original, transform, arguments, keywords)

    return method


def _noticing(library: str, original: Any) -> Any:
    def function(*arguments: Any, **keywords: Any) -> Any:
        if _thread.entered and not sys._getframe(1).f_globals.get("__name__", "").startswith("flowrun."):
            _thread.entered[-1]._replayed.add(library)
        return original(*arguments, **keywords)

    return function


_patches = Patches(
    [Patch(*container, functools.partial(_translating, container)) for container in containers.CONTAINERS]
    + [
        Patch(module, "", name, functools.partial(_noticing, library))
        for module, (library, *names) in REPLAYS.items()
        for name in names
    ]
)
