"""Decides whether native threads can make the batches, with none of the dataset's Python."""

from typing import Any

from torch.utils.data import default_collate

from flowrun.dataloader.files import are_mostly_jpeg, leaves, listed_files
from flowrun.transforms import FileChain, whole_chain


def choose_route(loader: Any) -> FileChain | str:
    """The chain for those threads, or else the reason why Python must run."""
    datasets = leaves(loader.dataset)
    for dataset in datasets:
        if listed_files(dataset) is None:
            return f"{type(dataset).__name__} reads its samples with code of its own"
        if dataset.target_transform is not None:
            return "the dataset has a target_transform"
        if dataset.transform is not datasets[0].transform:
            return "the parts of the dataset have different transforms"
    if loader.batch_sampler is None:
        return "batch_size is None"
    if loader.collate_fn is not default_collate:
        return "the loader has a collate_fn"
    if loader.worker_init_fn is not None and loader.num_workers > 0:
        return "the loader has a worker_init_fn, which may change the dataset"
    if not are_mostly_jpeg([listed_files(dataset) for dataset in datasets]):
        return "most of the files are not JPEGs"
    if datasets[0].transform is None:
        return "the dataset has no transform"
    return whole_chain(datasets[0].transform) or "the transform is no Compose of native steps that ends in one shape"
