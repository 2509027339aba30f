"""The losses that flowrun gives a model which has none of its own."""

from typing import Any

import torch
from torch.nn import functional

from flowrun.training.arrays import Tensors

Terms = dict[str, tuple[Any, Any]]  # a sum and a count, of "loss" first, and of each figure

# Pixels are counted in this unit, so that their sum has gradients of a classifier's size, which fp16 holds.
PIXELS = 2**16


def of_one_label(logits: torch.Tensor, batch: Tensors, smoothing: float) -> Terms:
    def against(labels: torch.Tensor) -> torch.Tensor:
        losses = functional.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
        return torch.stack([losses, logits.argmax(1) == labels])

    both = against(batch["labels"])
    if "mixed_labels" in batch:
        both = both.lerp(against(batch["mixed_labels"]), batch["mixed_share"])
    loss, hits = both.sum(1)
    return {"loss": (loss, len(logits)), "top1": (hits.detach(), len(logits))}


def of_several_labels(logits: torch.Tensor, labels: torch.Tensor, smoothing: float) -> Terms:
    """The padding of -1 goes to a first column, which is dropped."""
    absent = logits.new_full((len(logits), logits.shape[1] + 1), smoothing / 2)
    present = absent.scatter(1, labels + 1, 1 - smoothing / 2)[:, 1:]
    return {"loss": (functional.binary_cross_entropy_with_logits(logits, present, reduction="sum"), len(logits))}


def of_values(errors: torch.Tensor) -> Terms:
    return {"loss": (errors.square().sum(), errors.numel())}


def of_pixels(logits: torch.Tensor, mask: torch.Tensor) -> Terms:
    """A pixel of -1 counts for nothing."""
    losses = functional.cross_entropy(logits, mask.long(), ignore_index=-1, reduction="none")
    return {"loss": (losses.sum() / PIXELS, (mask >= 0).sum() / PIXELS)}
