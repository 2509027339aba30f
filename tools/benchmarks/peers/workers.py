"""Makes batches in worker processes, which no interpreter lock holds up, straight into shared and reused buffers."""

import math
import mmap
import multiprocessing
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count, cycle, islice
from multiprocessing.connection import Connection
from random import Random

import numpy as np
from batches import Array, Batch, Batches, Job, Peer, padded
from recipes import Box, Photo, Plan

Objects = tuple[Sequence[Box], Sequence[int]]  # with their labels

# These write one sample into its [3, H, W] slot of a batch. With masks, the slot is a pair of that and an [H, W].
Render = Callable[[Plan, Array], None]
Fill = Callable[[Photo, Array], Objects]

# Called once in each worker, with that worker's random numbers.
Start = Callable[[Random], Fill]

# One that the consumer holds, and one being filled.
BUFFERS_PER_WORKER = 2


def shared(shape: tuple[int, ...], dtype: str) -> Array:
    return np.ndarray(shape, dtype, mmap.mmap(-1, np.dtype(dtype).itemsize * math.prod(shape)))


def shared_buffers(job: Job) -> list[tuple[Array, Array]]:
    """Images and masks."""
    count, _, height, width = job.shape
    return [
        (shared(job.shape, job.recipe.dtype), shared((count, height, width), "uint8") if job.recipe.has_masks else None)
        for _ in range(BUFFERS_PER_WORKER)
    ]


def work(job: Job, start: Start, rank: int, buffers: Array, consumer: Connection) -> None:
    fill = start(Random(job.seed * job.threads + rank))
    for photos, (images, masks) in zip(islice(job.shuffled(), rank, None, job.threads), cycle(buffers)):
        consumer.recv()
        slots = images if masks is None else zip(images, masks, strict=True)
        objects = [fill(photo, slot) for photo, slot in zip(photos, slots, strict=True)]
        consumer.send(padded([boxes for boxes, _ in objects], [labels for _, labels in objects]))


def following_plans(job: Job, render: Render, random: Random) -> Fill:
    def fill(photo: Photo, slot: Array) -> Objects:
        plan = job.recipe.plan(photo, random)
        render(plan, slot)
        return plan.boxes, plan.labels

    return fill


def in_workers(job: Job, render: Render) -> Batches:
    return filled_by_workers(job, partial(following_plans, job, render))


def peer_in_workers(start: Callable[[Job, Random], Fill]) -> Peer:
    return lambda job: filled_by_workers(job, partial(start, job))


def filled_by_workers(job: Job, start: Start) -> Batches:
    context = multiprocessing.get_context("fork")
    workers = []
    for rank in range(job.threads):
        buffers = shared_buffers(job)
        ours, theirs = context.Pipe()
        process = context.Process(target=work, args=(job, start, rank, buffers, theirs), daemon=True)
        process.start()
        theirs.close()
        for _ in buffers:
            ours.send("a buffer is free")
        workers.append((process, ours, buffers))
    try:
        for number in count():
            for _, connection, buffers in workers:
                images, masks = buffers[number % BUFFERS_PER_WORKER]
                boxes, labels = connection.recv()
                yield Batch(images, boxes, labels, masks)
                connection.send("a buffer is free")
    finally:
        for process, _, _ in workers:
            process.terminate()
            process.join()
