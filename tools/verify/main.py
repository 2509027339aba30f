"""Checks results against PyTorch, torchvision, timm, Pillow and other libraries, and that the models learn."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "benchmarks" / "peers"))
sys.path.append(str(Path(__file__).resolve().parents[2] / os.environ.get("FLOWRUN_BUILD", "build") / "python"))

import arrays
import augmenter_draws
import augmenter_pixels
import classifiers
import coco
import coco_objects
import detectors
import drop_in
import languages
import learning
import pytorch_models
import rasters
import segmenters
import tables
import translated_transforms
from workshop import ROOT, Workshop


def augmenters(shop: Workshop) -> None:
    augmenter_pixels.each_operation(shop)
    augmenter_draws.each_policy(shop)


QUICK = {
    "logits": classifiers.logits,
    "optimizers": classifiers.optimizers,
    "ssd": detectors.losses_and_priors,
    "imports": detectors.imports,
    "augmenters": augmenters,
    "transforms": translated_transforms.against_their_libraries,
    "coco": coco.twelve_figures,
    "multilabel": tables.average_precision,
    "coco_objects": coco_objects.masks_and_keypoints,
    "mat": arrays.matlab_files,
    "rasters": rasters.against_torchvision_and_scipy,
    "translators": languages.translators,
    "bleu": languages.bleu,
}
SLOW: dict[str, Callable[[Workshop], None]] = {
    "regression": learning.regression,
    "wbc_table": tables.wbc,
    "flowers": learning.flowers,
    "dataloader": drop_in.fine_tune,
    "both_trainers": pytorch_models.both_trainers,
    **{f"overfit_{name}": partial(pytorch_models.overfit, name=name) for name in pytorch_models.MODELS},
    "bccd": learning.bccd,
    "raccoon": learning.raccoon,
    "cells": segmenters.cells,
    "overfit": learning.overfit,
    "overfit_vgg": learning.overfit_vgg,
    "overfit_512": learning.overfit_512,
    "multi30k_transformer": partial(languages.multi30k, model="transformer", least=34),
    "multi30k_lstm": partial(languages.multi30k, model="lstm", least=27),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/verify/run", description=__doc__)
    parser.add_argument(
        "checks", nargs="*", metavar="NAME", help=f"by default {', '.join(QUICK)}; or {', '.join(SLOW)}"
    )
    checks = parser.parse_args().checks or list(QUICK)
    data = Path(os.environ.get("FLOWRUN_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()
    if unknown := set(checks) - {*QUICK, *SLOW}:
        parser.error(f"there is no check {unknown.pop()}")
    if not data.is_dir():
        parser.error(f"there is no folder {data}; set FLOWRUN_TEST_DATA")
    with tempfile.TemporaryDirectory(prefix="flowrun-verify-") as scratch:
        shop = Workshop(Path(scratch), data)
        for name in checks:
            (QUICK | SLOW)[name](shop)
    return 1 if shop.failures else 0


if __name__ == "__main__":
    sys.exit(main())
