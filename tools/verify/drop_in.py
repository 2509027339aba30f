"""That a fine-tune learns as well through flowrun.DataLoader as through PyTorch's."""

import statistics
from pathlib import Path
from typing import Any

import flowrun
import timm
import torch
from timm.data import create_transform
from torchvision.datasets import ImageFolder
from workshop import Workshop

SEEDS = (0, 1, 2)
SIZE, EPOCHS, BATCH = 112, 4, 25


def top1(kind: Any, flowers: Path, seed: int) -> float:
    """The loader of that kind feeds the evaluation too."""
    torch.manual_seed(seed)
    recipe = create_transform(SIZE, is_training=True, scale=(0.35, 1.0), re_prob=0.25, re_mode="pixel")
    train = ImageFolder(flowers / "train", recipe)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(train.classes))
    model.to(memory_format=torch.channels_last)
    for early in model.conv1, model.bn1, model.layer1, model.layer2:  # which saves a third of the time
        early.requires_grad_(False)
    loader = kind(train, BATCH, shuffle=True, drop_last=True, num_workers=1)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=EPOCHS * len(loader))
    for _ in range(EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            schedule.step()
    model.eval()
    val = ImageFolder(flowers / "val", create_transform(SIZE))
    with torch.no_grad():
        hits = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in kind(val, BATCH))
    return hits / len(val)


def fine_tune(shop: Workshop) -> None:
    ours, theirs = (
        [top1(kind, shop.data / "flowers", seed) for seed in SEEDS]
        for kind in (flowrun.DataLoader, torch.utils.data.DataLoader)
    )
    for name, scores in ("flowrun's", ours), ("PyTorch's", theirs):
        listed = ", ".join(f"{score:.3f}" for score in scores)
        shop.at_least(f"resnet18 on flowers through {name} loader, the mean of {listed}", statistics.mean(scores), 0.75)
    shop.at_most(
        "the difference of those means, against the larger spread over seeds",
        abs(statistics.mean(ours) - statistics.mean(theirs)),
        max(max(scores) - min(scores) for scores in (ours, theirs)),
    )
