"""Keeps a peer waiting between its turns, so that it imports its library once.

It first gives the names of its forms for each recipe. It then answers each line of JSON on standard input with a
report. Its workers live for one turn only, so nothing of it runs during another program's.
"""

import gc
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path

import stopwatch
from batches import Job, Peer
from mosaics import plan_longer_side
from recipes import Photo, Recipe, plan_resnet
from segmenting import plan_segment

RAND_AUGMENT = Recipe("randaugment224", 224, plan_resnet, dtype="uint8")
TRIVIAL_AUGMENT = Recipe("trivialaugment224", 224, plan_resnet)
MOSAIC = Recipe("mosaic640", 640, plan_longer_side, batch_size=16, dtype="uint8")
SEGMENT = Recipe("segment512", 512, plan_segment, batch_size=16, has_masks=True)


def serve(forms: Mapping[Recipe, Mapping[str, Peer]]) -> None:
    """The program's arguments are the list of photos that photos.py writes, and a descriptor for the answers."""
    photos = [Photo(**entry) for entry in json.loads(Path(sys.argv[1]).read_text())]
    recipes = {recipe.name: recipe for recipe in forms}
    answers = os.fdopen(int(sys.argv[2]), "w")
    print(json.dumps({recipe.name: list(peers) for recipe, peers in forms.items()}), file=answers, flush=True)
    for seed, line in enumerate(sys.stdin):
        turn = json.loads(line)
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), turn["cores"])
        gc.freeze()  # Otherwise a collection walks everything imported, and copies it into each worker.
        recipe = recipes[turn["recipe"]]
        job = Job(recipe, photos, len(turn["cores"]), seed=seed)
        report = stopwatch.measure(forms[recipe][turn["form"]], job, turn["seconds"])
        gc.collect()  # A pipeline's threads end with it.
        print(json.dumps(report), file=answers, flush=True)
