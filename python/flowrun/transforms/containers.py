"""The classes that hold a list of steps, and how each calls them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class Container(NamedTuple):
    module: str
    name: str
    method: str

    def is_class_of(self, transform: object) -> bool:
        return (type(transform).__module__, type(transform).__name__) == (self.module, self.name)


V1 = Container("torchvision.transforms.transforms", "Compose", "__call__")
V2 = Container("torchvision.transforms.v2._container", "Compose", "forward")
PRESET = Container("torchvision.transforms._presets", "ImageClassification", "forward")  # its only step is itself
ALBUMENTATIONS = Container("albumentations.core.composition", "Compose", "__call__")
CONTAINERS = (V1, V2, PRESET, ALBUMENTATIONS)


class Convention(NamedTuple):
    """For the value that passes from step to step."""

    call: Callable[[Any, Any], Any]  # a step, on a value
    image_in: Callable[[Any], Any] = lambda value: value
    value_of: Callable[[Any], Any] = lambda image: image


POSITIONAL = Convention(lambda step, value: step(value))
BY_KEYWORD = Convention(
    lambda step, data: step(**data),
    lambda data: data["image"] if data.keys() == {"image"} else data,
    lambda image: {"image": image},
)


def has_hooks(transform: Any, read: Callable[[Any, str], Any] = getattr) -> bool:
    if not isinstance(transform, torch.nn.Module):
        return False
    hooks = read(transform, "_forward_hooks") or read(transform, "_forward_pre_hooks")
    return bool(hooks) or "forward" in vars(transform)


def steps_of(transform: Any, container: Container) -> list[Any]:
    """With those of torchvision's inner Composes in their place."""
    if container is PRESET:
        return [transform]
    steps = []
    for step in transform.transforms:
        is_inner = type(step).__name__ == "Compose" and (V1.is_class_of(step) or V2.is_class_of(step))
        if is_inner and container is not ALBUMENTATIONS and not has_hooks(step):
            steps += steps_of(step, container)
        else:
            steps.append(step)
    return steps


def obstacle(transform: Any, container: Container, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    """Why the container itself must handle this call. Empty if it would only call its steps in turn."""
    if container is not ALBUMENTATIONS:
        return "" if len(arguments) == 1 and not keywords else "only a call with the image alone is translated"
    if arguments or keywords.keys() != {"image"} or type(keywords["image"]).__name__ != "ndarray":
        return "only a call with `image=` alone is translated"
    if transform.p < 1 or transform.processors or getattr(transform, "save_applied_params", False):
        return "its Compose has a `p`, `bbox_params`, `keypoint_params` or `save_applied_params`"
    return ""
