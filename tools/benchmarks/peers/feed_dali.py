"""Feeds a training peer from DALI, which decodes, augments and normalises on the GPU if there is one."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from random import Random

from batches import Job
from dali_steps import Node, decoding_device, normalize, resize
from nvidia.dali import Pipeline, fn
from nvidia.dali.plugin.pytorch import DALIGenericIterator
from recipes import Photo, Recipe
from small_ssd import Tensor
from with_dali import ssd


@dataclass(frozen=True)
class SizedJob(Job):
    batch: int = 1

    def shuffled(self) -> Iterator[list[Photo]]:
        return (Random(number).sample(self.photos, self.batch) for number in count())


def for_classifier(job: Job) -> dict[str, Node]:
    names, classes = [photo.file for photo in job.photos], [photo.labels[0] for photo in job.photos]
    files, labels = fn.readers.file(files=names, labels=classes, shuffle_after_epoch=True)
    images = fn.decoders.image_random_crop(
        files, device=decoding_device(job), random_area=(0.08, 1), random_aspect_ratio=(0.75, 1.333)
    )
    return {"images": normalize(resize(images, job.shape[2:]), mirror=fn.random.coin_flip()), "labels": labels}


def for_detector(job: Job) -> dict[str, Node]:
    images, boxes, labels = ssd(job)
    most = [max(len(photo.boxes) for photo in job.photos)]
    return {
        "images": images,
        "boxes": fn.pad(boxes, axes=[0], shape=most),
        "labels": fn.pad(labels, axes=[0], shape=most, fill_value=-1),
    }


def batches(photos: list[Photo], recipe: Recipe, batch: int, workers: int, device: str) -> Iterator[dict[str, Tensor]]:
    job = SizedJob(recipe, photos, workers, device, batch)
    pipeline = Pipeline(batch, workers, device_id=None if device == "cpu" else int(device.split(":")[1]), seed=0)
    with pipeline:
        outputs = for_detector(job) if recipe.name == "ssd300" else for_classifier(job)
        pipeline.set_outputs(*outputs.values())
    for (fields,) in DALIGenericIterator([pipeline], list(outputs)):
        labels = fields["labels"].long()
        yield {**fields, "labels": labels.view(batch, -1) if recipe.name == "ssd300" else labels.view(batch)}
