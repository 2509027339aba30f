"""The data set that Ultralytics trains detectors from, with its default hyperparameters and no RAM cache.

It keeps the last 128 photos decoded, and takes a mosaic's partners from those. A folder that fits in that buffer is
hardly ever decoded again, so a second form lists the photos several times over, as a stand-in for a real data set.
"""

import math
import os
import random as global_random
import shutil
import sys
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import resident
import torch
from batches import Array, Batches, Job
from recipes import Photo
from ultralytics.cfg import get_cfg
from ultralytics.data import YOLODataset
from workers import Fill, Objects, filled_by_workers

LONG_LIST = 1024  # photos

data_sets: dict[int, Any] = {}  # by their length


def write_as_yolo(photos: list[Photo], count: int, root: Path) -> None:
    """With copies, since Ultralytics rewrites a JPEG that it finds damaged."""
    (root / "images").mkdir(parents=True)
    (root / "labels").mkdir()
    for number, photo in enumerate(islice(cycle(photos), count)):
        image = root / "images" / f"{number}.jpg"
        if number < len(photos):
            shutil.copyfile(photo.file, image)
        else:
            os.link(root / "images" / f"{number % len(photos)}.jpg", image)
        lines = []
        for (x0, y0, x1, y1), label in zip(photo.boxes, photo.labels, strict=True):
            x, width = (x0 + x1) / 2 / photo.width, (x1 - x0) / photo.width
            y, height = (y0 + y1) / 2 / photo.height, (y1 - y0) / photo.height
            lines.append(f"{label} {x} {y} {width} {height}\n")
        (root / "labels" / f"{number}.txt").write_text("".join(lines))


def data_set(job: Job, count: int) -> Any:
    if count not in data_sets:
        root = Path(sys.argv[1]).parent / "yolo" / str(count)
        write_as_yolo(job.photos, count, root)
        classes = 1 + max(max(photo.labels, default=0) for photo in job.photos)
        data_sets[count] = YOLODataset(
            img_path=str(root / "images"),
            data={"names": {label: str(label) for label in range(classes)}, "channels": 3},
            imgsz=job.recipe.size,
            batch_size=job.recipe.batch_size,
            # Wherever Albumentations is installed it would add blurs, which the recipe does not have.
            hyp=get_cfg(overrides={"augmentations": []}),
        )
    return data_sets[count]


def start(samples: Any, random: Random) -> Fill:
    global_random.seed(random.getrandbits(32))
    np.random.seed(random.getrandbits(32))
    order = cycle(random.sample(range(len(samples)), len(samples)))
    # A worker of a real run has a full buffer for all but its first moments.
    for number in islice(order, samples.max_buffer_length):
        samples.load_image(number)

    def fill(_: Photo, slot: Array) -> Objects:
        sample = samples[next(order)]
        slot[...] = sample["img"].numpy()
        return sample["bboxes"].numpy(), sample["cls"].numpy().ravel()

    return fill


def batches(least: int, job: Job) -> Batches:
    count = len(job.photos) * math.ceil(least / len(job.photos))
    return filled_by_workers(job, partial(start, data_set(job, count)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    forms = {"the folder as it is": partial(batches, 1), "a long list": partial(batches, LONG_LIST)}
    resident.serve({resident.MOSAIC: forms})
