"""Feeds a training peer from a DataLoader. Its workers only decode, crop and resize, and hand over bytes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from random import Random

import torch
from recipes import Photo, Plan, Recipe
from small_ssd import Tensor
from torch.utils.data import DataLoader
from torchvision.io import ImageReadMode, decode_jpeg, read_file
from torchvision.transforms.v2 import functional


def render(plan: Plan, slot: Tensor) -> None:
    """What lies outside the plan's place is left as it is, for the device to mask."""
    window, place = plan.window, plan.place
    pixels = decode_jpeg(read_file(plan.photo.file), ImageReadMode.RGB)[:, window.rows, window.columns]
    pixels = functional.resize_image(pixels, [place.height, place.width], antialias=True).permute(1, 2, 0)
    slot[place.rows, place.columns] = pixels.flip(1) if plan.mirrored else pixels


@dataclass(frozen=True)
class WholeBatches:
    """Each item is a batch, which leaves nothing to collate."""

    photos: list[Photo]
    recipe: Recipe
    batch: int
    most_boxes: int

    def __getitem__(self, number: int) -> dict[str, Tensor]:
        random = Random(number)
        plans = [self.recipe.plan(photo, random) for photo in random.sample(self.photos, self.batch)]
        pixels = torch.empty(self.batch, self.recipe.size, self.recipe.size, 3, dtype=torch.uint8)
        for plan, slot in zip(plans, pixels, strict=True):
            render(plan, slot)
        if self.recipe.name != "ssd300":
            return {"pixels": pixels, "labels": torch.tensor([plan.photo.labels[0] for plan in plans])}
        places = [(x, y, x + width, y + height) for x, y, width, height in (plan.place for plan in plans)]
        boxes = [[*plan.boxes, *[(0, 0, 0, 0)] * (self.most_boxes - len(plan.boxes))] for plan in plans]
        labels = [[*plan.labels, *[-1] * (self.most_boxes - len(plan.labels))] for plan in plans]
        return {
            "pixels": pixels,
            "places": torch.tensor(places),
            "colors": torch.tensor([plan.color for plan in plans], dtype=torch.float32),
            "boxes": torch.tensor(boxes, dtype=torch.float32),
            "labels": torch.tensor(labels),
        }


def batches(photos: list[Photo], recipe: Recipe, batch: int, workers: int, device: str) -> Iterator[dict[str, Tensor]]:
    data = WholeBatches(photos, recipe, batch, max(len(photo.boxes) for photo in photos))
    # One epoch without end, so that the workers persist and their queue never runs dry between epochs.
    yield from DataLoader(data, batch_size=None, sampler=count(), num_workers=workers, pin_memory=device != "cpu")
