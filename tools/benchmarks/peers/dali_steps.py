"""The steps that both ways of using DALI share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from batches import Batch, Batches, Job, OnDevice, padded
from nvidia.dali import Pipeline, fn, types
from recipes import DEVIATION, MEAN

Node = Any


def new_pipeline(job: Job) -> Any:
    device = None if job.device == "cpu" else int(job.device.removeprefix("cuda:"))
    return Pipeline(job.recipe.batch_size, job.threads, device_id=device, seed=job.seed)


def decoding_device(job: Job) -> str:
    """All that follows a decoder runs where that leaves the pixels."""
    return "cpu" if job.device == "cpu" else "mixed"


def inputs(source: Iterator[list[list[Any]]], count: int) -> list[Node]:
    """`source` gives, for each batch, `count` lists with an array per sample."""
    return list(fn.external_source(source, num_outputs=count, batch=True))


def recolor(images: Node, brightness: Node, contrast: Node, saturation: Node, hue: Node) -> Node:
    """One matrix for all four. DALI's brightness is a factor, and its contrast turns about level 128."""
    lift = 1 + brightness / 128
    return fn.color_twist(images, brightness=contrast * lift, contrast=1 / lift, saturation=saturation, hue=hue)


def resize(images: Node, size: Node) -> Node:
    return fn.resize(images, size=size, interp_type=types.INTERP_LINEAR, antialias=True)


def normalize(images: Node, **geometry: Node) -> Node:
    return fn.crop_mirror_normalize(
        images, mean=MEAN, std=DEVIATION, dtype=types.FLOAT, output_layout="CHW", **geometry
    )


def run(job: Job, pipeline: Any) -> Batches:
    """The pipeline's outputs are images, and perhaps boxes and labels."""
    pipeline.build()
    while True:
        images, *objects = pipeline.run()
        fields: list[Any] = [[np.asarray(sample) for sample in field] for field in objects]
        boxes, labels = fields or [[[]] * len(images)] * 2
        if job.device == "cpu":
            yield Batch(np.asarray(images.as_tensor()), *padded(boxes, labels))
        else:
            kind = "float32" if images.dtype == types.FLOAT else str(images.dtype)
            yield Batch(OnDevice((len(images), *images.shape()[0]), kind), *padded(boxes, labels))
