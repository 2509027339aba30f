"""Real photos in a lossless format, so that flowrun's augmenters and their references start from the same levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision.transforms.v2 import functional
from workshop import Tensors, Workshop

Picture = Any  # Pillow's, in RGB
Levels = Any  # NumPy's uint8, [H, W, 3] or [N, H, W, 3]

FILL = (124, 116, 104)
FILLED = f"fill = {list(FILL)}"


def to_floats(photo: Picture) -> Any:
    return functional.pil_to_tensor(photo) / 255


def from_floats(image: Any) -> Levels:
    return (255 * image).round().to(torch.uint8).permute(1, 2, 0).numpy()


def changed_box(before: Levels, after: Levels) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, as Pillow has them."""
    return Image.fromarray((before != after).any(axis=2)).getbbox() or (0, 0, 0, 0)


def real_photos(shop: Workshop, count: int, size: tuple[int, int]) -> list[Picture]:
    """The middles of the first photos that are large enough."""
    photos = []
    for file in sorted((shop.data / "voc100" / "JPEGImages").glob("*.jpg")):
        photo = Image.open(file)
        left, top = (photo.width - size[0]) // 2, (photo.height - size[1]) // 2
        if min(left, top) >= 0:
            photos.append(photo.convert("RGB").crop((left, top, left + size[0], top + size[1])))
        if len(photos) == count:
            return photos
    raise SystemExit(f"voc100 has {len(photos)} photos of {size[0]} by {size[1]} or more, and {count} are needed")


class Album:
    """Photos of one size. With `boxed`, each has a box around its centre, and otherwise a class of its own."""

    def __init__(self, shop: Workshop, photos: Sequence[Picture], boxed: bool = False) -> None:
        self.shop, self.photos, self.folder = shop, photos, shop.new_folder()
        self.reader = "voc_reader" if boxed else "folder_reader"
        for number, photo in enumerate(photos):
            place = self.folder / "photos" / ("" if boxed else f"{number:04}")
            place.mkdir(parents=True, exist_ok=True)
            photo.save(place / f"{number:04}.png", compress_level=0)
            if boxed:
                x, y = photo.width // 2, photo.height // 2  # VOC counts from 1, and includes both ends
                box = f"<xmin>{x - 9}</xmin><ymin>{y - 9}</ymin><xmax>{x + 10}</xmax><ymax>{y + 10}</ymax>"
                (place / f"{number:04}.xml").write_text(
                    f"<annotation><object><name>middle</name><bndbox>{box}</bndbox></object></annotation>"
                )

    def through(self, stage: str, keys: str, epochs: int = 1) -> Tensors:
        """Each field for all photos in their order, epoch after epoch, as a NumPy array."""
        graph = self.folder / "graph.toml"
        graph.write_text(
            f"""train = [
  {{ stage = "{self.reader}", root = "photos" }},
  {{ stage = "decoder" }},
  {{ stage = "{stage}", {keys} }},
  {{ stage = "batcher", size = {len(self.photos)}, dtype = "uint8", channels_last = true }},
]"""
        )
        batches = self.shop.batches(graph, [], epochs)
        return {name: np.concatenate([batch[name].numpy() for batch in batches]) for name in batches[0]}
