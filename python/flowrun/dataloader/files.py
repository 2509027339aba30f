"""Finds the file behind a sample, for `ImageFolder` and its kind."""

import bisect
import os
import sys
from typing import Any

from torch.utils.data import ConcatDataset, Subset, TensorDataset

from flowrun.transforms import open_image

_FOLDER = "torchvision.datasets.folder"


def _imported(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, None)


def _reads_as(dataset: Any, kind: Any) -> bool:
    return kind is not None and all(
        getattr(type(dataset), method, None) is getattr(kind, method, None)
        for method in ("__getitem__", "__getitems__")
    )


def leaves(dataset: Any) -> list[Any]:
    """The datasets beneath any `Subset` and `ConcatDataset`."""
    if _reads_as(dataset, Subset):
        return leaves(dataset.dataset)
    if _reads_as(dataset, ConcatDataset):
        return [leaf for part in dataset.datasets for leaf in leaves(part)]
    return [dataset]


def locate(dataset: Any, index: Any) -> tuple[Any, Any]:
    """The leaf that has the sample, and its index there."""
    if isinstance(index, list):
        return dataset, index
    if _reads_as(dataset, Subset):
        return locate(dataset.dataset, dataset.indices[index])
    if _reads_as(dataset, ConcatDataset) and 0 <= index < len(dataset):
        part = bisect.bisect_right(dataset.cumulative_sizes, index)
        return locate(dataset.datasets[part], index - (dataset.cumulative_sizes[part - 1] if part else 0))
    return dataset, index


def reads_whole_batches(dataset: Any) -> bool:
    """A `Subset` always has `__getitems__`, but only passes the call on."""
    if _reads_as(dataset, Subset):
        return reads_whole_batches(dataset.dataset)
    return bool(getattr(dataset, "__getitems__", None))


def holds_only_tensors(dataset: Any) -> bool:
    return all(_reads_as(leaf, TensorDataset) for leaf in leaves(dataset))


def listed_files(leaf: Any) -> Any:
    """Its pairs of file and label, if all it does is to open the file as RGB and apply its transforms. Else None."""
    if _reads_as(leaf, _imported(_FOLDER, "DatasetFolder")):
        openers = [open_image, _imported(_FOLDER, "pil_loader")]
        if _imported("torchvision", "get_image_backend")() == "PIL":
            openers.append(_imported(_FOLDER, "default_loader"))
        return leaf.samples if leaf.loader in openers else None
    if (
        _reads_as(leaf, _imported("timm.data.dataset", "ImageDataset"))
        and _reads_as(leaf.reader, _imported("timm.data.readers.reader_image_folder", "ReaderImageFolder"))
        and getattr(leaf, "input_img_mode", None) == "RGB"
        and getattr(leaf, "additional_features", None) is None
        and not leaf.load_bytes
    ):
        return leaf.reader.samples
    return None


def are_mostly_jpeg(lists: list[Any]) -> bool:
    """By the names of about a thousand."""
    step = 1 + sum(map(len, lists)) // 1000
    names = [os.fsdecode(files[at][0]).lower() for files in lists for at in range(0, len(files), step)]
    return 2 * sum(name.endswith((".jpg", ".jpeg")) for name in names) > len(names)


def name_sample(dataset: Any, index: Any) -> str:
    try:
        leaf, at = locate(dataset, index)
        return f"sample {index} ({os.fsdecode((listed_files(leaf) or leaf.samples)[at][0])})"
    except Exception:  # it lists no files, or the index itself is the fault
        return f"sample {index}"
