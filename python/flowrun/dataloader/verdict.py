"""Says whether the loop waits for data, and what would help."""

from dataclasses import dataclass
from typing import Any

from torch.utils.data import IterableDataset

from flowrun.dataloader.cores import share_of_cores
from flowrun.dataloader.explanation import counted, how_to_fuse
from flowrun.dataloader.fetchers import Result
from flowrun.dataloader.route import choose_route
from flowrun.dataloader.sources import native_threads
from flowrun.transforms import Report

LEAST_BATCHES = 3
NEGLIGIBLE = 0.05


@dataclass
class Observations:
    """Times are in seconds. The wait for the very first batch is left out, since it comes only once."""

    batches: int = 0
    stepping: float = 0.0  # the loop's own time
    waiting: float = 0.0
    starting: float = 0.0  # the part of `waiting` that was for the first batch of an epoch
    fetching: float = 0.0  # in the dataset's Python
    fetching_cpu: float = 0.0
    reports: list[Report] | None = None

    def note_wait(self, waited: float, step: float | None) -> None:
        """There is no `step` before an epoch's first batch."""
        if self.batches > 0:
            self.waiting += waited
            self.starting += waited if step is None else 0.0
            self.stepping += step or 0.0
        self.batches += 1

    def note_result(self, result: Result) -> None:
        self.fetching += result.seconds
        self.fetching_cpu += result.cpu_seconds
        if result.reports is not None:
            self.reports = result.reports


def _remedies(loader: Any, seen: Observations) -> list[str]:
    cores, workers = share_of_cores(), loader.num_workers
    is_native = not isinstance(choose_route(loader), str)
    remedies = []
    if not is_native:
        if workers > 0 and not loader.persistent_workers and seen.starting > seen.waiting / 4:
            share = seen.starting / seen.waiting
            remedies.append(f"pass persistent_workers=True: {share:.0%} of the wait is for an epoch's first batch")
        if remedy := how_to_fuse(loader, seen.reports or []):
            remedies.append(remedy)
        if names := dict.fromkeys(step.name for each in seen.reports or [] for step in each.steps if step.reason):
            remedies.append(f"replace the steps that run in Python: {', '.join(names)}; explain() says why they do")
        if seen.fetching_cpu < seen.fetching / 2:
            remedies.append(
                f"the dataset computes for only {seen.fetching_cpu / seen.fetching:.0%} of its time: if it waits for "
                f"storage, raise num_workers above {workers}; if other programs have the cores, give it more"
            )
    if (native_threads(loader) if is_native else workers) < cores:
        remedies.append(f"raise num_workers from {workers} to {cores}, this rank's share of the cores")
        if isinstance(loader.dataset, IterableDataset):
            remedies[-1] += ", if the dataset divides its samples among workers"
    return remedies or [f"give this rank more than its {counted(cores, 'core')}, or smaller files, or faster storage"]


def verdict(loader: Any, seen: Observations) -> str:
    if seen.batches < LEAST_BATCHES:
        return f"no verdict after {counted(seen.batches, 'batch')}; ask again after {LEAST_BATCHES} or more"
    share = seen.waiting / (seen.waiting + seen.stepping)
    measured = f"{share:.0%} of its time over {counted(seen.batches, 'batch')}"
    if share < NEGLIGIBLE:
        return f"the loop hardly waits for data: {measured}; a faster loader would not help"
    return "\n  ".join([f"the loop waits for data: {measured}", *_remedies(loader, seen)])
