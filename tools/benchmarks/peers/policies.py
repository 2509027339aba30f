"""The random choices of timm's RandAugment and torchvision's TrivialAugmentWide, for a library that has neither."""

import math
from random import Random
from typing import NamedTuple

from recipes import Rectangle

RAND_FILL = (124, 116, 104)
ERASE_PROBABILITY = 0.1

GEOMETRIC = ("shear_x", "shear_y", "translate_x", "translate_y", "rotate")
ENHANCING = ("brightness", "color", "contrast", "sharpness")
IN_BOTH = (*GEOMETRIC, *ENHANCING, "posterize", "solarize", "autocontrast", "equalize")


class Operation(NamedTuple):
    name: str
    amount: float  # a slope, pixels, degrees, a factor, the bits to keep or a level


def draw_rand_augment(size: int, random: Random) -> list[Operation]:
    """rand-m7-n2-mstd0.5-inc1, which applies each of its two operations half of the time."""
    operations = []
    for _ in range(2):
        if random.random() < 0.5:
            continue
        name = random.choice((*IN_BOTH, "invert", "solarize_add"))
        strength = min(max(random.gauss(0.7, 0.05), 0), 1)
        signed = random.choice((-strength, strength))
        amounts = {
            **dict(zip(GEOMETRIC, (signed * most for most in (0.3, 0.3, 0.45 * size, 0.45 * size, 30)), strict=True)),
            **dict.fromkeys(ENHANCING, 1 + 0.9 * signed),
            "posterize": 4 - int(4 * strength),
            "solarize": 256 - int(256 * strength),
            "solarize_add": int(110 * strength),
        }
        operations.append(Operation(name, amounts.get(name, 0)))
    return operations


def draw_trivial_augment(random: Random) -> list[Operation]:
    name = random.choice((*IN_BOTH, "identity"))
    strength = random.randint(0, 30) / 30
    signed = random.choice((-strength, strength))
    moves = (0.99 * signed, 0.99 * signed, int(32 * signed), int(32 * signed), 135 * signed)
    amounts = {
        **dict(zip(GEOMETRIC, moves, strict=True)),
        **dict.fromkeys(ENHANCING, 1 + 0.99 * signed),
        "posterize": 8 - round(6 * strength),
        "solarize": 255 * (1 - strength),
    }
    return [] if name == "identity" else [Operation(name, amounts.get(name, 0))]


def draw_erasure(size: int, random: Random) -> Rectangle | None:
    if random.random() >= ERASE_PROBABILITY:
        return None
    for _ in range(10):
        area, aspect = size * size * random.uniform(0.02, 0.33), math.exp(random.uniform(math.log(0.3), math.log(3.3)))
        width, height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if max(width, height) < size:
            return Rectangle(random.randint(0, size - width), random.randint(0, size - height), width, height)
    return None
