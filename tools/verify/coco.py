"""COCO's twelve figures against pycocotools, for seeded detections on real photos."""

import contextlib
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from workshop import PROGRAM, Workshop

PRECISIONS = ["ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"]
NAMES = [*PRECISIONS, "ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"]
GRAPH = """
run = { steps = 1, plugin_path = "${plugins}" }
vars = { data = "", detections = "", plugins = "" }
train = [
  { stage = "coco_reader", root = "${data}", split = "val" },
  { stage = "decoder" },
  { stage = "resize", size = 16 },
  { stage = "batcher", size = 4 },
  { stage = "replay", file = "${detections}" },
  { stage = "all_reduce" },
]
val = [
  { stage = "coco_reader", root = "${data}", split = "val" },
  { stage = "decoder" },
  { stage = "resize", size = 300 },
  { stage = "batcher", size = 8 },
  { stage = "evaluator" },
]
"""
SET_UPS: tuple[list[str], ...] = (
    [],
    ["val.resize={stage='resize', width=96, height=40}", "run.replicas=3"],
    ["val.first={stage='resize', name='first', shorter_side=200, after='decoder'}", "run.fuse=false"],
    ["val.cache={stage='cache', after='decoder'}", "val.resize.size=512"],
)


def seeded_detections(truths: Any, seed: int) -> Iterator[dict[str, Any]]:
    """As tests/cli/scores_test.cpp draws them, which holds the figures of seed 1."""
    state = seed

    def draw() -> float:  # std::minstd_rand
        nonlocal state
        state = state * 48271 % 2147483647
        return state / 2147483647

    categories = [category["id"] for category in truths["categories"]]
    for truth in truths["annotations"]:
        x, y, width, height = truth["bbox"]
        for _ in range(110 if truth["iscrowd"] else int(4 * draw())):
            a, b, c, d, score, stray = (draw() for _ in range(6))
            if truth["iscrowd"]:
                box = [x + a * width, y + b * height, (0.05 + 0.3 * c) * width, (0.05 + 0.3 * d) * height]
            else:
                box = [x + (a - 0.5) * 0.3 * width, y + (b - 0.5) * 0.3 * height]
                box += [(0.8 + 0.4 * c) * width, (0.8 + 0.4 * d) * height]
            category = categories[int(stray * 10 * len(categories))] if stray < 0.1 else truth["category_id"]
            found = {"image_id": truth["image_id"], "category_id": category, "bbox": box, "score": int(20 * score) / 20}
            yield found | {"drawn_from": truth["id"]}


def write_for_replay(file: Path, truths: Any, detections: list[dict[str, Any]]) -> None:
    images = {image["id"]: image for image in truths["images"]}
    names = {category["id"]: category["name"] for category in truths["categories"]}
    with file.open("w") as lines:
        for found in detections:
            image, (x, y, width, height) = images[found["image_id"]], found["bbox"]
            corners = (
                x / image["width"],
                y / image["height"],
                (x + width) / image["width"],
                (y + height) / image["height"],
            )
            print(Path(image["file_name"]).stem, *corners, found["score"], names[found["category_id"]], file=lines)


def figures_of_pycocotools(annotations: Path, results: list[dict[str, Any]], kind: str) -> list[float]:
    with contextlib.redirect_stdout(io.StringIO()):
        whole = COCO(annotations)
        theirs = COCOeval(whole, whole.loadRes(results), kind)
        theirs.evaluate()
        theirs.accumulate()
        theirs.summarize()
    return list(theirs.stats)


def twelve_figures(shop: Workshop) -> None:
    data, folder = shop.data / "coco50", shop.new_folder()
    truths = json.loads((data / "annotations" / "instances_val2017.json").read_text())
    annotations = folder / "truths.json"
    (folder / "graph.toml").write_text(GRAPH)
    common = [
        f"data={data}",
        f"detections={folder / 'found.txt'}",
        f"plugins={PROGRAM.parents[1] / 'tests' / 'plugins'}",
    ]
    common += [f"val.coco_reader.annotations={annotations}", f"val.coco_reader.images={data / 'val2017'}"]
    for seed, sets in enumerate(2 * SET_UPS, 1):
        if seed == len(SET_UPS) + 1:  # from here on, ids and names sort in opposite orders
            for entries, key in ((truths["images"], "id"), (truths["annotations"], "image_id")):
                for entry in entries:
                    entry[key] = 10**6 - entry[key]
        annotations.write_text(json.dumps(truths))
        detections = list(seeded_detections(truths, seed))
        write_for_replay(folder / "found.txt", truths, detections)
        summary = shop.lines(folder / "graph.toml", "--json", "--out", shop.new_folder(), sets=common + sets)
        ours = json.loads(summary)["metrics"]["val"]
        theirs = figures_of_pycocotools(annotations, detections, "bbox")
        if seed == 1:
            print("pycocotools, seed 1:", ", ".join(f"{figure:.9f}" for figure in theirs))
        gap = max(abs(ours[f"coco_{name}"] - figure) for name, figure in zip(NAMES, theirs, strict=True))
        shop.at_most(f"seed {seed}, {len(detections):,} detections, the twelve figures' largest difference", gap, 1e-6)
