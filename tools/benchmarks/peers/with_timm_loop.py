"""A tuned PyTorch loop that never ends, on timm's loader or on one batch. It writes a line for each step."""

import argparse
import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from flowrun.training.link import keep_freed_memory

keep_freed_memory()  # as flowrun does; PyTorch reads some of it as it loads

import timm  # noqa: E402
import torch  # noqa: E402
from timm.data import create_dataset, create_loader  # noqa: E402

SIZE = 224


def batches_of(options: argparse.Namespace) -> Iterable[Any]:
    if options.folder is None:
        images = torch.randn(options.batch, 3, SIZE, SIZE).contiguous(memory_format=torch.channels_last)
        return itertools.repeat((images, torch.randint(options.classes, (options.batch,))))
    loader = create_loader(
        create_dataset("", options.folder),
        (3, SIZE, SIZE),
        options.batch,
        is_training=True,
        auto_augment="rand-m7-n2-mstd0.5-inc1",
        interpolation="bicubic",
        num_workers=options.workers,
        persistent_workers=options.workers > 0,
        device=torch.device("cpu"),
    )
    return itertools.chain.from_iterable(itertools.repeat(loader))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("out", type=Path)
    parser.add_argument("--folder")
    parser.add_argument("--arguments", type=json.loads, default={})
    for name in ("batch", "classes", "threads", "workers"):
        parser.add_argument(f"--{name}", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    model = timm.create_model(options.model, num_classes=options.classes, **options.arguments)
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)
    with (options.out / "metrics.jsonl").open("w", buffering=1) as log:
        for images, labels in batches_of(options):
            optimizer.zero_grad()
            logits = model(images.contiguous(memory_format=torch.channels_last))
            torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.1).backward()
            optimizer.step()
            log.write("{}\n")


if __name__ == "__main__":
    main()
