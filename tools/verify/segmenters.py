"""That the graph which `init` writes for a set of masks learns, and that its mIoU is right."""

import json
import time

import numpy as np
from PIL import Image
from safetensors import safe_open
from workshop import Workshop


def cells(shop: Workshop) -> None:
    """Keep the machine idle."""
    data, graph, run = shop.data / "wbc" / "cells", shop.new_folder() / "cells.toml", shop.new_folder()
    began = time.monotonic()
    shop.lines("init", data, "--out", graph)
    summary = json.loads(shop.lines(graph, "--json", "--out", run, "--threads", "2"))
    ours = summary["metrics"]["val"]
    shop.at_most("init and its graph on wbc, seconds", time.monotonic() - began, 300)
    shop.at_least("the mIoU at the end", ours["miou"], 0.88)

    dumped = shop.new_folder()
    shop.lines("dump", graph, "--chain", "val", "--batches", "100", "--out", dumped)
    keys: dict[str, None] = {}  # in their order, and each once
    for file in sorted(dumped.iterdir()):
        with safe_open(file, "np") as batch:
            keys |= dict.fromkeys(json.loads(batch.metadata()["keys"]))
    images = [(data / key).with_suffix(".bmp") for key in keys]
    lines = shop.predict(run, *images, "--checkpoint", "last", "--out", shop.new_folder())
    truth = np.concatenate([np.asarray(Image.open(it.with_suffix(".png")).convert("L")).ravel() for it in images])
    guess = np.concatenate([np.asarray(Image.open(line["mask"])).ravel() for line in lines])
    pairs = [(truth == level, guess == level) for level in np.union1d(truth, guess)]
    theirs = {
        "miou": np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs]),
        "dice": np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs]),
        "pixel_accuracy": np.mean(truth == guess),
    }
    for name, value in theirs.items():
        shop.at_most(f"{name} on {len(images)} masks, from NumPy's {value:.6f}", abs(ours[name] - value), 1e-6)
