"""The policies of torchvision's transforms v2, on each of their back ends."""

from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

import resident
import torch
from batches import Array, Batches, Job
from PIL import Image
from pillow_steps import cropped, store
from policies import ERASE_PROBABILITY, RAND_FILL
from recipes import Plan
from segmenting import IGNORED, JITTER, mask_file
from torchvision.io import ImageReadMode, decode_jpeg, decode_png, read_file
from torchvision.transforms import InterpolationMode, v2
from with_torchvision import GAINS, MEANS
from workers import Fill, filled_by_workers, following_plans

# From a plan and whether to resize with the bicubic filter, to a tensor or to Pillow's image.
Crop = Callable[[Plan, bool], Any]


def on_tensors(plan: Plan, bicubic: bool) -> Array:
    pixels = decode_jpeg(read_file(plan.photo.file), ImageReadMode.RGB)[:, plan.window.rows, plan.window.columns]
    interpolation = InterpolationMode.BICUBIC if bicubic else InterpolationMode.BILINEAR
    pixels = v2.functional.resize_image(pixels, [plan.place.height, plan.place.width], interpolation, antialias=True)
    return v2.functional.horizontal_flip_image(pixels) if plan.mirrored else pixels


def on_pillow(plan: Plan, bicubic: bool) -> Image.Image:
    return cropped(plan, Image.Resampling.BICUBIC if bicubic else Image.Resampling.BILINEAR)


def on_both(plan: Plan, bicubic: bool) -> Image.Image:
    """The resize of bytes is vectorised for tensors, and warps need no floats in Pillow."""
    return Image.merge("RGB", [Image.fromarray(plane) for plane in on_tensors(plan, bicubic).numpy()])


def put(image: Any, slot: Array) -> None:
    if isinstance(image, Image.Image):
        store(image, slot)
    else:
        torch.from_numpy(slot).copy_(image)


def start_rand_augment(job: Job, crop: Crop, random: Random) -> Fill:
    # Tensors cannot be warped with the bicubic filter.
    interpolation = InterpolationMode.BILINEAR if crop is on_tensors else InterpolationMode.BICUBIC
    operation = v2.RandAugment(num_ops=1, magnitude=21, interpolation=interpolation, fill=RAND_FILL)

    def render(plan: Plan, slot: Array) -> None:
        image = crop(plan, True)
        for _ in range(2):
            if random.random() < 0.5:
                image = operation(image)
        put(image, slot)

    return following_plans(job, render, random)


def start_trivial_augment(job: Job, crop: Crop, random: Random) -> Fill:
    policy = v2.TrivialAugmentWide(interpolation=InterpolationMode.BILINEAR)
    erase = v2.RandomErasing(1, inplace=True)

    def render(plan: Plan, slot: Array) -> None:
        put(policy(crop(plan, False)), slot)
        levels = torch.from_numpy(slot).sub_(MEANS).mul_(GAINS)
        if random.random() < ERASE_PROBABILITY:
            erase(levels)

    return following_plans(job, render, random)


def start_segmenting(job: Job, crop: Crop, random: Random) -> Fill:
    """Resizes, colours and normalises only what stays visible."""
    jitter = v2.ColorJitter(*JITTER)

    def render(plan: Plan, slot: Array) -> None:
        window, place = plan.window, plan.place
        mask = decode_png(read_file(mask_file(plan.photo)))[:, window.rows, window.columns]
        mask = v2.functional.resize_image(mask, [place.height, place.width], InterpolationMode.NEAREST)
        slot[1].fill(IGNORED)
        put((mask.flip(-1) if plan.mirrored else mask)[0], slot[1][place.rows, place.columns])
        if (place.height, place.width) != slot[1].shape:
            slot[0].fill(0)
        levels = slot[0][:, place.rows, place.columns]
        put(jitter(crop(plan, False)), levels)
        torch.from_numpy(levels).sub_(MEANS).mul_(GAINS)

    return following_plans(job, render, random)


def batches(start_policy: Callable[[Job, Crop, Random], Fill], crop: Crop, job: Job) -> Batches:
    def start(random: Random) -> Fill:
        torch.manual_seed(random.getrandbits(32))
        return start_policy(job, crop, random)

    return filled_by_workers(job, start)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    crops: dict[str, Crop] = {"tensors": on_tensors, "Pillow": on_pillow, "tensors, then Pillow": on_both}
    starts = {
        resident.RAND_AUGMENT: start_rand_augment,
        resident.TRIVIAL_AUGMENT: start_trivial_augment,
        resident.SEGMENT: start_segmenting,
    }
    resident.serve(
        {
            recipe: {name: partial(batches, start, crop) for name, crop in crops.items()}
            for recipe, start in starts.items()
        }
    )
