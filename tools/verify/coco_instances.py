"""Mask AP and keypoint AP against pycocotools, for seeded predictions on real photos."""

import contextlib
import io
import json
from collections.abc import Callable
from typing import Any

import numpy
import torch
from coco import GRAPH, NAMES, SET_UPS, figures_of_pycocotools, seeded_detections, write_for_replay
from pycocotools import mask as run_lengths
from pycocotools.coco import COCO
from torchvision.models.detection.roi_heads import paste_masks_in_image
from workshop import PROGRAM, Workshop

CELLS = 28
KEYPOINT_NAMES = [kind + ending for kind in ("ap", "ar") for ending in ("", "50", "75", "_medium", "_large")]

# From all annotations, a detection and a generator: the numbers for `replay`, and the keys of a COCO result.
Predict = Callable[[Any, dict[str, Any], Any], tuple[Any, dict[str, Any]]]


def seeded_mask(whole: Any, found: dict[str, Any], random: Any) -> tuple[Any, dict[str, Any]]:
    """What its box shows of the object's mask, with noise. torchvision pastes it for pycocotools."""
    x, y, width, height = found["bbox"]
    truth = torch.from_numpy(whole.annToMask(whole.anns[found["drawn_from"]])).float()
    seen = torch.nn.functional.adaptive_avg_pool2d(truth[None, y : y + height, x : x + width], CELLS)
    cells = (seen * 0.7 + torch.from_numpy(random.uniform(0, random.uniform(0.3, 0.6), seen.shape))).float()
    pasted = paste_masks_in_image(cells[None], torch.tensor([[x, y, x + width, y + height]]).float(), truth.shape)
    return cells.numpy(), {"segmentation": run_lengths.encode(numpy.asfortranarray((pasted[0, 0] > 0.5).byte()))}


def seeded_keypoints(whole: Any, found: dict[str, Any], random: Any) -> tuple[Any, dict[str, Any]]:
    """Near those of the object, and anywhere around its box where it has none."""
    truth, image, box = whole.anns[found["drawn_from"]], whole.imgs[found["image_id"]], numpy.array(found["bbox"])
    points = numpy.array(truth["keypoints"], float).reshape(-1, 3)
    near = points[:, :2] + random.normal(0, random.uniform(0, 0.12) * truth["area"] ** 0.5, (len(points), 2))
    reach = random.uniform(0, 4)
    around = box[:2] + box[2:] * random.uniform(-reach, 1 + reach, near.shape)
    points[:, :2] = numpy.where(points[:, 2:] > 0, near, around)
    return points / [image["width"], image["height"], 1], {"keypoints": points.flatten().tolist()}


def in_whole_pixels(box: list[float], image: dict[str, Any]) -> list[int]:
    """Pasting cuts a corner's fraction off, so float32 could otherwise move a mask by a pixel."""
    size = numpy.array([image["width"], image["height"]])
    corner = numpy.clip(numpy.round(box[:2]), 0, size - 1).astype(int)
    return [*corner.tolist(), *numpy.clip(numpy.round(box[2:]), 1, size - corner).astype(int).tolist()]


def compare(shop: Workshop, file: str, key: str, size: int, predict: Predict, kind: str, names: list[str]) -> None:
    data, folder = shop.data / "coco50", shop.new_folder()
    annotations = data / "annotations" / file
    with contextlib.redirect_stdout(io.StringIO()):
        whole = COCO(annotations)
    (folder / "graph.toml").write_text(GRAPH)
    common = [f"data={data}", f"detections={folder / 'found.txt'}", f"plugins={PROGRAM.parents[1] / 'tests/plugins'}"]
    common += [
        "train.replay.task=instances",
        f"train.replay.parts={folder / 'parts.txt'}",
        f"train.replay.{key}={size}",
    ]
    for reader in "train.coco_reader", "val.coco_reader":
        common += [f"{reader}.annotations={annotations}", f"{reader}.images={data / 'val2017'}", f"{reader}.{key}=true"]
    for seed, sets in enumerate(SET_UPS, 1):
        random = numpy.random.default_rng(seed)
        detections = list(seeded_detections(whole.dataset, seed))
        for found in detections:
            found["bbox"] = in_whole_pixels(found["bbox"], whole.imgs[found["image_id"]])
        parts, forms = zip(*(predict(whole, found, random) for found in detections), strict=True)
        write_for_replay(folder / "found.txt", whole.dataset, detections)
        numpy.savetxt(folder / "parts.txt", numpy.reshape(parts, (len(parts), -1)), "%.9g")
        summary = shop.lines(folder / "graph.toml", "--json", "--out", shop.new_folder(), sets=common + sets)
        ours = json.loads(summary)["metrics"]["val"]
        results = [
            {name: found[name] for name in ("image_id", "category_id", "score")} | form
            for found, form in zip(detections, forms, strict=True)
        ]
        theirs = figures_of_pycocotools(annotations, results, kind)
        gap = max(abs(ours[name] - figure) for name, figure in zip(names, theirs, strict=True))
        what = f"seed {seed}, {len(results):,} {key} with an AP of {theirs[0]:.6f}"
        shop.at_most(f"{what}, the {len(names)} figures' largest difference", gap, 1e-6)


def masks(shop: Workshop) -> None:
    compare(shop, "instances_val2017.json", "masks", CELLS, seeded_mask, "segm", [f"mask_{name}" for name in NAMES])


def keypoints(shop: Workshop) -> None:
    names = [f"keypoint_{name}" for name in KEYPOINT_NAMES]
    compare(shop, "person_keypoints_val2017.json", "keypoints", 17, seeded_keypoints, "keypoints", names)
