"""The random choices of graphs/bench_ssd300.toml and graphs/bench_resnet224.toml, made before any pixel is.

This is what lets a peer be fused by hand: it never builds the expanded canvas, resamples only the part of the photo
that stays visible, and colours the small result. Plain numbers, because NumPy is slower for a handful of boxes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

MEAN = (123.675, 116.28, 103.53)
DEVIATION = (58.395, 57.12, 57.375)

Box = Sequence[float]  # x0, y0, x1, y1 in pixels


@dataclass(frozen=True)
class Photo:
    file: str
    width: int
    height: int
    boxes: list[Box]
    labels: list[int]


class Rectangle(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    @property
    def rows(self) -> slice:
        return slice(self.top, self.top + self.height)

    @property
    def columns(self) -> slice:
        return slice(self.left, self.left + self.width)


class Color(NamedTuple):
    """Levels become (level + brightness) * contrast; then S is scaled and H turned, in degrees."""

    brightness: float = 0
    contrast: float = 1
    saturation: float = 1
    hue: float = 0


@dataclass(frozen=True)
class Plan:
    """`window` of the photo is resized, mirrored and coloured into `place` of the result. The rest is the mean."""

    photo: Photo
    window: Rectangle
    place: Rectangle
    mirrored: bool
    color: Color
    boxes: list[Box]
    labels: list[int]

    def reduction(self) -> int:
        """The most that a JPEG decoder may shrink by, of 1, 2, 4 and 8, without losing detail of the result."""
        shrink = min(self.window.width / self.place.width, self.window.height / self.place.height)
        return next((factor for factor in (8, 4, 2) if factor <= shrink), 1)

    def reduced_window(self) -> Rectangle:
        return Rectangle(*(number // self.reduction() for number in self.window))


@dataclass(frozen=True)
class Recipe:
    name: str
    size: int
    choose: Callable[[Photo, int, Random], Plan]
    batch_size: int = 32
    dtype: str = "float32"
    has_masks: bool = False

    def plan(self, photo: Photo, random: Random) -> Plan:
        return self.choose(photo, self.size, random)


def holds_center(crop: Rectangle, box: Box) -> bool:
    x, y = (box[0] + box[2]) / 2 - crop.left, (box[1] + box[3]) / 2 - crop.top
    return 0 < x < crop.width and 0 < y < crop.height


def iou(crop: Rectangle, box: Box) -> float:
    left, top, width, height = crop
    across = min(box[2], left + width) - max(box[0], left)
    down = min(box[3], top + height) - max(box[1], top)
    if across <= 0 or down <= 0:
        return 0
    return across * down / (width * height + (box[2] - box[0]) * (box[3] - box[1]) - across * down)


def color_jitter(random: Random) -> Color:
    ranges = ((-32, 32), (0.5, 1.5), (0.5, 1.5), (-36, 36))
    pairs = zip(ranges, Color(), strict=True)
    return Color(*(random.uniform(*limits) if random.random() < 0.5 else same for limits, same in pairs))


def expand(photo: Photo, random: Random) -> Rectangle:
    """The canvas, in the photo's coordinates."""
    ratio = random.uniform(1, 4) if random.random() < 0.5 else 1
    width, height = int(photo.width * ratio), int(photo.height * ratio)
    return Rectangle(-random.randint(0, width - photo.width), -random.randint(0, height - photo.height), width, height)


def iou_crop(canvas: Rectangle, boxes: list[Box], random: Random) -> Rectangle:
    least = random.choice((0, 0.1, 0.3, 0.5, 0.7, 0.9, 1))
    if least == 1:
        return canvas
    largest = max(((box[2] - box[0]) * (box[3] - box[1]) for box in boxes), default=0)
    draw = random.random
    for _ in range(50):
        width, height = int(canvas.width * (0.3 + 0.7 * draw())) or 1, int(canvas.height * (0.3 + 0.7 * draw())) or 1
        # No box can have that IoU with a crop so much larger than itself, wherever the crop lies.
        if not 0.5 * height <= width <= 2 * height or least * width * height > largest:
            continue
        left = canvas.left + int(draw() * (canvas.width - width + 1))
        crop = Rectangle(left, canvas.top + int(draw() * (canvas.height - height + 1)), width, height)
        if not boxes or (any(iou(crop, box) >= least for box in boxes) and any(holds_center(crop, b) for b in boxes)):
            return crop
    return canvas


def random_crop(photo: Photo, random: Random) -> Rectangle:
    for _ in range(10):
        area = photo.width * photo.height * random.uniform(0.08, 1)
        aspect = math.exp(random.uniform(math.log(0.75), math.log(1.333)))
        width, height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 1 <= width <= photo.width and 1 <= height <= photo.height:
            left, top = random.randint(0, photo.width - width), random.randint(0, photo.height - height)
            return Rectangle(left, top, width, height)
    width, height = min(photo.width, round(photo.height * 1.333)), min(photo.height, round(photo.width / 0.75))
    return Rectangle((photo.width - width) // 2, (photo.height - height) // 2, width, height)


def visible(start: int, length: int, photo_length: int, size: int) -> tuple[int, int, int, int]:
    """Along one axis of a crop: the start and length of what it shows of the photo, there and in the result."""
    first = min(max(start, 0), photo_length - 1)
    end = max(min(start + length, photo_length), first + 1)
    placed = min(max(round((first - start) * size / length), 0), size - 1)
    return first, end - first, placed, max(min(round((end - start) * size / length), size) - placed, 1)


def plan_ssd(photo: Photo, size: int, random: Random) -> Plan:
    color = color_jitter(random)
    crop = iou_crop(expand(photo, random), photo.boxes, random)
    mirrored = random.random() < 0.5
    left, width, placed_left, placed_width = visible(crop.left, crop.width, photo.width, size)
    top, height, placed_top, placed_height = visible(crop.top, crop.height, photo.height, size)
    if mirrored:
        placed_left = size - placed_left - placed_width
    boxes: list[Box] = []
    labels = []
    for box, label in zip(photo.boxes, photo.labels, strict=True):
        if holds_center(crop, box):
            x0, x1 = (min(max((x - crop.left) * size / crop.width, 0), size) for x in box[::2])
            y0, y1 = (min(max((y - crop.top) * size / crop.height, 0), size) for y in box[1::2])
            boxes.append((size - x1, y0, size - x0, y1) if mirrored else (x0, y0, x1, y1))
            labels.append(label)
    place = Rectangle(placed_left, placed_top, placed_width, placed_height)
    return Plan(photo, Rectangle(left, top, width, height), place, mirrored, color, boxes, labels)


def plan_resnet(photo: Photo, size: int, random: Random) -> Plan:
    """A classifier has no use for boxes, so peers are spared them."""
    return Plan(photo, random_crop(photo, random), Rectangle(0, 0, size, size), random.random() < 0.5, Color(), [], [])


RECIPES = {recipe.name: recipe for recipe in (Recipe("ssd300", 300, plan_ssd), Recipe("resnet224", 224, plan_resnet))}
