"""What the training peers do on the device, around the network. No shape depends on a value, so nothing waits for it.

Images are [B, H, W, 3] here, which is how channels-last lies in memory.
"""

import math
from random import Random

import torch
from small_ssd import Tensor
from torch.nn import functional

Corners = tuple[int, int, int, int]  # x0, y0, x1, y1
NOWHERE = (0, 0, 0, 0)


def inside(corners: Tensor, size: int) -> Tensor:
    """From [B, 4] to a mask of [B, size, size, 1]."""
    places = torch.arange(size, device=corners.device)
    x0, y0, x1, y1 = corners[:, :, None].unbind(1)
    return ((y0 <= places) & (places < y1))[:, :, None, None] & ((x0 <= places) & (places < x1))[:, None, :, None]


def recolor(levels: Tensor, colors: Tensor) -> Tensor:
    """`colors` is [B, 4], a `recipes.Color` for each image. Saturation and hue are those of HSV."""
    brightness, contrast, saturation, turn = colors[:, :, None, None, None].unbind(1)
    levels = ((levels + brightness) * contrast).clamp(0, 255)
    red, green, blue = levels.split(1, 3)
    value = levels.amax(3, keepdim=True)
    chroma = (value - levels.amin(3, keepdim=True)).clamp(min=1e-6)
    # In sixths of the circle.
    hue = torch.where(value == green, 2 + (blue - red) / chroma, 4 + (red - green) / chroma)
    hue = torch.where(value == red, (green - blue) / chroma, hue) + turn / 60
    # A channel is full within one sixth of its own hue, and lowest from two sixths on.
    distance = ((hue - 2 * torch.arange(3, device=levels.device) + 3) % 6 - 3).abs()
    return value - torch.minimum(chroma * saturation, value) * (distance - 1).clamp(0, 1)


def draw_erasure(size: int, random: Random) -> Corners:
    for _ in range(10 if random.random() < 0.1 else 0):
        area, aspect = size * size * random.uniform(0.02, 0.33), math.exp(random.uniform(math.log(0.3), math.log(3.3)))
        width, height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if max(width, height) <= size:
            left, top = random.randint(0, size - width), random.randint(0, size - height)
            return left, top, left + width, top + height
    return NOWHERE


def draw_cut(size: int, random: Random) -> Corners:
    if random.random() >= 0.25:
        return NOWHERE
    half, x, y = int(size * math.sqrt(random.random()) / 2), random.randrange(size), random.randrange(size)
    return max(x - half, 0), max(y - half, 0), min(x + half, size), min(y + half, size)


def draw_mixing(batch: int, size: int, random: Random) -> Tensor:
    """The choices of `random_erase`, `mixup` and `cutmix` in graphs/resnet50.toml, for an even batch.

    A row holds what is erased, what is swapped, the neighbour's share of the blend, and its share of the label.
    """
    rows: list[tuple[float, ...]] = []
    for _ in range(batch // 2):
        blend = random.betavariate(0.2, 0.2) if random.random() < 0.25 else 0.0
        x0, y0, x1, y1 = draw_cut(size, random)
        share = blend + (1 - 2 * blend) * (x1 - x0) * (y1 - y0) / size**2
        rows += [(*draw_erasure(size, random), x0, y0, x1, y1, blend, share) for _ in range(2)]
    return torch.tensor(rows, dtype=torch.float32)


def neighbours(batch: Tensor) -> Tensor:
    return batch.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)


def mix(images: Tensor, mixing: Tensor) -> Tensor:
    """The images are normalised, so 0 is the mean."""
    size = images.shape[1]
    images = torch.where(inside(mixing[:, :4], size), 0, images)
    blend = mixing[:, 8, None, None, None]
    return images.lerp(neighbours(images), torch.where(inside(mixing[:, 4:8], size), 1 - blend, blend))


def mixed_loss(logits: Tensor, labels: Tensor, mixing: Tensor) -> Tensor:
    own = functional.cross_entropy(logits, labels, reduction="none", label_smoothing=0.1)
    other = functional.cross_entropy(logits, neighbours(labels), reduction="none", label_smoothing=0.1)
    return own.lerp(other, mixing[:, 9]).mean()


def area_between(low: Tensor, high: Tensor) -> Tensor:
    sides = (high - low).clamp(min=0)
    return sides[..., 0] * sides[..., 1]


def multibox_loss(offsets: Tensor, logits: Tensor, priors: Tensor, boxes: Tensor, labels: Tensor) -> Tensor:
    """The loss of small_ssd.py, divided by the matches. `priors` is [P, 4], and `labels` [B, M], padded with -1."""
    numbers = torch.arange(priors.shape[0], device=priors.device)
    (low, high), (prior_low, prior_high) = boxes[:, :, None].split(2, 3), priors.split(2, 1)
    shared = area_between(torch.maximum(low, prior_low), torch.minimum(high, prior_high))
    iou = shared / (area_between(low, high) + area_between(prior_low, prior_high) - shared)
    iou = torch.where(iou.argmax(2, keepdim=True) == numbers, 2, iou)  # Each box takes its best prior.
    overlap, box = torch.where(labels[:, :, None] >= 0, iou, 0).max(1)
    matched = overlap >= 0.5

    classes = torch.where(matched, labels.gather(1, box) + 1, 0)
    losses = -logits.log_softmax(2).gather(2, classes[:, :, None]).squeeze(2)
    order = torch.where(matched, -1, losses.detach()).argsort(dim=1, descending=True)
    hard = torch.zeros_like(matched).scatter(1, order, numbers < 3 * matched.sum(1, keepdim=True))

    truths = torch.where(matched[:, :, None], boxes.gather(1, box[:, :, None].expand(-1, -1, 4)), priors)
    (low, high), sizes = truths.split(2, 2), prior_high - prior_low
    shifts = (low + high - prior_low - prior_high) / 2 / sizes / 0.1
    targets = torch.cat([shifts, ((high - low) / sizes).log() / 0.2], 2)
    box_losses = functional.smooth_l1_loss(offsets, targets, reduction="none").sum(2)
    total = torch.where(matched | hard, losses, 0).sum() + torch.where(matched, box_losses, 0).sum()
    return total / matched.sum().clamp(min=1)
