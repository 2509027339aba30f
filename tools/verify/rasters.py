"""Rasters of 16 bits and of floats through the augmenters, against torchvision and SciPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from scipy.io import savemat
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional
from workshop import Workshop

WIDTH, HEIGHT = 120, 90


def resized(height: int, width: int, mode: InterpolationMode) -> Callable[[Any], Any]:
    return lambda planes: functional.resize(torch.from_numpy(planes), [height, width], mode, antialias=True).numpy()


# Each stage's keys, its reference on float64, and the margin in which the two treat the edge differently.
CASES: dict[str, tuple[Callable[[Any], Any], int]] = {
    "stage='resize', width=47, height=41": (resized(41, 47, InterpolationMode.BILINEAR), 0),
    "stage='resize', width=190, height=131": (resized(131, 190, InterpolationMode.BILINEAR), 0),
    "stage='resize', width=47, height=41, filter='bicubic'": (resized(41, 47, InterpolationMode.BICUBIC), 0),
    "stage='flip', probability=1": (lambda planes: planes[:, :, ::-1], 0),
    "stage='rotate', probability=1, degrees=[17, 17]": (
        lambda planes: ndimage.rotate(planes, 17, axes=(1, 2), reshape=False, order=1),
        20,
    ),
}


def against_torchvision_and_scipy(shop: Workshop) -> None:
    random = np.random.default_rng(1)
    words = random.integers(16000, 48000, (1, HEIGHT, WIDTH)).astype(np.uint16)
    floats = random.normal(0, 1e-3, (6, HEIGHT, WIDTH)).astype(np.float32)
    pages = [Image.fromarray(plane) for plane in floats]
    files: dict[str, tuple[Any, str, Callable[[Any], object]]] = {
        "Pillow's 16-bit PNG": (words, "dtype='uint16'", lambda path: Image.fromarray(words[0]).save(path, "PNG")),
        "Pillow's TIFF of 6 float pages": (
            floats,
            "pages='channels'",
            lambda path: pages[0].save(path, "TIFF", save_all=True, append_images=pages[1:]),
        ),
        "SciPy's MAT-file of 6 channels": (
            floats,
            "variable='x'",
            lambda path: savemat(path, {"x": np.moveaxis(floats, 0, -1), "y": words}, appendmat=False),
        ),
    }
    for title, (planes, keys, write) in files.items():
        folder = shop.new_folder()
        write(str(folder / "file"))
        for stage, (reference, margin) in CASES.items():
            (folder / "graph.toml").write_text(
                f"train = [{{stage='image_files', files='file'}}, "
                f"{{stage='raster_decoder', channels={len(planes)}, {keys}}}, {{{stage}}}, {{stage='batcher', size=1}}]"
            )
            ours = shop.batches(folder / "graph.toml", [], 1)[0]["input"][0].numpy()
            gaps = np.abs(ours - reference(planes.astype(np.float64)))
            gap = gaps[:, margin : gaps.shape[1] - margin, margin : gaps.shape[2] - margin].max()
            if planes is words:
                shop.at_most(f"{title}, {stage}: the largest gap, in levels of 65,535", gap, 1)
            else:
                shop.at_most(f"{title}, {stage}: the largest gap, in deviations", gap / planes.std(), 1e-4)
