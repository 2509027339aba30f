"""OpenCV, fused by hand."""

import math

import cv2
import numpy as np
import stopwatch
from batches import Array, Batches, Job
from finish import finish
from recipes import Photo, Plan
from workers import in_workers

REDUCED = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}


def low_pass(shrink: float) -> tuple[int, float]:
    """The taps and deviation of the Gaussian that widens a bilinear filter to the antialiased one's variance."""
    if shrink <= 1:
        return 1, 1
    deviation = math.sqrt((shrink**2 - 1) / 6)
    return 2 * math.ceil(1.5 * deviation) + 1, deviation


def resized(pixels: Array, width: int, height: int, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """Antialiased, in under half the time of INTER_AREA, which moreover aliases when only one axis shrinks."""
    (across, x_deviation), (down, y_deviation) = low_pass(pixels.shape[1] / width), low_pass(pixels.shape[0] / height)
    if across > 1 or down > 1:
        pixels = cv2.GaussianBlur(pixels, (across, down), x_deviation, sigmaY=y_deviation)
    return cv2.resize(pixels, (width, height), interpolation=interpolation)


def decoded(photo: Photo, reduction: int = 1, content: Array = None) -> Array:
    # The "grayscale" flags are the bare reductions, which combine with any colour flag.
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | REDUCED[reduction]
    return cv2.imdecode(np.fromfile(photo.file, np.uint8) if content is None else content, flags)


def render(plan: Plan, slot: Array, content: Array = None) -> None:
    """`content` is the photo's file, if that is in memory."""
    pixels = decoded(plan.photo, plan.reduction(), content)
    window = plan.reduced_window()
    finish(resized(pixels[window.rows, window.columns], plan.place.width, plan.place.height), plan, slot)


def batches(job: Job) -> Batches:
    cv2.setNumThreads(0)
    return in_workers(job, render)


if __name__ == "__main__":
    stopwatch.main(batches)
