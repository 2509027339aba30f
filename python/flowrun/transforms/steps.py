"""Finds and applies the rule for one step."""

from flowrun.errors import Refusal
from flowrun.transforms import albumentations_rules, timm_rules, torchvision_rules
from flowrun.transforms.containers import has_hooks
from flowrun.transforms.forms import Form
from flowrun.transforms.native import chain_of
from flowrun.transforms.rules import Declined, Rule, Translation, require
from flowrun.transforms.watch import Watch, Watched

# Those that keep the size, and whose `probability` is the chance of the whole stage.
SKIPPABLE = {"autocontrast", "equalize", "flip", "grayscale", "posterize", "random_erase", "rotate", "sharpen"}
SKIPPABLE |= {"solarize", "torchvision_jitter", "trivial_augment"}


def random_apply(step: Watched, form: Form) -> Translation:
    reason = "it is translated only around one step that changes colours, flips, rotates or erases"
    require(isinstance(step.transforms, list | tuple) and len(step.transforms) == 1, reason)
    stages, result = translate(step.transforms[0], form, step.watch)
    require(result == form and len(stages) == 1 and stages[0].stage in SKIPPABLE, reason)
    (keys,) = stages[0].variants
    return Translation(
        [stages[0]._replace(variants=({**keys, "probability": step.p * keys.get("probability", 1)},))], form
    )


# By the start of a class's module, and its name. So a subclass of the user's has no rule.
LIBRARIES = {
    "torchvision.transforms.": {**torchvision_rules.RULES, "RandomApply": random_apply},
    "timm.data.": timm_rules.RULES,
    "albumentations.": albumentations_rules.RULES,
}


def name_of(step: object) -> str:
    return str(getattr(step, "__name__", type(step).__name__))


def rule_for(step: object) -> Rule:
    kind = type(step)
    for module, known in LIBRARIES.items():
        if kind.__module__.startswith(module) and kind.__name__ != "Lambda":
            require(kind.__name__ in known, "no native stage is equivalent")
            return known[kind.__name__]
    raise Declined("it is not one of torchvision's, timm's or Albumentations' own transforms")


def translate(step: object, form: Form, watch: Watch) -> Translation:
    """Raises Declined unless native stages are equivalent to it, on an image of that form."""
    rule, watched = rule_for(step), Watched(step, watch)
    require(not has_hooks(step, watch.read), "it has hooks, which must run")
    try:
        translation = rule(watched, form)
        chain_of(translation.stages)
    except Refusal as refusal:
        raise Declined(f"the native stage refuses its arguments: {str(refusal).splitlines()[0]}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # Python then accepts them or raises its own error.
        raise Declined(f"its attributes are not as flowrun knows them: {error}") from None
    return translation
