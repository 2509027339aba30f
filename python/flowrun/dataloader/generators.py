"""Keys, and the global random generators of PyTorch, NumPy and Python that are seeded from them."""

import contextlib
import hashlib
import pickle
import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from flowrun.stages.draws import draw


def key_of(*parts: object) -> int:
    """64 bits from plain values."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


def key_at(base: int, position: int) -> int:
    """SplitMix64, so no two positions have the same key."""
    return draw(base, position - 1)


def draw_seed(generator: torch.Generator | None) -> int:
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator).item())


def seed_generators(for_torch: int, for_numpy: int, for_python: int) -> None:
    # PyTorch uses the low 32 bits. NumPy has the same algorithm, so it gets the high ones.
    torch.default_generator.manual_seed(for_torch)
    np.random.seed(for_numpy >> 32)
    random.seed(for_python)


def _states() -> dict[str, Any]:
    return {
        "torch": torch.get_rng_state().numpy(),
        "numpy": np.random.get_state(legacy=False),
        "python": random.getstate(),
    }


def _restore(states: Mapping[str, Any]) -> None:
    torch.set_rng_state(torch.from_numpy(states["torch"]))
    np.random.set_state(states["numpy"])
    random.setstate(states["python"])


@contextlib.contextmanager
def generators_kept() -> Iterator[None]:
    """Afterwards the program's generators are as they were."""
    states = _states()
    try:
        yield
    finally:
        _restore(states)


class OwnGenerators:
    """Gives a sampler or a stream a sequence of draws that the program's own draws do not disturb."""

    def __init__(self, for_torch: int, for_numpy: int, for_python: int) -> None:
        with generators_kept():
            seed_generators(for_torch, for_numpy, for_python)
            self._first = self._now = _states()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        with generators_kept():
            _restore(self._now)
            try:
                yield
            finally:
                self._now = _states()

    def drawn_from(self) -> set[str]:
        return {name for name, state in self._now.items() if pickle.dumps(state) != pickle.dumps(self._first[name])}
