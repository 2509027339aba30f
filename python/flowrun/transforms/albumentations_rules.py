"""The rules for Albumentations' transforms."""

from flowrun.transforms import rules
from flowrun.transforms.forms import Form
from flowrun.transforms.rules import Declined, Rule, Translation, require
from flowrun.transforms.watch import Watched


def crop(name: str) -> Rule:
    def rule(step: Watched, form: Form) -> Translation:
        # Python gets a smaller image, and pads it or raises its error.
        size = (step.width, step.height)
        return Translation([rules.stage(name, **rules.sides(size))._replace(least_size=size)], form._replace(size=size))

    return rule


def normalize(step: Watched, form: Form) -> Translation:
    require(step.normalization == "standard", 'it is translated only with normalization="standard"')
    return Translation([], rules.normalized(form, step.mean_np, 1 / step.denominator))


def resize(_: Watched, __: Form) -> Translation:
    raise Declined("OpenCV's resize does not antialias, and flowrun's does; torchvision's is translated")


def checked(rule: Rule, takes_chance: bool = False) -> Rule:
    def checked_rule(step: Watched, form: Form) -> Translation:
        rules.require_kind(form, "array")
        require(takes_chance or step.p >= 1, "it is translated only with p=1")
        require(not step.deterministic and not step.replay_mode, "it records or replays its draws")
        return rule(step, form)

    return checked_rule


RULES: dict[str, Rule] = {
    "CenterCrop": checked(crop("center_crop")),
    "HorizontalFlip": checked(rules.flip("horizontal"), takes_chance=True),
    "Normalize": checked(normalize),
    "RandomCrop": checked(crop("random_crop")),
    "ToTensorV2": checked(lambda _, form: Translation([], form._replace(kind="tensor"))),
    "VerticalFlip": checked(rules.flip("vertical"), takes_chance=True),
    **dict.fromkeys(("LongestMaxSize", "RandomResizedCrop", "Resize", "SmallestMaxSize"), resize),
}
