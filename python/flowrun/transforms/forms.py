"""The Python objects that hold an image between two steps."""

import sys
from typing import Any, Literal, NamedTuple

import numpy
import torch

from flowrun.transforms.files import is_undecoded

# Tensors are [3, H, W], an "array" is [H, W, 3], and "planes" are an array of [3, H, W].
Kind = Literal["pillow", "tensor", "tv_image", "array", "planes"]
TENSORS: tuple[Kind, ...] = ("tensor", "tv_image")

Size = tuple[int, int]  # width and height


class Scaling(NamedTuple):
    """A float32 image holds (level - mean) / std, for levels of 255."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


LEVELS = Scaling((0.0,) * 3, (1.0,) * 3)
FRACTIONS = Scaling((0.0,) * 3, (255.0,) * 3)


class Form(NamedTuple):
    kind: Kind
    scaling: Scaling | None = None  # None for uint8
    size: Size | None = None  # if all images have the same
    is_file: bool = False  # nothing has been decoded yet


FILE, PILLOW, TENSOR, TV_IMAGE, ARRAY = (
    Form("pillow", is_file=True),
    Form("pillow"),
    Form("tensor"),
    Form("tv_image"),
    Form("array"),
)


def _class(module: str, name: str) -> Any:
    """No object is of a class whose module has not been imported."""
    return getattr(sys.modules.get(module), name, ())


def form_of(image: Any) -> Form | None:
    """None unless native stages can start from it."""
    kind = type(image)
    if isinstance(image, _class("PIL.Image", "Image")):
        if is_undecoded(image):
            return FILE
        return PILLOW if image.mode == "RGB" and min(image.size) > 0 else None
    if kind is numpy.ndarray:
        return ARRAY if image.dtype == numpy.uint8 and image.shape[2:] == (3,) and image.size > 0 else None
    if kind is not torch.Tensor and kind is not _class("torchvision.tv_tensors", "Image"):
        return None
    if image.dtype != torch.uint8 or not image.is_cpu or image.shape[:-2] != (3,) or image.numel() == 0:
        return None
    return TENSOR if kind is torch.Tensor else TV_IMAGE


def describe(value: Any) -> str:
    if isinstance(value, _class("PIL.Image", "Image")):
        return f"a Pillow image of mode {value.mode}"
    if isinstance(value, torch.Tensor | numpy.ndarray):
        return f"of type {type(value).__name__}, {str(value.dtype).removeprefix('torch.')} with {value.ndim} axes"
    return f"of type {type(value).__name__}"


def pixels_of(image: Any, kind: Kind) -> Any:
    """As a dense array of [H, W, 3]."""
    if kind == "pillow":
        return numpy.asarray(image)
    if kind == "array":
        return numpy.ascontiguousarray(image)
    planes = image.numpy()
    pixels = planes.transpose(1, 2, 0)
    return pixels if pixels.flags.c_contiguous else numpy.stack(planes, axis=2)  # much quicker than a copy of `pixels`


def allocate(form: Form, size: Size) -> tuple[Any, int]:
    """The memory for an image, and its address."""
    width, height = size
    if form.kind in TENSORS:
        tensor = torch.empty((3, height, width), dtype=torch.float32 if form.scaling else torch.uint8, device="cpu")
        return tensor, tensor.data_ptr()
    shape = (3, height, width) if form.kind == "planes" else (height, width, 3)
    array = numpy.empty(shape, numpy.float32 if form.scaling else numpy.uint8)
    return array, array.ctypes.data


def finish(memory: Any, kind: Kind, source: Any) -> Any:
    """What `allocate` gave, as the object that the last step would have made of `source`."""
    if kind == "tv_image":
        return memory.as_subclass(_class("torchvision.tv_tensors", "Image"))
    if kind != "pillow":
        return memory
    image = sys.modules["PIL.Image"].frombytes("RGB", (memory.shape[1], memory.shape[0]), memory)
    image.info = dict(getattr(source, "info", {}))
    return image
