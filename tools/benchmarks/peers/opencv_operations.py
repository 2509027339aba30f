"""The operations of policies.py with OpenCV's kernels, on uint8 RGB."""

import cv2
import numpy as np
from batches import Array
from policies import GEOMETRIC, Operation

LEVELS = np.arange(256)
LUMA = np.array((0.299, 0.587, 0.114), np.float32)
SMOOTHING = np.array(((1, 1, 1), (1, 5, 1), (1, 1, 1)), np.float32) / 13


def forward_map(operation: Operation, size: int) -> Array:
    """Between the centres of pixels, as OpenCV has it."""
    name, amount = operation
    if name == "rotate":
        return cv2.getRotationMatrix2D(((size - 1) / 2, (size - 1) / 2), amount, 1)
    matrix = np.eye(2, 3)
    axis = "xy".index(name[-1])
    if name.startswith("shear"):
        matrix[axis, 1 - axis], matrix[axis, 2] = -amount, -amount / 2
    else:
        matrix[axis, 2] = amount
    return matrix


def table(operation: Operation, pixels: Array) -> Array:
    name, amount = operation
    if name == "brightness":
        return LEVELS * amount
    if name == "contrast":
        grey = LUMA @ cv2.mean(pixels)[:3]
        return grey + (LEVELS - grey) * amount
    if name == "posterize":
        return LEVELS & -(1 << 8 - int(amount))
    if name == "solarize_add":
        return LEVELS + amount * (LEVELS < 128)
    return np.where(amount > LEVELS, LEVELS, 255 - LEVELS)  # "invert" solarizes from level 0 on.


def stretched(plane: Array) -> Array:
    least, most, _, _ = cv2.minMaxLoc(plane)
    gain = 255 / (most - least) if most > least else 1
    return cv2.convertScaleAbs(plane, alpha=gain, beta=-least * gain if most > least else 0)


def apply(operation: Operation, pixels: Array, interpolation: int, fill: tuple[int, int, int]) -> Array:
    """`pixels` is square."""
    name, amount = operation
    if name in GEOMETRIC:
        matrix = forward_map(operation, len(pixels))
        return cv2.warpAffine(pixels, matrix, pixels.shape[:2], flags=interpolation, borderValue=fill)
    if name == "color":
        return cv2.transform(pixels, amount * np.eye(3) + (1 - amount) * LUMA)
    if name == "sharpness":
        kernel = (1 - amount) * SMOOTHING
        kernel[1, 1] += amount
        return cv2.filter2D(pixels, -1, kernel)
    if name in ("autocontrast", "equalize"):
        return cv2.merge([(cv2.equalizeHist if name == "equalize" else stretched)(one) for one in cv2.split(pixels)])
    return cv2.LUT(pixels, table(operation, pixels).clip(0, 255).astype(np.uint8))
