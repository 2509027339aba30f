"""The changes that an image's plan can hold, as in flowrun/geometry.hpp and flowrun/color.hpp."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy


class Size(NamedTuple):
    width: int
    height: int


class Range(NamedTuple):
    """A parameter that a graph writes as [low, high]."""

    low: float
    high: float


class Color(NamedTuple):
    """In levels of 255. A graph writes it as [r, g, b], or as one number for all three."""

    red: float
    green: float
    blue: float


class Affine(NamedTuple):
    """Moves (x, y) to (xx x + xy y + dx, yx x + yy y + dy)."""

    xx: float = 1
    xy: float = 0
    dx: float = 0
    yx: float = 0
    yy: float = 1
    dy: float = 0

    @staticmethod
    def shift(x: float, y: float) -> "Affine":
        return Affine(dx=x, dy=y)

    @staticmethod
    def scale(x: float, y: float) -> "Affine":
        return Affine(xx=x, yy=y)

    @staticmethod
    def mirror_x(width: float) -> "Affine":
        return Affine(xx=-1, dx=width)

    @staticmethod
    def mirror_y(height: float) -> "Affine":
        return Affine(yy=-1, dy=height)

    @staticmethod
    def rotation(degrees: float, center: Sequence[float]) -> "Affine":
        """Counter-clockwise as the image is seen. Quarter turns are exact."""
        cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        if degrees % 90 == 0:
            cosine, sine = round(cosine), round(sine)
        x, y = center
        return Affine.shift(-x, -y).then(Affine(cosine, sine, x, -sine, cosine, y))

    def then(self, other: "Affine") -> "Affine":
        product = numpy.reshape(other, (2, 3)) @ numpy.reshape([*self, 0, 0, 1], (3, 3))
        return Affine(*product.ravel().tolist())


@dataclass(frozen=True)
class ColorOp:
    """Each works in levels of 255, and clamps its result."""

    kind: int  # as in abi.h
    values: tuple[float, ...] = ()

    @staticmethod
    def matrix(rows: Any) -> "ColorOp":
        """Three rows of (r, g, b, offset), for the new red, green and blue."""
        return ColorOp(0, tuple(numpy.reshape(rows, 12).tolist()))

    @staticmethod
    def linear(gain: float, offset: float = 0) -> "ColorOp":
        return ColorOp.matrix([[gain, 0, 0, offset], [0, gain, 0, offset], [0, 0, gain, offset]])

    @staticmethod
    def colorfulness(factor: float) -> "ColorOp":
        """Multiplies each pixel's distance from its own grey, as Pillow and torchvision change the saturation."""
        return ColorOp.matrix(numpy.eye(3, 4) * factor + numpy.array([0.299, 0.587, 0.114, 0]) * (1 - factor))

    @staticmethod
    def saturation(factor: float) -> "ColorOp":
        return ColorOp(1, (factor,))

    @staticmethod
    def hue(degrees: float) -> "ColorOp":
        return ColorOp(2, (degrees,))

    @staticmethod
    def value(factor: float) -> "ColorOp":
        return ColorOp(3, (factor,))

    @staticmethod
    def contrast(factor: float) -> "ColorOp":
        return ColorOp(4, (factor,))

    @staticmethod
    def autocontrast() -> "ColorOp":
        return ColorOp(5)

    @staticmethod
    def equalize() -> "ColorOp":
        return ColorOp(6)

    @staticmethod
    def sharpen(factor: float) -> "ColorOp":
        return ColorOp(7, (factor,))


@dataclass(frozen=True)
class LevelTable:
    """A new level for each of the 256 old ones: of red, then green, then blue."""

    levels: bytes

    @staticmethod
    def of(new_level: Callable[[int], float]) -> "LevelTable":
        """The same for all three channels, rounded and clamped."""
        return LevelTable(bytes(int(min(max(new_level(level), 0), 255) + 0.5) for level in range(256)) * 3)
