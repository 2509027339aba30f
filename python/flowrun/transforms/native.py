"""Lists of native stages. runtime/commands/feed/image_chain.hpp describes what they do."""

import ctypes
import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from flowrun._messages import decode, encode
from flowrun._native import call
from flowrun.transforms.forms import LEVELS, Scaling, Size

KEY_MASK = 2**64 - 1


class Stage(NamedTuple):
    stage: str
    variants: tuple[dict[str, Any], ...]  # of its parameters; each image takes one at random
    least_size: Size = (1, 1)  # a smaller image is left to Python


class Target(NamedTuple):
    address: int
    size: Size
    floats: bool
    channels_last: bool


class Draws(NamedTuple):
    key: int  # the sample's
    turn: int  # how many chains the sample has been through


class Chain:
    def __init__(self, description: bytes) -> None:
        self._address = call("image_chain.open", **decode(description))
        finalizer: Any = weakref.finalize(self, call, "image_chain.free", chain=self._address)
        finalizer.atexit = False  # another thread may still be using it then

    def render(self, source: Any, draws: Draws, target: Target | None) -> Size | None:
        """`source` is a file's bytes or a dense uint8 array of [H, W, 3]. Without a target, it only tells the size."""
        if isinstance(source, bytes):
            address, count, size = ctypes.cast(ctypes.c_char_p(source), ctypes.c_void_p).value, len(source), None
        else:
            address, count, size = source.ctypes.data, source.size, source.shape[1::-1]
        answer = call(
            "image_chain.render",
            chain=self._address,
            source=address,
            bytes=count,
            size=size,
            key=int(draws.key) & KEY_MASK,
            turn=draws.turn,
            target=target,
        )
        return (answer[0], answer[1]) if answer else None

    def fill(
        self, files: Sequence[str], keys: Sequence[int], first: Target, threads: int, max_pixels: float | None
    ) -> list[int]:
        """Returns the places that it has not filled."""
        left: list[int] = call(
            "image_chain.fill",
            chain=self._address,
            files=list(files),
            keys=[int(key) & KEY_MASK for key in keys],
            target=first,
            threads=threads,
            max_pixels=float(max_pixels or math.inf),
        )
        return left


_shared_chain = functools.lru_cache(maxsize=256)(Chain)


def chain_of(stages: Sequence[Stage], scaling: Scaling | None = None) -> Chain:
    """Raises a Refusal for parameters that a stage does not take."""
    return _shared_chain(encode({"steps": [stage._asdict() for stage in stages], **(scaling or LEVELS)._asdict()}))
