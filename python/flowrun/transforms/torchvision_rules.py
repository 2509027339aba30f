"""The rules for torchvision's transforms. Both versions have the same names, and nearly the same attributes."""

from collections.abc import Callable
from typing import Any

import torch

from flowrun.transforms import rules
from flowrun.transforms import torchvision_geometry as geometry
from flowrun.transforms.forms import FRACTIONS, LEVELS, TENSORS, Form
from flowrun.transforms.rules import Rule, Translation, require, require_kind, stage
from flowrun.transforms.watch import Watched


def converted(form: Form, dtype: Any, scales: bool) -> Translation:
    require_kind(form, *TENSORS)
    if dtype == torch.uint8 and form.scaling is None:
        return Translation([], form)
    require(dtype == torch.float32, "only the conversion to torch.float32 is translated")
    return Translation([], form._replace(scaling=form.scaling or (FRACTIONS if scales else LEVELS)))


def normalize(step: Watched, form: Form) -> Translation:
    require(form.kind in TENSORS and form.scaling, "its input is not a tensor of floats")
    return Translation([], rules.normalized(form, step.mean, step.std))


def to_image(_: Watched, form: Form) -> Translation:
    require_kind(form, "pillow", "array", *TENSORS)
    return Translation([], form._replace(kind="tv_image"))


def to_pure_tensor(_: Watched, form: Form) -> Translation:
    return Translation([], form._replace(kind="tensor") if form.kind == "tv_image" else form)


def to_pillow(step: Watched, form: Form) -> Translation:
    require_kind(form, "array", *TENSORS)
    rules.require_levels(form)
    require(step.mode in (None, "RGB"), "only the mode RGB is translated")
    return Translation([], form._replace(kind="pillow"))


def color_jitter(step: Watched, form: Form) -> Translation:
    require(form.scaling in (None, FRACTIONS), "it is translated only before Normalize")
    ranges = {name: getattr(step, name) for name in ("brightness", "contrast", "saturation", "hue")}
    keys = {name: list(bounds) for name, bounds in ranges.items() if bounds is not None}
    return Translation([stage("torchvision_jitter", **keys)], form)


def grayscale(step: Watched, form: Form) -> Translation:
    require(step.num_output_channels == 3, "native images have three channels; set num_output_channels=3")
    return grayed(1, form)


def grayed(probability: float, form: Form) -> Translation:
    require(form.scaling in (None, FRACTIONS), "it is translated only before Normalize")
    return Translation([stage("grayscale", probability=probability)], form)


def on_levels(name: str, parameters: Callable[[Watched], dict[str, Any]] = lambda _: {}) -> Rule:
    def rule(step: Watched, form: Form) -> Translation:
        rules.require_levels(form)
        return Translation([stage(name, probability=step.p, **parameters(step))], form)

    return rule


def policy_keys(step: Watched, form: Form) -> dict[str, Any]:
    rules.require_levels(form)
    name = rules.filter_name(step.interpolation)
    known = ("nearest", "bilinear", "bicubic") if form.kind == "pillow" else ("nearest", "bilinear")
    require(name in known, f"its interpolation is {name}; nearest and bilinear are translated")
    if geometry.is_v2(step):
        require("_AUGMENTATION_SPACE" not in vars(step.target), "its operations have been replaced")
    return {"filter": name, "fill": geometry.fill_of(step, form)}


def rand_augment(step: Watched, form: Form) -> Translation:
    magnitude = 30 * step.magnitude / (step.num_magnitude_bins - 1)
    operation = stage(
        "rand_augment", policy="torchvision", operations=1, magnitude=magnitude, **policy_keys(step, form)
    )
    return Translation([operation] * step.num_ops, form)


def trivial_augment(step: Watched, form: Form) -> Translation:
    return Translation([stage("trivial_augment", bins=step.num_magnitude_bins, **policy_keys(step, form))], form)


def classification_preset(step: Watched, form: Form) -> Translation:
    """What `weights.transforms()` gives."""
    name = rules.resizing_filter(step.interpolation, form, step.antialias)
    resize, form = geometry.resized(step.resize_size, None, name, form)
    crop, form = geometry.centered(rules.size_from((step.crop_size * 2)[:2]), form)
    require_kind(form, "pillow", "tensor")
    form = form._replace(kind="tensor", scaling=form.scaling or FRACTIONS)
    return Translation([*resize, *crop], rules.normalized(form, step.mean, step.std))


def on_images(rule: Rule) -> Rule:
    """Version 1 refuses an array, and version 2 passes it on untouched."""

    def checked(step: Watched, form: Form) -> Translation:
        require_kind(form, "pillow", "tensor", *(TENSORS if geometry.is_v2(step) else ()))
        return rule(step, form)

    return checked


_EDITS: dict[str, Rule] = {
    "CenterCrop": geometry.center_crop,
    "ColorJitter": color_jitter,
    "ConvertImageDtype": lambda step, form: converted(form, step.dtype, scales=True),
    "Grayscale": grayscale,
    "ImageClassification": classification_preset,
    "Normalize": normalize,
    "Pad": geometry.pad,
    "RandAugment": rand_augment,
    "RandomAdjustSharpness": on_levels("sharpen", lambda step: {"factor": [step.sharpness_factor] * 2}),
    "RandomAutocontrast": on_levels("autocontrast"),
    "RandomCrop": geometry.random_crop,
    "RandomEqualize": on_levels("equalize"),
    "RandomErasing": geometry.random_erasing,
    "RandomGrayscale": lambda step, form: grayed(step.p, form),
    "RandomHorizontalFlip": rules.flip("horizontal"),
    "RandomInvert": on_levels("solarize", lambda _: {"threshold": [0, 0]}),
    "RandomPosterize": on_levels("posterize", lambda step: {"bits": step.bits}),
    "RandomResizedCrop": geometry.random_resized_crop,
    "RandomRotation": geometry.random_rotation,
    "RandomSolarize": on_levels("solarize", lambda step: {"threshold": [step.threshold] * 2}),
    "RandomVerticalFlip": rules.flip("vertical"),
    "Resize": geometry.resize,
    "RGB": rules.unchanged,
    "ToDtype": lambda step, form: converted(form, step.dtype, step.scale),
    "TrivialAugmentWide": trivial_augment,
}

RULES: dict[str, Rule] = {
    **{name: on_images(rule) for name, rule in _EDITS.items()},
    "Identity": rules.unchanged,
    "PILToTensor": rules.pillow_to_tensor,
    "ToImage": to_image,
    "ToPILImage": to_pillow,
    "ToPureTensor": to_pure_tensor,
    "ToTensor": rules.to_tensor,
}
