import multiprocessing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import torch
from torch.utils import data

from flowrun.dataloader.cores import share_of_cores
from flowrun.dataloader.explanation import explain
from flowrun.dataloader.files import holds_only_tensors
from flowrun.dataloader.loop import Loop
from flowrun.dataloader.progress import Progress
from flowrun.dataloader.sources import Sources
from flowrun.dataloader.verdict import Observations, verdict
from flowrun.errors import Refusal

T_co = TypeVar("T_co", covariant=True)

MOST_DEFAULT_WORKERS = 16  # each holds several batches in memory


def _default_workers(dataset: Any) -> int:
    if isinstance(dataset, data.IterableDataset):  # each worker would give all its samples, unless it splits them
        return 0
    if holds_only_tensors(dataset):  # nothing to do, and perhaps on a GPU
        return 0
    if multiprocessing.current_process().daemon:  # it may have no children
        return 0
    return min(share_of_cores(), MOST_DEFAULT_WORKERS)


class DataLoader(data.DataLoader[T_co]):  # type: ignore[misc]
    """PyTorch's DataLoader, with the transforms that flowrun knows run natively, and with exact resume.

    It takes the same arguments and yields the same kind of batches.

    Args:
        num_workers: Native threads, or else worker processes. By default this rank's share of the cores. With 0, the
            dataset's Python runs in this process.
        device: Where the batches arrive. For a CUDA device they are pinned and copied ahead.
    """

    _progress: Progress
    _sources: Sources
    _seen: Observations

    # Lightning makes a loader anew from this signature and from the attributes of the same names.
    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int | None = None,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: torch.device | str | int | None = None,
    ) -> None:
        if isinstance(dataset, data.IterDataPipe):
            raise Refusal("the dataset is an IterDataPipe, which flowrun cannot shard\n  use PyTorch's DataLoader")
        super().__init__(
            dataset,
            batch_size=batch_size,
            shuffle=shuffle,
            sampler=sampler,
            batch_sampler=batch_sampler,
            num_workers=_default_workers(dataset) if num_workers is None else num_workers,
            collate_fn=collate_fn,
            pin_memory=pin_memory,
            drop_last=drop_last,
            timeout=timeout,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
            generator=generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
        )
        self.device = device
        # Lightning may record what __setattr__ is given, and would hand it to a loader with another sampler.
        self.__dict__.update(_progress=Progress(self), _sources=Sources(), _seen=Observations())

    def __iter__(self) -> Loop:
        """Begins an epoch, or goes on with the one that `load_state_dict` has restored."""
        self._progress.draw_seeds()
        return Loop(self, self._progress, self._sources, self._seen)

    @property
    def epoch(self) -> int:
        """From 0. It moves on with an epoch's last batch, or with the loop after one left past its first."""
        return self._progress.epoch

    def explain(self) -> str:
        """Which steps run natively, which in Python, and why. Before the first batch, it may try `dataset[0]`."""
        return explain(self, self._seen.reports)

    def verdict(self) -> str:
        """Whether the loop has waited for data so far, and what would help."""
        return verdict(self, self._seen)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was given, in plain values."""
        return self._progress.save(self)

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """The next loop goes on from there. If that cannot be exact, `strict` refuses the state."""
        self._progress.restore(self, state, strict)

    def close(self) -> None:
        """Ends persistent workers and frees the buffers, as dropping the loader does. Batches stay valid."""
        self._sources.close()
