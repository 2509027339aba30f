"""Albumentations, with a transform of its own for each step."""

import math
from collections import deque
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import albumentations
import cv2
import numpy as np
import resident
from batches import Array, Job
from finish import finish
from mosaics import FILL, RECENT_PHOTOS, plan_longer_side
from policies import ERASE_PROBABILITY, RAND_FILL
from recipes import DEVIATION, MEAN, Photo, Plan
from segmenting import IGNORED, JITTER, SCALE, mask_file
from with_opencv import decoded
from workers import Fill, Objects, following_plans, peer_in_workers

Transform = Any


def operations(
    slope: float, pixels: int, degrees: float, change: float, bits: tuple[int, int], **warping: Any
) -> list[Transform]:
    """Those that both policies have, each up to that strength."""
    warp = partial(albumentations.Affine, p=1, **warping)
    jitter = partial(albumentations.ColorJitter, brightness=0, contrast=0, saturation=0, hue=0, p=1)
    lean = math.degrees(math.atan(slope))
    return [
        warp(shear={"x": (-lean, lean), "y": (0, 0)}),
        warp(shear={"x": (0, 0), "y": (-lean, lean)}),
        warp(translate_px={"x": (-pixels, pixels), "y": (0, 0)}),
        warp(translate_px={"x": (0, 0), "y": (-pixels, pixels)}),
        warp(rotate=(-degrees, degrees)),
        jitter(brightness=change),
        jitter(saturation=change),
        jitter(contrast=change),
        albumentations.Sharpen(alpha=(0, change), p=1),
        albumentations.Posterize(bits, p=1),
        albumentations.Solarize((0, 1), p=1),
        albumentations.AutoContrast(p=1),
        albumentations.Equalize(p=1),
    ]


def start_classifying(job: Job, interpolation: int, steps: list[Transform], random: Random) -> Fill:
    """The crop is drawn first, so that a large photo can be decoded at a reduced scale."""
    resize = albumentations.Resize(job.recipe.size, job.recipe.size, interpolation)
    transform = albumentations.Compose([resize, albumentations.HorizontalFlip(), *steps], seed=random.getrandbits(32))

    def render(plan: Plan, slot: Array) -> None:
        window = plan.reduced_window()
        pixels = decoded(plan.photo, plan.reduction())[window.rows, window.columns]
        cv2.split(transform(image=pixels)["image"], list(slot))

    return following_plans(job, render, random)


def start_rand_augment(job: Job, random: Random) -> Fill:
    def sometimes_one() -> Transform:
        shared = operations(0.21, 70, 21, 0.63, (2, 2), interpolation=cv2.INTER_CUBIC, fill=RAND_FILL)
        return albumentations.OneOf([*shared, albumentations.InvertImg(p=1), albumentations.Solarize(p=1)], p=0.5)

    return start_classifying(job, cv2.INTER_CUBIC, [sometimes_one(), sometimes_one()], random)


def start_trivial_augment(job: Job, random: Random) -> Fill:
    steps = [
        albumentations.OneOf(operations(0.99, 32, 135, 0.99, (2, 7), interpolation=cv2.INTER_LINEAR), p=13 / 14),
        albumentations.Erasing(fill=MEAN, p=ERASE_PROBABILITY),
        albumentations.Normalize(MEAN, DEVIATION, max_pixel_value=1),
    ]
    return start_classifying(job, cv2.INTER_LINEAR, steps, random)


def start_mosaic(job: Job, random: Random) -> Fill:
    size = (job.recipe.size, job.recipe.size)
    transform = albumentations.Compose(
        [
            albumentations.Mosaic(target_size=size, cell_shape=size, fill=FILL, p=1),
            albumentations.Affine(scale=(0.5, 1.5), keep_ratio=True, translate_percent=(-0.1, 0.1), fill=FILL, p=1),
            albumentations.HueSaturationValue(3, 70, 40, p=1),
            albumentations.HorizontalFlip(),
        ],
        albumentations.BboxParams("albumentations", min_visibility=0.1, min_width=2, min_height=2),
        seed=random.getrandbits(32),
    )
    recent: deque[dict[str, Array]] = deque(maxlen=RECENT_PHOTOS)

    def fill(photo: Photo, slot: Array) -> Objects:
        # Its boxes are shares of the image, and carry their labels along in a fifth column.
        rows = [(*box, label) for box, label in zip(photo.boxes, photo.labels, strict=True)]
        boxes = np.array(rows, np.float32).reshape(-1, 5) / np.array([photo.width, photo.height] * 2 + [1], np.float32)
        pixels = decoded(photo, plan_longer_side(photo, job.recipe.size, random).reduction())
        recent.append({"image": pixels, "bboxes": boxes})
        result = transform(**recent[-1], mosaic_metadata=random.choices(recent, k=3))
        cv2.split(result["image"], list(slot))
        boxes = np.reshape(result["bboxes"], (-1, 5))
        return boxes[:, :4] * job.recipe.size, boxes[:, 4]

    return fill


def read_mask(photo: Photo) -> Array:
    return cv2.imdecode(np.fromfile(mask_file(photo), np.uint8), cv2.IMREAD_UNCHANGED)


def start_segmenting(job: Job, random: Random) -> Fill:
    size = job.recipe.size
    transform = albumentations.Compose(
        [
            albumentations.RandomScale((SCALE[0] - 1, SCALE[1] - 1), p=1),
            albumentations.RandomCrop(size, size, pad_if_needed=True, fill=MEAN, fill_mask=IGNORED),
            albumentations.HorizontalFlip(),
            albumentations.ColorJitter(*JITTER, p=1),
            albumentations.Normalize(MEAN, DEVIATION, max_pixel_value=1),
        ],
        seed=random.getrandbits(32),
    )

    def fill(photo: Photo, slot: Array) -> Objects:
        result = transform(image=decoded(photo), mask=read_mask(photo))
        cv2.split(result["image"], list(slot[0]))
        slot[1][...] = result["mask"]
        return [], []

    return fill


def start_segmenting_fused(job: Job, random: Random) -> Fill:
    """Resizes, colours and normalises only what stays visible."""
    steps = [albumentations.HorizontalFlip(), albumentations.ColorJitter(*JITTER, p=1)]
    transform = albumentations.Compose(steps, seed=random.getrandbits(32))

    def render(plan: Plan, slot: Array) -> None:
        window, place = plan.window, plan.place
        size = (place.width, place.height)
        mask = read_mask(plan.photo)[window.rows, window.columns]
        result = transform(
            image=cv2.resize(decoded(plan.photo)[window.rows, window.columns], size),
            mask=cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST),
        )
        finish(result["image"], replace(plan, mirrored=False), slot[0])
        slot[1].fill(IGNORED)
        slot[1][place.rows, place.columns] = result["mask"]

    return following_plans(job, render, random)


if __name__ == "__main__":
    cv2.setNumThreads(0)
    starts = {
        resident.RAND_AUGMENT: start_rand_augment,
        resident.TRIVIAL_AUGMENT: start_trivial_augment,
        resident.MOSAIC: start_mosaic,
        resident.SEGMENT: start_segmenting,
    }
    forms = {recipe: {"its transforms": peer_in_workers(start)} for recipe, start in starts.items()}
    forms[resident.SEGMENT]["crop first"] = peer_in_workers(start_segmenting_fused)
    resident.serve(forms)
