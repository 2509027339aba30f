"""Prints the images per second of two epochs through flowrun's DataLoader or PyTorch's."""

import argparse
import json
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flowrun
import numpy as np
import torch
from PIL import Image, ImageOps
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
    from timm.data import create_transform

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case")
    parser.add_argument("root", type=Path)
    parser.add_argument("loader", choices=["flowrun", "pytorch"])
    parser.add_argument("--workers", type=int, help="for PyTorch's; flowrun's keeps its default")
    options = parser.parse_args()
    is_ours = options.loader == "flowrun"
    dataset = dataset_for(options.case, options.root, is_ours)
    loader: Any = (flowrun.DataLoader if is_ours else torch.utils.data.DataLoader)(
        dataset,
        BATCH,
        shuffle=not options.case.endswith("_eval"),
        num_workers=options.workers,
        persistent_workers=options.workers != 0,
    )
    rates = {}
    for epoch in ("first", "later"):
        start = time.perf_counter()
        images = sum(len(batch["image"] if isinstance(batch, dict) else batch[0]) for batch in loader)
        rates[epoch] = images / (time.perf_counter() - start)
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
