"""Images with a CSV table: the scores of several labels against their definitions, and that real cells are learnt."""

import csv
import json
import time
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional
from workshop import Workshop


def by_thresholds(scores: Any, truth: Any) -> float:
    """The sum of (R[n] - R[n-1]) * P[n] over all thresholds, which is how scikit-learn defines average precision."""
    total, earlier = 0.0, 0.0
    for threshold in sorted(set(scores.tolist()), reverse=True):
        answered = truth[scores >= threshold]
        recall = float(answered.sum() / truth.sum())
        total += (recall - earlier) * float(answered.mean())
        earlier = recall
    return total


def train_from_init(shop: Workshop, data: Path, sets: list[str]) -> tuple[Path, Path, Any]:
    graph, run = shop.new_folder() / "graph.toml", shop.new_folder()
    shop.lines("init", data, "--out", graph, "--no-timing")
    return graph, run, json.loads(shop.lines(graph, "--json", "--out", run, sets=sets))


def average_precision(shop: Workshop) -> None:
    """On COCO's photos, labelled with their categories. Each is there twice with other labels, so that scores tie."""
    source, data = shop.data / "coco50", shop.new_folder()
    coco = json.loads((source / "annotations" / "instances_val2017.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    labels: dict[str, list[str]] = {}
    (data / "val").mkdir()
    (data / "train").mkdir()
    for image in coco["images"]:
        own = sorted({names[found["category_id"]] for found in coco["annotations"] if found["image_id"] == image["id"]})
        for prefix, kept in (("train/", own), ("val/a", own), ("val/b", own[1:])):
            labels[prefix + image["file_name"]] = kept
            (data / (prefix + image["file_name"])).symlink_to(source / "val2017" / image["file_name"])
    with (data / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "labels"), *((name, "|".join(own)) for name, own in labels.items())])

    _, run, summary = train_from_init(shop, data, ["size=64", "run.epochs=4", "val.batcher.size=100"])
    ours = summary["metrics"]["val"]
    lines = shop.predict(run, data / "val", "--raw", "--min-score", "0", "--checkpoint", "last")
    classes = [found["class"] for found in sorted(lines[0]["classes"], key=lambda found: found["label"])]
    logits = torch.tensor([line["outputs"]["logits"] for line in lines]).double()
    truth = torch.tensor([[name in labels["val/" + Path(line["file"]).name] for name in classes] for line in lines])
    truth = truth.double()

    theirs = {name: by_thresholds(logits[:, i], truth[:, i]) for i, name in enumerate(classes)}
    gap = max(abs(ours["ap_by_class"][name] - figure) for name, figure in theirs.items())
    shop.at_most(f"{len(classes)} classes, the largest difference of an AP", gap, 1e-6)
    shop.at_most(f"that of the mAP of {ours['map']:.3f}", abs(ours["map"] - sum(theirs.values()) / len(theirs)), 1e-6)
    answers = (logits >= 0).double()
    f1 = float(2 * (answers * truth).sum() / (answers.sum() + truth.sum()))
    shop.at_most(f"that of the F1 of {f1:.3f}", abs(ours["f1"] - f1), 1e-6)
    loss = float(functional.binary_cross_entropy_with_logits(logits, truth, reduction="sum")) / len(lines)
    shop.at_most("that of the loss from PyTorch's, as a share", abs(ours["loss"] / loss - 1), 1e-5)


def wbc(shop: Workshop) -> None:
    sets = ["size=96", "run.epochs=6"]
    began = time.monotonic()
    graph, _, summary = train_from_init(shop, shop.data / "wbc", sets)
    seconds = time.monotonic() - began
    labels = shop.batches(graph, [*sets, "val.batcher.size=300"], 1, "val")[0]["labels"]
    commonest = float(labels.bincount().max()) / len(labels)
    shop.at_least(
        f"wbc's CSV after {seconds:.0f} s, top-1 on {len(labels)} cells, of which the commonest class has {commonest:.2f}",
        summary["metrics"]["val"]["top1"],
        commonest + 0.15,
    )
