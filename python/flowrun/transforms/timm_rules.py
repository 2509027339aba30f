"""The rules for timm's own transforms. Its `create_transform` takes the others from torchvision."""

import math
import sys
from typing import Any

from flowrun.transforms import rules
from flowrun.transforms.forms import Form
from flowrun.transforms.native import Stage
from flowrun.transforms.rules import Rule, Translation, require, require_kind
from flowrun.transforms.watch import Watched

# The operations of the stage rand_augment. With `increasing`, timm's names of the second group end in "Increasing".
ALWAYS_ALIKE = "AutoContrast Equalize Invert Rotate ShearX ShearY SolarizeAdd TranslateXRel TranslateYRel"
MAY_INCREASE = "Brightness Color Contrast Posterize Sharpness Solarize"


def choices(interpolation: Any) -> list[Any]:
    return list(interpolation) if isinstance(interpolation, list | tuple) else [interpolation]


def random_resized_crop(step: Watched, form: Form) -> Translation:
    require_kind(form, "pillow", "tensor")
    filters = [rules.resizing_filter(choice, form) for choice in choices(step.interpolation)]
    return rules.resized_crop(rules.size_from(step.size), step.scale, step.ratio, filters, form)


def operation_keys(operation: Watched, form: Form) -> list[dict[str, Any]]:
    """One table for each filter that it may draw."""
    timm = sys.modules["timm.data.auto_augment"]
    functions = (timm.NAME_TO_OP[operation.name], timm.LEVEL_TO_ARG[operation.name])
    require(
        type(operation.target) is timm.AugmentOp and (operation.aug_fn, operation.level_fn) == functions,
        "one of its operations has been replaced",
    )
    require(operation.magnitude_max in (None, 10), "it is translated only without `mmax`")
    require(math.isfinite(operation.magnitude_std), "it is translated only with an `mstd` of at most 100")
    require(operation.hparams.get("translate_pct", 0.45) == 0.45, "it is translated only with timm's translate_pct")
    options = operation.kwargs
    require(isinstance(options["fillcolor"], tuple), "its fill is not a tuple of three levels")
    keys = {
        "probability": min(operation.prob, 1),
        "magnitude": operation.magnitude,
        "magnitude_std": operation.magnitude_std,
        "fill": rules.fill_levels(options["fillcolor"], form),
    }
    return [{**keys, "filter": rules.filter_name(choice)} for choice in choices(options["resample"])]


def rand_augment(step: Watched, form: Form) -> Translation:
    require_kind(form, "pillow")
    operations = [Watched(operation, step.watch) for operation in step.ops]
    names = sorted(operation.name for operation in operations)
    suffix = "Increasing" if "SolarizeIncreasing" in names else ""
    usual = sorted([*ALWAYS_ALIKE.split(), *(name + suffix for name in MAY_INCREASE.split())])
    require(names == usual and step.choice_weights is None, "only its usual 15 operations are translated, unweighted")
    first, *others = (operation_keys(operation, form) for operation in operations)
    require(all(keys == first for keys in others), "its operations differ in their settings")
    variants = tuple({**keys, "operations": 1, "increasing": bool(suffix)} for keys in first)
    return Translation([Stage("rand_augment", variants)] * step.num_layers, form)


def random_erasing(step: Watched, form: Form) -> Translation:
    is_noise = step.per_pixel or step.rand_color
    require(not is_noise, 'its noise has values outside the image\'s levels; re_mode="const" is translated')
    require(step.min_count == step.max_count == 1, "it is translated only with re_count=1")
    require(str(step.device) == "cpu", "its device is not the CPU")
    require_kind(form, "tensor")
    ratio = [math.exp(bound) for bound in step.log_aspect_ratio]
    return rules.erased(step.probability, (step.min_area, step.max_area), ratio, 0, form)


def to_numpy(_: Watched, form: Form) -> Translation:
    require_kind(form, "pillow")
    return Translation([], form._replace(kind="planes"))


RULES: dict[str, Rule] = {
    "MaybePILToTensor": rules.passing_tensors(rules.pillow_to_tensor),
    "MaybeToTensor": rules.passing_tensors(rules.to_tensor),
    "RandAugment": rand_augment,
    "RandomErasing": random_erasing,
    "RandomResizedCropAndInterpolation": random_resized_crop,
    "ToNumpy": to_numpy,
}
