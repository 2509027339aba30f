"""The random choices of graphs/bench_mosaic640.toml, made before any pixel is.

Its affine map only scales and shifts. So a peer that is fused by hand builds no canvas, and resizes what stays visible
of each photo straight into the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from recipes import Box, Color, Photo, Plan, Rectangle

FILL = 114

# How many decoded photos a worker keeps to draw partners from. The warm-up fills a buffer of this size.
RECENT_PHOTOS = 32


class Tile(NamedTuple):
    """`window` of the photo with that number is resized into `place` of the result, and mirrored if the mosaic is."""

    number: int
    window: Rectangle
    place: Rectangle


@dataclass(frozen=True)
class Mosaic:
    tiles: list[Tile]  # without those that lie outside the result
    mirrored: bool
    hue: float  # degrees
    saturation: float
    value: float
    boxes: list[Box]
    labels: list[int]

    @property
    def fill(self) -> int:
        return round(FILL * self.value)


def plan_longer_side(photo: Photo, size: int, random: Random) -> Plan:
    """What each of the four photos goes through first. Nothing about it is random."""
    factor = size / max(photo.width, photo.height)
    place = Rectangle(0, 0, max(round(photo.width * factor), 1), max(round(photo.height * factor), 1))
    boxes: list[Box] = [[number * factor for number in box] for box in photo.boxes]
    return Plan(photo, Rectangle(0, 0, photo.width, photo.height), place, False, Color(), boxes, photo.labels)


def part_seen(start: float, length: float, pixels: int, seen: tuple[float, float]) -> tuple[int, int, int, int] | None:
    """Along one axis of a photo that lies at `start`: the start and length of what is seen, in it and in the result."""
    first, end = round(max(start, seen[0])), round(min(start + length, seen[1]))
    if end <= first:
        return None
    source = min(max(round((first - start) * pixels / length), 0), pixels - 1)
    source_end = min(max(round((end - start) * pixels / length), source + 1), pixels)
    return source, source_end - source, first, end - first


def plan_mosaic(photos: Sequence[Photo], size: int, random: Random) -> Mosaic:
    """Of four photos."""
    scale = random.uniform(0.5, 1.5)
    middles = [size * random.uniform(0.4, 0.6) for _ in "xy"]  # where the middle of the canvas lands
    x, y = (middle + scale * size * random.uniform(-0.5, 0.5) for middle in middles)  # where the four meet
    across, down = ((max(middle - scale * size, 0), min(middle + scale * size, size)) for middle in middles)
    mirrored = random.random() < 0.5
    tiles = []
    boxes: list[Box] = []
    labels = []
    for corner, number in enumerate(random.sample(range(4), 4)):
        plan = plan_longer_side(photos[number], size, random)
        width, height = scale * plan.place.width, scale * plan.place.height
        left, top = x if corner % 2 else x - width, y if corner // 2 else y - height
        columns, rows = (
            part_seen(left, width, plan.photo.width, across),
            part_seen(top, height, plan.photo.height, down),
        )
        if not columns or not rows:
            continue
        placed = size - columns[2] - columns[3] if mirrored else columns[2]
        window = Rectangle(columns[0], rows[0], columns[1], rows[1])
        tiles.append(Tile(number, window, Rectangle(placed, rows[2], columns[3], rows[3])))
        for box, label in zip(plan.boxes, plan.labels, strict=True):
            x0, x1 = (min(max(left + scale * at, across[0]), across[1]) for at in box[::2])
            y0, y1 = (min(max(top + scale * at, down[0]), down[1]) for at in box[1::2])
            area = scale**2 * (box[2] - box[0]) * (box[3] - box[1])
            if min(x1 - x0, y1 - y0) >= 2 and (x1 - x0) * (y1 - y0) >= 0.1 * area:
                boxes.append((size - x1, y0, size - x0, y1) if mirrored else (x0, y0, x1, y1))
                labels.append(label)
    hue, saturation, value = random.uniform(-5.4, 5.4), random.uniform(0.3, 1.7), random.uniform(0.6, 1.4)
    return Mosaic(tiles, mirrored, hue, saturation, value, boxes, labels)
