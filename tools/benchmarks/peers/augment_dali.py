"""DALI on the CPU: its own automatic augmentations, and a mosaic that is fused by hand around `multi_paste`."""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random

import numpy as np
import resident
from batches import Array, Batches, Job
from dali_steps import Node, inputs, new_pipeline, normalize, resize, run
from mosaics import Mosaic, Tile, plan_mosaic
from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.auto_aug import augmentations, rand_augment, trivial_augment
from policies import RAND_FILL, draw_erasure
from recipes import Photo, Rectangle

PIXEL = Rectangle(0, 0, 1, 1)


def cropped(job: Job, interpolation: object) -> Node:
    files, _ = fn.readers.file(files=[photo.file for photo in job.photos], shuffle_after_epoch=True)
    images = fn.decoders.image_random_crop(files, random_area=(0.08, 1), random_aspect_ratio=(0.75, 1.333))
    return fn.resize(images, size=job.shape[2:], interp_type=interpolation, antialias=True)


def planes(images: Node, mirror: Node = 0) -> Node:
    return fn.crop_mirror_normalize(images, dtype=types.UINT8, output_layout="CHW", mirror=mirror)


# Both policies are symmetric, so the flip can wait for the last operator, where it is free.
def rand_augmented(job: Job) -> Node:
    images = cropped(job, types.INTERP_CUBIC)
    suite = [each for each in rand_augment.get_rand_augment_suite() if each.name != "identity"]
    suite += [augmentations.invert, augmentations.solarize_add]
    for _ in range(2):
        if fn.random.coin_flip():
            images = rand_augment.apply_rand_augment(
                suite, images, n=1, m=21, fill_value=RAND_FILL[1], interp_type=types.INTERP_LINEAR
            )
    return planes(images, fn.random.coin_flip())


def erasures(job: Job) -> Iterator[list[list[Array]]]:
    random = Random(job.seed)
    while True:
        drawn = [draw_erasure(job.recipe.size, random) or (0, 0, 0, 0) for _ in range(job.recipe.batch_size)]
        yield [list(np.array(drawn, np.float32))]


def trivially_augmented(job: Job) -> Node:
    images = cropped(job, types.INTERP_LINEAR)
    images = trivial_augment.trivial_augment_wide(images, fill_value=0, interp_type=types.INTERP_LINEAR)
    (erased,) = inputs(erasures(job), 1)
    images = fn.erase(images, anchor=erased[:2], shape=erased[2:], axis_names="WH", fill_value=RAND_FILL)
    return normalize(images, mirror=fn.random.coin_flip())


def classifying(graph: Callable[[Job], Node], job: Job) -> Batches:
    define = pipeline_def(enable_conditionals=True)(graph)
    settings = {"batch_size": job.recipe.batch_size, "num_threads": job.threads, "device_id": None, "seed": job.seed}
    return run(job, define(job, **settings))


def mosaic_arguments(mosaic: Mosaic, sources: list[Array], size: int) -> list[Array]:
    """Every sample needs four tiles, so a missing one is a pixel of which nothing is pasted."""
    tiles = mosaic.tiles + [Tile(0, PIXEL, Rectangle(0, 0, 0, 0))] * (4 - len(mosaic.tiles))
    # The last operator mirrors the whole result.
    places = [
        (top, size - left - width if mosaic.mirrored else left, height, width)
        for left, top, width, height in (tile.place for tile in tiles)
    ]
    pasted = np.array([(0, 0, size, size), *places], np.int32)
    arguments = [
        np.full((size, size, 3), mosaic.fill, np.uint8),
        np.ascontiguousarray(pasted[:, :2]),
        np.ascontiguousarray(pasted[:, 2:]),
        np.array((mosaic.hue, mosaic.saturation, mosaic.value), np.float32),
        np.array(mosaic.mirrored, np.int32),
        np.array(mosaic.boxes, np.float32).reshape(-1, 4),
        np.array(mosaic.labels, np.int64),
    ]
    for number, window, place in tiles:
        extent = np.array((place.height or 1, place.width or 1), np.float32)
        arguments += [sources[number], np.array(window, np.int32), extent]
    return arguments


def planned_mosaics(job: Job, within_batch: bool) -> Iterator[list[list[Array]]]:
    """The source of a tile is its place in the batch, or else its file."""
    random = Random(job.seed)

    def read(photo: Photo) -> Array:
        return np.fromfile(photo.file, np.uint8)

    for photos in job.shuffled():
        samples = []
        for own, photo in enumerate(photos):
            if within_batch:
                numbers = [own, *random.choices(range(len(photos)), k=3)]
                four, sources = [photos[number] for number in numbers], [np.array(each, np.int32) for each in numbers]
            else:
                four = [photo, *random.choices(job.photos, k=3)]
                sources = [read(each) for each in four]
            arguments = mosaic_arguments(plan_mosaic(four, job.recipe.size, random), sources, job.recipe.size)
            samples.append([read(photo) if within_batch else sources[0], *arguments])
        yield [list(field) for field in zip(*samples, strict=True)]


def mosaics(within_batch: bool, job: Job) -> Batches:
    size = job.recipe.size
    pipeline = new_pipeline(job)
    with pipeline:
        fields = inputs(planned_mosaics(job, within_batch), 20)
        files, background, corners, extents, color, mirrored, boxes, labels, *tiles = fields
        whole = fn.decoders.image(files)
        layers = [fn.reshape(background, layout="HWC")]
        for source, window, extent in zip(tiles[::3], tiles[1::3], tiles[2::3], strict=True):
            seen = {"start": window[:2], "shape": window[2:], "axis_names": "WH"}
            if within_batch:
                pixels = fn.slice(fn.permute_batch(whole, indices=source), **seen)
            else:
                pixels = fn.decoders.image_slice(source, **seen)
            layers.append(resize(fn.hsv(pixels, hue=color[0], saturation=color[1], value=color[2]), extent))
        images = fn.multi_paste(*layers, out_anchors=corners, shapes=extents, output_size=(size, size))
        pipeline.set_outputs(planes(images, mirrored), boxes, labels)
    return run(job, pipeline)


if __name__ == "__main__":
    resident.serve(
        {
            resident.RAND_AUGMENT: {"auto_aug": partial(classifying, rand_augmented)},
            resident.TRIVIAL_AUGMENT: {"auto_aug": partial(classifying, trivially_augmented)},
            resident.MOSAIC: {
                "partners from the batch": partial(mosaics, True),
                "four windows decoded": partial(mosaics, False),
            },
        }
    )
