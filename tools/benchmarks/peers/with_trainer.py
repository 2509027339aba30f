"""Trains as graphs/resnet50.toml or graphs/ssd300_voc.toml does, in PyTorch, until it is killed.

It prints its progress as `flowrun bench --progress` does. It uses autocast, channels-last, fused SGD and cuDNN's
autotuning, and uploads on a stream of its own. torch.compile gets the whole loss, and replays it as a CUDA graph.
"""

import argparse
import gc
import importlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import torch
from device_steps import draw_mixing, inside, mix, mixed_loss, multibox_loss, recolor
from full_ssd import detector, priors_of
from recipes import DEVIATION, MEAN, RECIPES, Photo
from small_ssd import Tensor
from torch import nn
from torchvision import models

PRECISIONS = {"float32": None, "fp16": torch.float16, "bf16": torch.bfloat16}
# The first steps compile, autotune, and record the CUDA graph.
WARM_UP_STEPS_ON_GPU = 4

Fields = dict[str, Tensor]


class Objective(nn.Module):  # type: ignore[misc]
    """From a batch on the device to its loss."""

    def __init__(self, recipe: str, classes: int) -> None:
        super().__init__()
        self.detects = recipe == "ssd300"
        self.network = detector("vgg16", 300, classes) if self.detects else models.resnet50(num_classes=classes)
        self.register_buffer("priors", priors_of(self.network, 300) if self.detects else None)
        self.register_buffer("mean", torch.tensor(MEAN))
        self.register_buffer("gain", 1 / torch.tensor(DEVIATION))

    def images(self, batch: Fields) -> Tensor:
        if "images" in batch:
            images = batch["images"].permute(0, 2, 3, 1)
        elif self.detects:
            images = (recolor(batch["pixels"], batch["colors"]) - self.mean) * self.gain
            images = torch.where(inside(batch["places"], 300), images, 0)
        else:
            images = (batch["pixels"] - self.mean) * self.gain
        if not self.detects:
            images = mix(images, batch["mixing"])
        return images.permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)

    def forward(self, batch: Fields) -> Tensor:
        if not self.detects:
            return mixed_loss(self.network(self.images(batch)).float(), batch["labels"], batch["mixing"])
        heads = self.network.head(list(self.network.backbone(self.images(batch)).values()))
        offsets, logits = heads["bbox_regression"].float(), heads["cls_logits"].float()
        return multibox_loss(offsets, logits, self.priors, batch["boxes"], batch["labels"])

    def parameter_groups(self) -> list[dict[str, Any]]:
        if self.detects:
            return [{"params": list(self.parameters()), "weight_decay": 5e-4}]
        return [
            {"params": [each for each in self.parameters() if each.dim() > 1], "weight_decay": 1e-4},
            {"params": [each for each in self.parameters() if each.dim() == 1], "weight_decay": 0},
        ]


class Trainer:
    def __init__(self, options: argparse.Namespace, classes: int) -> None:
        self.device = torch.device(options.device)
        self.on_gpu = self.device.type == "cuda"
        if self.on_gpu:
            torch.cuda.set_device(self.device)
            torch.backends.cudnn.benchmark = True
            torch.set_num_threads(1)  # The cores are the workers'.
        self.uploads: Any = torch.cuda.Stream() if self.on_gpu else None
        self.last_step: Any = None
        self.precision = PRECISIONS[options.precision]
        objective = Objective(options.recipe, classes).to(self.device, memory_format=torch.channels_last)
        self.optimizer = torch.optim.SGD(objective.parameter_groups(), options.learning_rate, momentum=0.9, fused=True)
        # Fused SGD starts its momentum in the first step, so that one must not overflow.
        self.scaler = torch.amp.GradScaler(self.device.type, init_scale=64.0, enabled=options.precision == "fp16")
        self.loss_of: Any = objective
        self.replays = options.backend == "inductor" and self.on_gpu
        if options.backend:
            mode = "reduce-overhead" if self.replays else None
            self.loss_of = torch.compile(objective, backend=options.backend, mode=mode, dynamic=False)

    def upload(self, batch: Fields) -> Fields:
        """The host is a step ahead, so the copies overlap the step before."""
        if not self.on_gpu:
            return batch
        with torch.cuda.stream(self.uploads):
            copies = {
                name: field.pin_memory().to(self.device, non_blocking=True)
                for name, field in batch.items()
                if not field.is_cuda
            }
        torch.cuda.current_stream().wait_stream(self.uploads)
        for field in copies.values():
            field.record_stream(torch.cuda.current_stream())
        return batch | copies

    def step(self, batch: Fields) -> Tensor:
        """Returns once the step before is done, so that the count of steps is the device's own."""
        if self.replays:
            torch.compiler.cudagraph_mark_step_begin()
        with torch.autocast(self.device.type, self.precision, enabled=self.precision is not None):
            loss = self.loss_of(self.upload(batch))
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        if self.on_gpu:
            step_before, self.last_step = self.last_step, torch.cuda.current_stream().record_event()
            if step_before is not None:
                step_before.synchronize()
        return loss.detach()


def feed(options: argparse.Namespace, photos: list[Photo], workers: int) -> Iterator[Fields]:
    recipe, random = RECIPES[options.recipe], Random(0)
    loader = importlib.import_module(f"feed_{options.loader}")
    for batch in loader.batches(photos, recipe, options.batch, workers, options.device):
        yield batch if recipe.name == "ssd300" else {**batch, "mixing": draw_mixing(options.batch, recipe.size, random)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path, help="the list of photos that photos.py writes")
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("--device", required=True, help="cpu, or as in cuda:0")
    parser.add_argument("--precision", choices=PRECISIONS, required=True)
    parser.add_argument("--batch", type=int, required=True, help="even for ResNet-50, whose samples mix in pairs")
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--learning-rate", type=float, required=True)
    parser.add_argument("--loader", choices=("dataloader", "dali"), required=True)
    parser.add_argument("--backend", help="of torch.compile; without one, it trains eagerly")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    photos = [Photo(**entry) for entry in json.loads(options.index.read_text())]
    trainer = Trainer(options, 1 + max(label for photo in photos for label in photo.labels))
    # The workers start after the warm-up, or their queues would fill while it compiles.
    example = next(feed(options, photos, 1))
    for _ in range(WARM_UP_STEPS_ON_GPU if trainer.on_gpu else 1):
        if not trainer.step(example).isfinite():
            raise SystemExit("the loss is not finite, so this peer's speed would mean nothing")
    gc.freeze()  # Otherwise a collection walks everything imported, and copies it into each worker.
    start, printed_at = time.perf_counter(), 0.0
    for step, batch in enumerate(feed(options, photos, options.workers), 1):
        trainer.step(batch)
        if (seconds := time.perf_counter() - start) >= printed_at + 0.1:
            printed_at = seconds
            print(json.dumps({"samples": step * options.batch, "seconds": seconds}), flush=True)


if __name__ == "__main__":
    main()
