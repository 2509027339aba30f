"""Says which steps run natively, which in Python, and why."""

from typing import Any

from torch.utils.data import IterableDataset

from flowrun.dataloader.fetchers import Failure, Fetcher, Result, Task
from flowrun.dataloader.files import leaves, listed_files
from flowrun.dataloader.route import choose_route
from flowrun.dataloader.sources import native_threads
from flowrun.dataloader.workers import Workers
from flowrun.transforms import Report

ASK_LATER = "ask again after the first batch"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 'es' if noun.endswith(('s', 'h')) else 's'}"


def how_to_fuse(loader: Any, reports: list[Report]) -> str:
    """Empty unless a native transform is given pixels that Python has decoded."""
    if not any(each.source == "pixels" and each.steps and not each.steps[0].reason for each in reports):
        return ""
    unlisted = [leaf for leaf in leaves(loader.dataset) if listed_files(leaf) is None]
    if not unlisted:
        return ""
    if hasattr(unlisted[0], "loader"):
        return f"if the files are JPEGs, give {type(unlisted[0]).__name__} loader=flowrun.open_image"
    return "if the images are JPEG files, open them with flowrun.open_image(path)"


def _try_one_sample(loader: Any) -> Result:
    """In a process of its own if there are workers, so that they inherit no file that the dataset has opened."""
    task = Task([0], [0])
    if loader.num_workers == 0:
        return Fetcher.of(loader).fetch_here(task)
    workers = Workers(loader, 1, 0, None)
    try:
        return next(workers.results(iter([task])))
    finally:
        workers.close()


def _steps(report: Report) -> list[str]:
    width = max((len(step.name) for step in report.steps), default=0)
    lines = [f"{report.transform}, {'fused with decoding' if report.source == 'file' else 'on decoded pixels'}:"]
    for step in report.steps:
        how = f"Python: {step.reason}" if step.reason else ": ".join(filter(None, ["native", ", ".join(step.stages)]))
        lines.append(f"  {step.name:<{width}}  {how}")
    return lines


def explain(loader: Any, reports: list[Report] | None) -> str:
    if not isinstance(route := choose_route(loader), str):
        head = f"files are read, decoded and transformed on {counted(native_threads(loader), 'native thread')}"
        return "\n".join([head, *_steps(route.report)])
    where = counted(loader.num_workers, "worker process") if loader.num_workers else "the loop's process"
    lines = [f"the dataset runs in {where}, because {route}"]
    if reports is None and isinstance(loader.dataset, IterableDataset):
        return "\n".join(
            [*lines, f"its transforms are not known yet, since looking would use up a sample; {ASK_LATER}"]
        )
    if reports is None:
        result = _try_one_sample(loader)
        if isinstance(result.batch, Failure) and not result.reports:
            return "\n".join([*lines, f"its transforms are not known yet, since dataset[0] has failed; {ASK_LATER}"])
        reports = result.reports or []
    lines += [line for report in reports for line in _steps(report)]
    if not reports:
        lines.append("it calls no transform of torchvision, timm or Albumentations, so all of it runs in Python")
    if remedy := how_to_fuse(loader, reports):
        lines.append(f"to decode natively too: {remedy}")
    return "\n".join(lines)
