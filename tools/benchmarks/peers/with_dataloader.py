"""Prints the images per second of two epochs through flowrun's DataLoader or PyTorch's, for each line of its input.

Each line gets a fork of this process, so that it starts afresh without importing the libraries again.
"""

import json
import multiprocessing
import random
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flowrun
import numpy as np
import torch
from PIL import Image, ImageOps
from timm.data import create_transform
from torchvision import transforms
from torchvision.datasets import ImageFolder

BATCH, SIZE = 64, 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def preset(*on_images: Any, erasing: float = 0.0) -> Any:
    """With the steps of torchvision's reference for classification."""
    to_floats = [transforms.PILToTensor(), transforms.ConvertImageDtype(torch.float), transforms.Normalize(MEAN, STD)]
    return transforms.Compose([*on_images, *to_floats, *([transforms.RandomErasing(erasing)] if erasing else [])])


def training(*more: Any, erasing: float = 0.0) -> Any:
    return preset(transforms.RandomResizedCrop(SIZE), transforms.RandomHorizontalFlip(), *more, erasing=erasing)


def of_timm(is_training: bool) -> Any:
    return create_transform(SIZE, is_training=is_training)


class Wrapped:
    """The reference keeps its Compose in a class of its own, whose code flowrun must run."""

    def __init__(self, steps: Any) -> None:
        self.steps = steps

    def __call__(self, image: Any) -> Any:
        return self.steps(image)


class Photos:
    """A dataset of the user's."""

    def __init__(self, root: Path, opener: Callable[[Path], Any], transform: Callable[[Any], Any]) -> None:
        self.files, self.opener, self.transform = sorted(root.rglob("*.jpg")), opener, transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"image": self.transform(self.opener(self.files[index])), "index": index}


def with_pillow(file: Path) -> Any:
    return Image.open(file).convert("RGB")


def by_hand(image: Any) -> Any:
    image = ImageOps.fit(image, (SIZE, SIZE), Image.Resampling.BILINEAR, centering=(random.random(), random.random()))
    return torch.from_numpy(np.array(image)).permute(2, 0, 1).float().div_(255)


def dataset_for(case: str, root: Path, is_ours: bool) -> Any:
    if case == "open_image":
        return Photos(root, flowrun.open_image if is_ours else with_pillow, training())
    if case == "untranslated":
        return Photos(root, with_pillow, by_hand)
    bilinear = transforms.InterpolationMode.BILINEAR
    recipes: dict[str, Callable[[], Any]] = {
        "torchvision_train": training,
        "torchvision_trivial_erase": lambda: training(
            transforms.TrivialAugmentWide(interpolation=bilinear), erasing=0.1
        ),
        "torchvision_wrapped": lambda: Wrapped(training()),
        "torchvision_eval": lambda: preset(transforms.Resize(256), transforms.CenterCrop(SIZE)),
        "timm_train": lambda: of_timm(is_training=True),
        "timm_eval": lambda: of_timm(is_training=False),
    }
    return ImageFolder(root, recipes[case]())


def time_epochs(case: str, root: str, kind: str, workers: int | None) -> None:
    """Without a number of workers, flowrun's loader keeps its default."""
    is_ours = kind == "flowrun"
    dataset = dataset_for(case, Path(root), is_ours)
    loader: Any = (flowrun.DataLoader if is_ours else torch.utils.data.DataLoader)(
        dataset,
        BATCH,
        shuffle=not case.endswith("_eval"),
        num_workers=workers,
        persistent_workers=workers != 0,
    )
    rates = {}
    for epoch in ("first", "later"):
        start = time.perf_counter()
        images = sum(len(batch["image"] if isinstance(batch, dict) else batch[0]) for batch in loader)
        rates[epoch] = images / (time.perf_counter() - start)
    print(json.dumps(rates), flush=True)


def main() -> None:
    warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores can be its best
    for line in sys.stdin:
        turn = multiprocessing.get_context("fork").Process(target=time_epochs, args=json.loads(line))
        turn.start()
        turn.join()
        if turn.exitcode != 0:
            sys.exit(1)


if __name__ == "__main__":
    main()
