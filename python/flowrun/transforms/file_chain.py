"""A transform that is native from the file to the batch."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from flowrun.errors import Refusal
from flowrun.transforms import containers, forms
from flowrun.transforms.files import open_image
from flowrun.transforms.native import Draws, Target
from flowrun.transforms.reports import Report
from flowrun.transforms.rules import Declined
from flowrun.transforms.runs import Run
from flowrun.transforms.watch import Watch


class FileChain:
    """It has the transform's attributes as they were when it was made."""

    def __init__(self, transform: Any, run: Run, size: forms.Size) -> None:
        self._transform, self._chain, self._size = transform, run.chain, size
        scaling = run.result.scaling
        self.report = Report(type(transform).__name__, tuple(run.steps), "file")
        self.shape: tuple[int, ...] = (3, size[1], size[0])
        self.dtype = torch.float32 if scaling else torch.uint8
        # In levels of 255. With it, a batch of uint8 levels gives that of floats, up to rounding.
        self.normalization = (list(scaling.mean), list(scaling.std)) if scaling else None

    def fill(self, files: Sequence[str], keys: Sequence[int], out: Any, threads: int) -> None:
        """Gives `out` the bits of `transform(open_image(file))` under a Translator, or the levels if it is uint8."""
        from PIL import Image

        shape = (len(files), *self.shape)
        fits = out.shape == shape and out.dtype in (self.dtype, torch.uint8) and out.is_cpu and out.is_contiguous()
        if not fits or len(keys) != len(files) or threads < 1:
            raise Refusal(
                f"got {len(keys)} keys, {threads} threads and a tensor of {out.dtype} {tuple(out.shape)}\n"
                f"  give a key for each file, a thread or more, and a contiguous CPU tensor of {self.dtype} {shape}"
            )

        def target(place: int) -> Target:
            address = out.data_ptr() + place * out.stride(0) * out.element_size()
            return Target(address, self._size, out.is_floating_point(), channels_last=False)

        def through_pillow(place: int) -> None:
            image = open_image(files[place])
            if not self._chain.render(forms.pixels_of(image, "pillow"), Draws(keys[place], 0), target(place)):
                self._transform(image)  # raises its own error
                raise Refusal(f"{files[place]} is smaller than a crop of the transform\n  resize or pad it first")

        paths = [os.fsdecode(file) for file in files]
        if left := self._chain.fill(paths, keys, target(0), threads, Image.MAX_IMAGE_PIXELS):
            with ThreadPoolExecutor(threads) as pool:  # Pillow decodes without the GIL
                list(pool.map(through_pillow, left))


def whole_chain(transform: Any) -> FileChain | None:
    """None unless every step is native, and every image becomes a tensor of one shape."""
    known = (containers.V1, containers.V2, containers.PRESET)
    container = next((each for each in known if each.is_class_of(transform)), None)
    if container is None or containers.has_hooks(transform):
        return None
    steps = containers.steps_of(transform, container)
    try:
        run = Run(steps, forms.FILE, Watch())
    except Declined:
        return None
    if len(run.steps) < len(steps) or run.result.kind not in forms.TENSORS or run.result.size is None:
        return None
    return FileChain(transform, run, run.result.size)
