"""The steps with Pillow that timm and torchvision share."""

import numpy as np
from batches import Array
from PIL import Image
from recipes import Plan


def cropped(plan: Plan, interpolation: Image.Resampling) -> Image.Image:
    """Decodes at a reduced scale where that keeps the detail, and resizes without a copy of the crop."""
    with Image.open(plan.photo.file) as file:
        file.draft("RGB", (plan.photo.width // plan.reduction(), plan.photo.height // plan.reduction()))
        image = file if file.mode == "RGB" else file.convert("RGB")
        left, top, width, height = plan.reduced_window()
        size = (plan.place.width, plan.place.height)
        image = image.resize(size, interpolation, box=(left, top, left + width, top + height))
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if plan.mirrored else image


def store(image: Image.Image, slot: Array) -> None:
    for plane, band in zip(slot, "RGB", strict=True):
        plane[...] = np.frombuffer(image.tobytes("raw", band), np.uint8).reshape(plane.shape)
