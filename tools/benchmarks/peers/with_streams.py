"""One epoch of the ResNet recipe from S3, through LitData or WebDataset, with OpenCV fused by hand.

with_streams.py write CLASSES FOLDER   stores the photos in both libraries' formats
with_streams.py litdata|webdataset URL WORKERS CACHE BYTES   prints the epoch's samples and seconds
"""

import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import cv2
import litdata
import numpy as np
import torch
import webdataset
from litdata.streaming.cache import Cache
from litdata.streaming.downloader import _OBSTORE_CLIENT_OPTIONS
from recipes import RECIPES, Photo
from with_opencv import render

sys.path.append(str(Path(__file__).parents[1]))
from photos import jpeg_size

RECIPE = RECIPES["resnet224"]
SHARD_BYTES = 64 << 20
random = Random(0)


def write(classes: Path, folder: Path) -> None:
    """Shuffled, as both libraries advise. A sample has its size, so that its crop is known before it is decoded."""
    files = sorted(classes.glob("*/*.jpg"))
    random.shuffle(files)
    (folder / "webdataset").mkdir(parents=True)
    chunks = Cache(str(folder / "litdata"), chunk_bytes=SHARD_BYTES)
    with webdataset.ShardWriter(str(folder / "webdataset/%03d.tar"), maxsize=SHARD_BYTES, verbose=0) as shards:
        for number, file in enumerate(files):
            about = json.dumps([*jpeg_size(file), int(file.parent.name)]).encode()
            chunks[number] = {"jpg": file.read_bytes(), "about": about}
            shards.write({"__key__": str(number), "jpg": file.read_bytes(), "about": about})
    chunks.done()
    chunks.merge()


def batch_of(samples: Iterable[dict[str, bytes]]) -> tuple[Any, Any]:
    """Straight into memory that the loop shares."""
    samples = list(samples)
    images = torch.empty(len(samples), 3, RECIPE.size, RECIPE.size)
    if torch.utils.data.get_worker_info() is not None:
        images = images.new(images._typed_storage()._new_shared(images.numel())).view(images.shape)
    labels = []
    for sample, slot in zip(samples, images.numpy(), strict=True):
        width, height, label = json.loads(sample["about"])
        render(RECIPE.plan(Photo("", width, height, [], []), random), slot, np.frombuffer(sample["jpg"], np.uint8))
        labels.append(label)
    return images, torch.tensor(labels)


def batches(library: str, url: str, workers: int, cache: str, cache_bytes: int) -> Iterator[tuple[Any, Any]]:
    options = {"batch_size": RECIPE.batch_size, "num_workers": workers, "collate_fn": batch_of}
    if library == "litdata":
        _OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # its fastest client wants TLS otherwise
        dataset = litdata.StreamingDataset(
            url,
            cache_dir=cache,
            shuffle=True,
            max_cache_size=cache_bytes,
            storage_options={"endpoint_url": os.environ["AWS_ENDPOINT_URL"]},
        )
        return iter(litdata.StreamingDataLoader(dataset, **options))
    return iter(torch.utils.data.DataLoader(webdataset.WebDataset(url, shardshuffle=100).shuffle(1000), **options))


def main() -> None:
    if sys.argv[1] == "write":
        return write(Path(sys.argv[2]), Path(sys.argv[3]))
    library, url, workers, cache, cache_bytes = sys.argv[1:]
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    began = time.monotonic()
    samples = sum(len(labels) for _, labels in batches(library, url, int(workers), cache, int(cache_bytes)))
    print(json.dumps({"samples": samples, "seconds": time.monotonic() - began}))


if __name__ == "__main__":
    main()
