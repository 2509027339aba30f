"""Counter-based random numbers, the same as those of flowrun/random.hpp."""

import math
from collections.abc import Sequence

WORD = (1 << 64) - 1


def draw(key: int, counter: int) -> int:
    """As flowrun_random in abi.h."""
    bits = (key + (counter + 1) * 0x9E3779B97F4A7C15) & WORD
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & WORD
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & WORD
    return bits ^ bits >> 31


class Random:
    """Draws that depend only on the seed, the node, the epoch and the sample's place in it."""

    def __init__(self, key: int) -> None:
        self._key = key & WORD
        self._counter = 0

    def keyed(self, part: int | str) -> "Random":
        """An unrelated sequence that depends on this one's key and on `part`, and not on what has been drawn."""
        if not isinstance(part, str):
            return Random(draw(draw(~self._key, 0), int(part)))
        result = self.keyed(len(part.encode()))
        for letter in part.encode():
            result = result.keyed(letter)
        return result

    def key(self) -> int:
        return self._key

    def bits(self) -> int:
        """64 of them, which can seed a generator of your own."""
        self._counter += 1
        return draw(self._key, self._counter - 1)

    def uniform(self, low: float | Sequence[float] | None = None, high: float | None = None) -> float:
        """From `low` up to `high`, within a Range, or else from 0 up to 1."""
        if high is not None and not isinstance(low, Sequence | None):
            return low + (high - low) * self.uniform()
        if isinstance(low, Sequence) and high is None:
            return self.uniform(*low)
        if low is not None or high is not None:
            raise TypeError("uniform takes two numbers, a pair of them, or nothing")
        return (self.bits() >> 11) * 2.0**-53

    def log_uniform(self, bounds: Sequence[float]) -> float:
        return math.exp(self.uniform(*map(math.log, bounds)))

    def chance(self, probability: float) -> bool:
        return self.uniform() < probability

    def integer(self, low: int, high: int) -> int:
        """From `low` to `high`, both included."""
        if high < low:
            raise ValueError(f"there is no whole number from {low} to {high}")
        return int(low) + (self.bits() * (int(high) - int(low) + 1) >> 64)

    def normal(self) -> float:
        """With the mean 0 and the deviation 1."""
        radius = math.sqrt(-2 * math.log(1 - self.uniform()))
        return radius * math.cos(2 * math.pi * self.uniform())
