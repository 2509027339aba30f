"""The rules for those of torchvision's transforms that move pixels."""

import math
from typing import Any

from flowrun.transforms import rules
from flowrun.transforms.forms import Form, Size
from flowrun.transforms.native import Stage
from flowrun.transforms.rules import Translation, require, sides, size_from, stage
from flowrun.transforms.watch import Watched


def is_v2(step: Watched) -> bool:
    return ".v2." in type(step.target).__module__


def fill_of(step: Watched, form: Form) -> tuple[float, ...]:
    if not is_v2(step):
        return rules.fill_levels(step.fill, form)
    require(step._fill.keys() == {"others"}, "its fill depends on the type of its input; give it one fill")
    return rules.fill_levels(step._fill["others"], form)


def ratio_of(step: Watched) -> Any:
    """Version 2 draws from the logarithms that it took when it was made."""
    if is_v2(step):
        pairs = zip(step._log_ratio.exp().tolist(), step.ratio, strict=True)
        require(all(math.isclose(*pair, rel_tol=1e-5) for pair in pairs), "its ratio was changed; make it anew")
    return step.ratio


def resized(size: Any, max_size: int | None, filter_name: str, form: Form) -> Translation:
    lengths = [size] if isinstance(size, int) else list(size or ())
    if len(lengths) == 2:
        require(max_size is None, "it has a max_size beside two sides")
        fixed = size_from(lengths)
        return Translation([stage("resize", **sides(fixed), filter=filter_name)], form._replace(size=fixed))
    keys = {"shorter_side": lengths[0]} if lengths else {"longer_side": max_size}
    if lengths and max_size is not None:
        require(max_size > lengths[0], "its max_size is not above its size")
        keys["max_side"] = max_size
    return Translation([stage("resize", **keys, filter=filter_name, like_torchvision=True)], form._replace(size=None))


def centered(size: Size, form: Form) -> Translation:
    crop = stage("center_crop", **sides(size), fill=rules.fill_levels(0, form), like_torchvision=True)
    return Translation([crop], form._replace(size=size))


def padding(border: Any, step: Watched, form: Form) -> list[Stage]:
    require(step.padding_mode == "constant", f'its padding_mode is "{step.padding_mode}"; "constant" is translated')
    lengths = [border] if isinstance(border, int) else list(border or ())
    return [stage("pad", border=lengths, fill=fill_of(step, form))] if any(lengths) else []


def resize(step: Watched, form: Form) -> Translation:
    return resized(step.size, step.max_size, rules.resizing_filter(step.interpolation, form, step.antialias), form)


def center_crop(step: Watched, form: Form) -> Translation:
    return centered(size_from(step.size), form)


def random_resized_crop(step: Watched, form: Form) -> Translation:
    name = rules.resizing_filter(step.interpolation, form, step.antialias)
    return rules.resized_crop(size_from(step.size), step.scale, ratio_of(step), [name], form)


def random_crop(step: Watched, form: Form) -> Translation:
    size, border = size_from(step.size), step.padding
    if border and is_v2(step):
        left, right, top, bottom = border
        border = [left, top, right, bottom]
    stages = padding(border, step, form) if border or step.pad_if_needed else []
    if step.pad_if_needed:
        crop = stage("random_crop", **sides(size), fill=fill_of(step, form))
    else:
        crop = stage("random_crop", **sides(size))._replace(least_size=size)
    return Translation([*stages, crop], form._replace(size=size))


def pad(step: Watched, form: Form) -> Translation:
    stages = padding(step.padding, step, form)
    if not stages or form.size is None:
        return Translation(stages, form)
    left, top, right, bottom = (stages[0].variants[0]["border"] * 4)[:4]
    return Translation(stages, form._replace(size=(form.size[0] + left + right, form.size[1] + top + bottom)))


def random_rotation(step: Watched, form: Form) -> Translation:
    require(not step.expand and step.center is None, "it is translated only without `expand` and `center`")
    name = rules.filter_name(step.interpolation)
    require(name in ("nearest", "bilinear"), f"its interpolation is {name}; nearest and bilinear are translated")
    turn = stage("rotate", probability=1, degrees=list(step.degrees), fill=fill_of(step, form), filter=name)
    return Translation([turn], form)


def random_erasing(step: Watched, form: Form) -> Translation:
    is_noise = step.value is None or isinstance(step.value, str)
    require(not is_noise, "its noise has values outside the image's levels; a constant value is translated")
    return rules.erased(step.p, step.scale, ratio_of(step), step.value, form)
