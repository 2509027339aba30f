"""OpenCV, fused by hand. Albumentations and Ultralytics run on its kernels, with more steps around them."""

from collections import deque
from random import Random

import cv2
import resident
from batches import Array, Job
from mosaics import RECENT_PHOTOS, Mosaic, plan_longer_side, plan_mosaic
from opencv_operations import apply
from policies import RAND_FILL, draw_erasure, draw_rand_augment, draw_trivial_augment
from recipes import DEVIATION, MEAN, Photo, Plan, Rectangle
from with_opencv import decoded, resized
from workers import Fill, Objects, following_plans, peer_in_workers


def cropped(plan: Plan, interpolation: int) -> Array:
    window = plan.reduced_window()
    pixels = decoded(plan.photo, plan.reduction())[window.rows, window.columns]
    pixels = resized(pixels, plan.place.width, plan.place.height, interpolation)
    return cv2.flip(pixels, 1) if plan.mirrored else pixels


def start_rand_augment(job: Job, random: Random) -> Fill:
    def render(plan: Plan, slot: Array) -> None:
        pixels = cropped(plan, cv2.INTER_CUBIC)
        for operation in draw_rand_augment(job.recipe.size, random):
            pixels = apply(operation, pixels, cv2.INTER_CUBIC, RAND_FILL)
        cv2.split(pixels, list(slot))

    return following_plans(job, render, random)


def start_trivial_augment(job: Job, random: Random) -> Fill:
    def render(plan: Plan, slot: Array) -> None:
        pixels = cropped(plan, cv2.INTER_LINEAR)
        for operation in draw_trivial_augment(random):
            pixels = apply(operation, pixels, cv2.INTER_LINEAR, (0, 0, 0))
        for plane, place, mean, deviation in zip(cv2.split(pixels), slot, MEAN, DEVIATION, strict=True):
            place[...] = plane
            place -= mean
            place *= 1 / deviation
        if erased := draw_erasure(job.recipe.size, random):
            slot[:, erased.rows, erased.columns] = 0

    return following_plans(job, render, random)


def mirrored_and_recolored(pixels: Array, mosaic: Mosaic) -> Array:
    hue, saturation, value = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL))
    hue += round(mosaic.hue * 256 / 360) % 256  # A byte wraps around as the hue does.
    cv2.convertScaleAbs(saturation, saturation, mosaic.saturation)
    cv2.convertScaleAbs(value, value, mosaic.value)
    pixels = cv2.cvtColor(cv2.merge((hue, saturation, value)), cv2.COLOR_HSV2RGB_FULL)
    return cv2.flip(pixels, 1) if mosaic.mirrored else pixels


def render_mosaic(mosaic: Mosaic, photos: list[Photo], images: list[Array], slot: Array) -> None:
    """An image may be its photo at a reduced scale."""
    slot.fill(mosaic.fill)
    for number, window, place in mosaic.tiles:
        reduction = round(photos[number].width / images[number].shape[1])
        left, top, width, height = (length // reduction for length in window)
        seen = Rectangle(left, top, width or 1, height or 1)
        pixels = images[number][seen.rows, seen.columns]
        # Colours change on whichever side of the resize has fewer pixels.
        if seen.width < place.width:
            pixels = resized(mirrored_and_recolored(pixels, mosaic), place.width, place.height)
        else:
            pixels = mirrored_and_recolored(resized(pixels, place.width, place.height), mosaic)
        cv2.split(pixels, list(slot[:, place.rows, place.columns]))


def start_mosaic(job: Job, random: Random) -> Fill:
    recent: deque[tuple[Photo, Array]] = deque(maxlen=RECENT_PHOTOS)

    def fill(photo: Photo, slot: Array) -> Objects:
        recent.append((photo, decoded(photo, plan_longer_side(photo, job.recipe.size, random).reduction())))
        four = [recent[-1], *random.choices(recent, k=3)]
        photos, images = [each for each, _ in four], [pixels for _, pixels in four]
        mosaic = plan_mosaic(photos, job.recipe.size, random)
        render_mosaic(mosaic, photos, images, slot)
        return mosaic.boxes, mosaic.labels

    return fill


if __name__ == "__main__":
    cv2.setNumThreads(0)
    starts = {
        resident.RAND_AUGMENT: start_rand_augment,
        resident.TRIVIAL_AUGMENT: start_trivial_augment,
        resident.MOSAIC: start_mosaic,
    }
    resident.serve({recipe: {"fused by hand": peer_in_workers(start)} for recipe, start in starts.items()})
