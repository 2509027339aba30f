"""What the rules of all libraries share. A rule gives the stages for one class of step, or declines."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy
import torch

from flowrun.transforms.forms import FRACTIONS, LEVELS, TENSORS, Form, Kind, Scaling, Size
from flowrun.transforms.native import Stage
from flowrun.transforms.watch import Watched

PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


class Declined(Exception):
    """The step must run in Python. The message tells the user why."""


class Translation(NamedTuple):
    stages: Sequence[Stage]
    form: Form  # of the step's result


Rule = Callable[[Watched, Form], Translation]


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Declined(reason)


def require_kind(form: Form, *kinds: Kind) -> None:
    require(form.kind in kinds, "the step before it gives a type of image that it is not translated for")


def require_levels(form: Form) -> None:
    require(form.scaling is None, "it is translated only for 8-bit images; put it before the conversion to floats")


def stage(name: str, /, **parameters: object) -> Stage:
    return Stage(name, (parameters,))


def sides(size: Size) -> dict[str, int]:
    return {"width": size[0], "height": size[1]}


def size_from(height_and_width: Any) -> Size:
    height, width = height_and_width
    return width, height


def per_channel(numbers: Any) -> tuple[float, ...]:
    array = numpy.asarray(numbers.tolist() if isinstance(numbers, torch.Tensor) else numbers, dtype=float)
    require(array.shape in ((), (1,), (3,)), f"it has values of shape {array.shape}; give it one, or one per channel")
    return tuple(numpy.broadcast_to(array, 3).tolist())


def filter_name(interpolation: Any) -> str:
    """Of an InterpolationMode, or of one of Pillow's numbers."""
    value = getattr(interpolation, "value", interpolation)
    return PILLOW_FILTERS.get(value, str(value))


def resizing_filter(interpolation: Any, form: Form, antialias: bool | None = True) -> str:
    name = filter_name(interpolation)
    require(name in ("bilinear", "bicubic"), f"its interpolation is {name}; bilinear and bicubic are translated")
    require(antialias or form.kind == "pillow", "flowrun's resize always antialiases; set antialias=True")
    if name == "bicubic":
        require_levels(form)  # floats would keep the filter's overshoot
    return name


def fill_levels(fill: Any, form: Form) -> tuple[float, ...]:
    """The levels of 255 that come out as the values `fill`."""
    values = per_channel(0 if fill is None else fill)
    require(form.scaling or all(value.is_integer() for value in values), "its fill is not in whole levels")
    levels = tuple(value * std + mean for value, mean, std in zip(values, *(form.scaling or LEVELS), strict=True))
    require(all(0 <= level <= 255 for level in levels), "its fill is darker than black or brighter than white")
    return levels


def resized_crop(size: Size, scale: Any, ratio: Any, filters: Sequence[str], form: Form) -> Translation:
    crop = stage("random_crop", area=list(scale), aspect=list(ratio), like_torchvision=True)
    resize = Stage("resize", tuple({**sides(size), "filter": name} for name in filters))
    return Translation([crop, resize], form._replace(size=size))


def erased(probability: float, area: Any, height_over_width: Any, fill: Any, form: Form) -> Translation:
    require_kind(form, *TENSORS)
    low, high = height_over_width
    keys = {"area": list(area), "aspect": [1 / high, 1 / low], "fill": fill_levels(fill, form)}
    return Translation([stage("random_erase", probability=probability, like_torchvision=True, **keys)], form)


def normalized(form: Form, mean: Any, std: Any) -> Form:
    old, shifts, divisors = form.scaling or LEVELS, per_channel(mean), per_channel(std)
    require(all(divisors), "its std is 0")
    new_mean = tuple(old.mean[channel] + shifts[channel] * old.std[channel] for channel in range(3))
    return form._replace(scaling=Scaling(new_mean, tuple(old.std[channel] * divisors[channel] for channel in range(3))))


def to_tensor(_: Watched, form: Form) -> Translation:
    require_kind(form, "pillow", "array")
    require(torch.get_default_dtype() == torch.float32, "PyTorch's default dtype is not float32")
    return Translation([], form._replace(kind="tensor", scaling=form.scaling or FRACTIONS))


def pillow_to_tensor(_: Watched, form: Form) -> Translation:
    require_kind(form, "pillow")
    return Translation([], form._replace(kind="tensor"))


def unchanged(_: Watched, form: Form) -> Translation:
    return Translation([], form)


def passing_tensors(rule: Rule) -> Rule:
    return lambda step, form: (unchanged if form.kind in TENSORS else rule)(step, form)


def flip(direction: str) -> Rule:
    return lambda step, form: Translation([stage("flip", probability=step.p, direction=direction)], form)
