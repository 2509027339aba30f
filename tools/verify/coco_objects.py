"""coco_reader's masks and keypoints against pycocotools: on real photos, and on seeded polygons and RLE."""

import contextlib
import io
import json
import random
from pathlib import Path
from typing import Any

import numpy
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from workshop import Tensors, Workshop

# Only the second chain gets crowds.
GRAPH = """
train = [{{ stage = "coco_reader", root = "{root}", {key} = true }}, {{ stage = "batcher", size = 1 }}]
val = [
  {{ stage = "coco_reader", root = "{root}", {key} = true }},
  {{ stage = "decoder" }},
  {{ stage = "batcher", size = 1, dtype = "uint8" }},
]
"""


def paired_rows(shop: Workshop, root: Path, file: Path, key: str) -> tuple[Any, list[tuple[Any, Tensors]]]:
    """pycocotools' reading of the file, and each of its annotations with our row."""
    with contextlib.redirect_stdout(io.StringIO()):
        theirs = COCO(file)
    graph = shop.new_folder() / "graph.toml"
    graph.write_text(GRAPH.format(root=root, key=key))
    pairs = []
    for batch in shop.batches(graph, [], len(theirs.imgs), "val"):
        annotations = theirs.imgToAnns[int(batch["image_id"][0])]
        rows = zip(batch[key][0], batch["area"][0], batch["crowd"][0], strict=True)
        for annotation, (ours, area, crowd) in zip(annotations, rows, strict=True):
            pairs.append((annotation, {key: ours.numpy(), "area": float(area), "crowd": int(crowd)}))
    return theirs, pairs


def compare_masks(shop: Workshop, what: str, root: Path, file: Path) -> None:
    theirs, pairs = paired_rows(shop, root, file, "masks")
    shop.at_least(f"{what}, masks read", len(pairs), len(theirs.anns))
    wrong = sum(int((theirs.annToMask(annotation) != row["masks"]).sum()) for annotation, row in pairs)
    shop.at_most(f"{what}, pixels that differ from pycocotools'", wrong, 0)


def seeded_segmentation(draw: random.Random, width: int, height: int) -> Any:
    kind = draw.choice(["polygons"] * 6 + ["counts", "text"])
    if kind == "polygons":
        # Tenths lie just where the method rounds. Corners repeat, edges cross, and some lie far outside.
        digits, margin = draw.choice([0, 1, 1, 2, 9]), draw.choice([0, 0, 3, 200])

        def corner() -> list[float]:
            return [round(draw.uniform(-margin, side + margin), digits) for side in (width, height)]

        def polygon() -> list[float]:
            corners = [corner() for _ in range(draw.randint(3, 12))]
            return [number for each in corners for number in each * draw.choice([1, 1, 1, 2])]

        return [polygon() for _ in range(draw.choice([1, 1, 3]))]
    cuts = sorted(draw.sample(range(width * height), min(width * height, draw.choice([1, 5, 300]))))
    plain = {"size": [height, width], "counts": numpy.diff([0, *cuts, width * height]).tolist()}
    if kind == "counts":
        return plain
    return {"size": [height, width], "counts": rle.frPyObjects(plain, height, width)["counts"].decode()}


def write_seeded(folder: Path) -> Path:
    draw = random.Random(1)
    images: list[Any] = []
    annotations: list[Any] = []
    for number, (width, height) in enumerate([(3, 3), (4, 90), (97, 5), (64, 48), (131, 177)] * 2, 1):
        Image.new("RGB", (width, height)).save(folder / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "width": width, "height": height})
        for _ in range(300):
            common = {"id": len(annotations) + 1, "image_id": number, "category_id": 1, "bbox": [0, 0, width, height]}
            annotations.append(common | {"segmentation": seeded_segmentation(draw, width, height)})
    whole = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "shape"}]}
    (folder / "seeded.json").write_text(json.dumps(whole))
    return folder / "seeded.json"


def masks_and_keypoints(shop: Workshop) -> None:
    data, folder = shop.data / "coco50", shop.new_folder()
    compare_masks(shop, "coco50", data, data / "annotations" / "instances_val2017.json")
    compare_masks(shop, "seeded", folder, write_seeded(folder))
    _, pairs = paired_rows(shop, data, data / "annotations" / "person_keypoints_val2017.json", "keypoints")
    shop.at_least("coco50, keypoints read", sum(int((row["keypoints"][:, 2] > 0).sum()) for _, row in pairs), 468)
    wrong = sum(
        row["keypoints"].ravel().tolist() != annotation["keypoints"]
        or (row["area"], row["crowd"]) != (float(numpy.float32(annotation["area"])), annotation["iscrowd"])
        for annotation, row in pairs
    )
    shop.at_most("coco50, people whose keypoints, area or crowd differ from the file's", wrong, 0)
