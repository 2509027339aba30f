"""timm's RandAugment, which works on Pillow's images."""

import random as global_random
from functools import partial
from random import Random

import numpy as np
import resident
import torch
from batches import Array, Batches, Job
from PIL import Image
from pillow_steps import cropped, store
from policies import RAND_FILL
from recipes import Photo, Plan
from timm.data import create_transform, rand_augment_transform
from workers import Fill, Objects, filled_by_workers, following_plans

POLICY = "rand-m7-n2-mstd0.5-inc1"


def seed(random: Random) -> None:
    global_random.seed(random.getrandbits(32))
    np.random.seed(random.getrandbits(32))
    torch.manual_seed(random.getrandbits(32))


def as_shipped(job: Job) -> Batches:
    # For its prefetcher, timm leaves the levels as bytes.
    transform = create_transform(
        job.recipe.size, is_training=True, auto_augment=POLICY, interpolation="bicubic", use_prefetcher=True
    )

    def fill(photo: Photo, slot: Array) -> Objects:
        with Image.open(photo.file) as file:
            slot[...] = transform(file if file.mode == "RGB" else file.convert("RGB")).numpy()
        return [], []

    def start(random: Random) -> Fill:
        seed(random)
        return fill

    return filled_by_workers(job, start)


def start_fused(job: Job, random: Random) -> Fill:
    seed(random)
    policy = rand_augment_transform(POLICY, {"img_mean": RAND_FILL, "interpolation": Image.Resampling.BICUBIC})

    def render(plan: Plan, slot: Array) -> None:
        store(policy(cropped(plan, Image.Resampling.BICUBIC)), slot)

    return following_plans(job, render, random)


def fused(job: Job) -> Batches:
    return filled_by_workers(job, partial(start_fused, job))


if __name__ == "__main__":
    torch.set_num_threads(1)
    resident.serve({resident.RAND_AUGMENT: {"create_transform": as_shipped, "fused crop": fused}})
