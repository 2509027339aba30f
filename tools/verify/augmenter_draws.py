"""What the random augmenters draw, against what timm and torchvision draw.

Both sides augment one small photo thousands of times. Each result is traced back to the operation and the amount whose
reference result is nearest, so that nothing is taken on trust from either side.
"""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from album import FILL, FILLED, Album, Levels, Picture, changed_box, from_floats, real_photos, to_floats
from PIL import Image
from scipy import stats
from timm.data import auto_augment
from torchvision.transforms import v2
from workshop import Workshop

SIZE = (96, 72)
COPIES = 200  # of the photo, in a batch
LEAST_CHANCE = 1e-4  # the p-value below which two samples count as different
RARE = 20  # results of both sides together
MOST_UNLIKE = 2  # the mean difference in levels, beyond which a result is unknown
UNKNOWN = "unknown results"
NEAREST = Image.Resampling.NEAREST  # the one filter with which both sides give the same pixels, edges included

Numbers = Any  # a NumPy array


@dataclass
class Draws:
    """For each result: its operation, and the place of its amount among that operation's candidates."""

    names: Numbers
    places: Numbers


class Catalogue:
    """The results that a photo may have, of which only some levels are compared. The first of equal ones counts."""

    def __init__(self, entries: Iterable[tuple[str, int, Picture]]) -> None:
        self.compared = np.random.default_rng(0).choice(3 * SIZE[0] * SIZE[1], 2000, replace=False)
        distinct: dict[bytes, tuple[str, int, Levels]] = {}
        for name, place, picture in entries:
            levels = np.asarray(picture).ravel()[self.compared]
            distinct.setdefault(levels.tobytes(), (name, place, levels))
        self.names, self.places, self.levels = (np.array(column) for column in zip(*distinct.values(), strict=True))
        self.points = self.as_points(self.levels)

    @staticmethod
    def as_points(levels: Levels) -> Any:
        """Pillow rounds down, so an offset of all levels must count for little."""
        points = torch.from_numpy(levels).double()
        return points - 0.9 * points.mean(dim=1, keepdim=True)

    def trace(self, results: Levels) -> Draws:
        rows = [result.ravel()[self.compared].tobytes() for result in results]
        numbers = {row: number for number, row in enumerate(dict.fromkeys(rows))}
        levels = np.stack([np.frombuffer(row, np.uint8) for row in numbers])
        nearest = torch.cdist(self.as_points(levels), self.points).argmin(dim=1).numpy()
        is_known = np.abs(levels.astype(np.int16) - self.levels[nearest]).mean(axis=1) <= MOST_UNLIKE
        order = [numbers[row] for row in rows]
        return Draws(np.where(is_known, self.names[nearest], UNKNOWN)[order], self.places[nearest][order])


def single_operations(photo: Picture) -> Iterator[tuple[str, int, Picture]]:
    """The amounts reach beyond those of any policy, so that a scale that is too large shows."""
    factors = np.arange(0, 221) / 100
    amounts: dict[str, Sequence[Any]] = {
        "AutoContrast": [],
        "Equalize": [],
        "Invert": [],
        "Posterize": range(8),
        "Solarize": range(1, 256),
        "SolarizeAdd": range(1, 129),
        "TranslateX": range(-50, 51),
        "TranslateY": range(-50, 51),
        "ShearX": np.arange(-240, 241) / 200,
        "ShearY": np.arange(-240, 241) / 200,
        "Rotate": np.arange(-600, 601) / 4,
        **dict.fromkeys(["Brightness", "Color", "Contrast", "Sharpness"], factors),
    }
    yield "Identity", 0, photo
    for name, candidates in amounts.items():
        for place, arguments in enumerate([[amount] for amount in candidates] or [[]]):
            yield name, place, auto_augment.NAME_TO_OP[name](photo, *arguments, resample=NEAREST, fillcolor=FILL)
    # Pillow rounds down, and more than once, which hides small changes. These are rounded once, to the nearest.
    image = to_floats(photo)
    for name, change, candidates in (
        ("Brightness", v2.functional.adjust_brightness, factors),
        ("Color", v2.functional.adjust_saturation, factors),
        ("Contrast", v2.functional.adjust_contrast, factors),
        ("Sharpness", v2.functional.adjust_sharpness, factors),
        ("Hue", v2.functional.adjust_hue, np.arange(-40, 41) / 200),
    ):
        for place, amount in enumerate(candidates):
            yield name, place, from_floats(change(image, amount))


def chance_of_frequencies(ours: Numbers, theirs: Numbers) -> float:
    """Pearson's test. Names too rare for it are counted together."""
    counts = np.array([[np.sum(side == name) for side in (ours, theirs)] for name in np.union1d(ours, theirs)])
    is_rare = counts.sum(axis=1) < RARE
    table = np.vstack([counts[~is_rare], counts[is_rare].sum(axis=0)])
    return float(stats.chi2_contingency(table[table.any(axis=1)]).pvalue)


def chance_of_amounts(ours: Numbers, theirs: Numbers, slack: float = 0) -> float:
    """The test of Kolmogorov and Smirnov, for which amounts that differ by `slack` are alike."""
    lead = max(
        stats.ks_2samp(first + slack, second, alternative="greater", method="asymp").statistic
        for first, second in ((ours, theirs), (theirs, ours))
    )
    return float(stats.kstwobign.sf(lead * (len(ours) * len(theirs) / (len(ours) + len(theirs))) ** 0.5))


def farthest(ours: Numbers, theirs: Numbers) -> float:
    """How far an amount of either side lies from all of the other's."""
    gaps = np.abs(np.unique(ours)[:, None] - np.unique(theirs)[None, :])
    return float(max(gaps.min(axis=0).max(), gaps.min(axis=1).max()))


@dataclass
class Policy:
    title: str
    stage: str
    keys: str
    reference: Callable[[Picture], Picture]
    draws: int = 3000
    amounts: str = "few"  # "few" if every amount will turn up on both sides, "many" if not, or "ignored"


def differences(policy: Policy, ours: Draws, theirs: Draws) -> list[str]:
    found = ["frequencies"] if chance_of_frequencies(ours.names, theirs.names) < LEAST_CHANCE else []
    if policy.amounts == "ignored":
        return found
    for name in np.union1d(ours.names, theirs.names):
        own, other = ours.places[ours.names == name], theirs.places[theirs.names == name]
        # One step of the catalogue. It also covers torchvision's float32, in which half of 32 pixels is 15.
        slack = 0 if name == "Posterize" else 1
        if name != UNKNOWN and len(own) + len(other) < RARE:
            continue  # an amount next to nothing may be traced to any operation
        if name == UNKNOWN or min(len(own), len(other)) == 0:
            found.append(name)
        elif chance_of_amounts(own, other, slack) < LEAST_CHANCE:
            found.append(f"{name}'s amounts")
        elif policy.amounts == "few" and farthest(own, other) > slack:
            found.append(f"{name}'s set of amounts")
    return found


def timm_policy(config: str) -> Any:
    return auto_augment.rand_augment_transform(config, {"img_mean": FILL, "interpolation": NEAREST})


def jitter_policy(**ranges: Any) -> Callable[[Picture], Levels]:
    jitter = v2.ColorJitter(**ranges)
    return lambda photo: from_floats(jitter(to_floats(photo)))


def policies() -> Iterator[Policy]:
    moved = f"filter = 'nearest', {FILLED}"
    once = f"operations = 1, probability = 1, {moved}"
    for config, keys in (
        ("m9", "magnitude = 9"),
        ("m3-inc1", "magnitude = 3, increasing = true"),
        ("m7-inc1", "magnitude = 7, increasing = true"),
        ("m4-mstd1", "magnitude = 4, magnitude_std = 1"),
        ("m9-mstd0.5-inc1", "magnitude = 9, magnitude_std = 0.5, increasing = true"),
    ):
        reference = timm_policy(f"rand-{config}-n1-p1")
        amounts = "many" if "mstd" in config else "few"
        yield Policy(f"timm's rand-{config}", "rand_augment", f"{keys}, {once}", reference, amounts=amounts)
    yield Policy("timm's rand-m9, two operations", "rand_augment", moved, timm_policy("rand-m9"), amounts="ignored")
    keys = f"policy = 'torchvision', {moved}"
    for magnitude in (9, 26):
        yield Policy(
            f"RandAugment(1, {magnitude})",
            "rand_augment",
            f"operations = 1, magnitude = {magnitude}, {keys}",
            v2.RandAugment(1, magnitude, fill=FILL),
        )
    yield Policy("RandAugment()", "rand_augment", keys, v2.RandAugment(fill=FILL), amounts="ignored")
    yield Policy("TrivialAugmentWide()", "trivial_augment", moved, v2.TrivialAugmentWide(fill=FILL), 8000)
    for key, most in (("brightness", 0.4), ("contrast", 0.4), ("saturation", 0.4), ("hue", 0.1)):
        reference = jitter_policy(**{key: most})
        yield Policy(f"ColorJitter({key}={most})", "torchvision_jitter", f"{key} = {most}", reference, 600)


def operations_and_amounts(shop: Workshop, album: Album) -> None:
    photo = album.photos[0]
    catalogue = Catalogue(single_operations(photo))

    def drawn_by_flowrun(policy: Policy, keys: str) -> Draws:
        return catalogue.trace(album.through(policy.stage, keys, policy.draws // COPIES)["image"])

    for policy in policies():
        theirs = catalogue.trace(np.stack([policy.reference(photo) for _ in range(policy.draws)]))
        ours = drawn_by_flowrun(policy, policy.keys)
        found = differences(policy, ours, theirs)
        shop.at_most(" ".join([f"{policy.stage} against {policy.title}, differences", *found]), len(found), 0)
        if policy.title != "timm's rand-m9-mstd0.5-inc1":
            continue
        # Amounts are hardest to compare where they vary, so that is where the comparison must show its power.
        kept = ours.names != "Equalize"
        planted = {
            "a missing operation": Draws(ours.names[kept], ours.places[kept]),
            "a magnitude of 8.5 for 9": drawn_by_flowrun(policy, policy.keys.replace("= 9", "= 8.5")),
            "a deviation of 1 for 0.5": drawn_by_flowrun(policy, policy.keys.replace("= 0.5", "= 1")),
        }
        for fault, draws in planted.items():
            shop.at_least(f"the same with {fault}, differences", len(differences(policy, draws, theirs)), 1)


def jitter_orders(shop: Workshop, album: Album) -> None:
    """Amounts that clip many levels, since the four would otherwise nearly commute."""
    amounts = {"brightness": 1.7, "contrast": 1.9, "saturation": 2.8, "hue": 0.22}
    photo = album.photos[0]

    def in_order(order: Sequence[str]) -> Levels:
        image = to_floats(photo)
        for key in order:
            image = getattr(v2.functional, f"adjust_{key}")(image, amounts[key])
        return from_floats(image)

    catalogue = Catalogue((" ".join(order), 0, in_order(order)) for order in itertools.permutations(amounts))
    keys = ", ".join(f"{key} = [{amount}, {amount}]" for key, amount in amounts.items())
    ours = catalogue.trace(album.through("torchvision_jitter", keys, 5)["image"]).names
    reference = jitter_policy(**{key: (amount, amount) for key, amount in amounts.items()})
    theirs = catalogue.trace(np.stack([reference(photo) for _ in ours])).names
    shop.at_least("torchvision_jitter, orders seen", len(set(ours) - {UNKNOWN}), 24)
    shop.at_least("torchvision_jitter, p-value of their frequencies", chance_of_frequencies(ours, theirs), LEAST_CHANCE)


def rectangles_and_shares(shop: Workshop) -> None:
    """On black and white images, where every changed pixel shows."""
    black, white = (Image.new("RGB", SIZE, color) for color in ("black", "white"))
    album = Album(shop, [black, white] * (COPIES // 2))
    epochs = 12
    pair = torch.stack([to_floats(black), to_floats(white)])

    def judge(what: str, ours: Numbers, theirs: Numbers) -> None:
        columns = zip(np.atleast_2d(ours.T), np.atleast_2d(theirs.T), strict=True)
        least = min(chance_of_amounts(own, other) for own, other in columns)
        shop.at_least(f"{what}, p-value", least, LEAST_CHANCE)

    def rectangles(results: Iterable[Levels]) -> Numbers:
        boxes = np.array([changed_box(np.asarray(black), result) for result in results])
        return np.hstack([boxes, boxes[:, 2:] - boxes[:, :2]])

    def blacks(stage: str, keys: str) -> Levels:
        return album.through(stage, keys, epochs)["image"][::2]

    def mixed_blacks(mix: Any) -> Levels:
        return np.stack([from_floats(mix(pair, torch.arange(2))[0][0]) for _ in range(epochs * COPIES // 2)])

    erased = blacks("random_erase", "fill = 255")
    erase = v2.RandomErasing(value=1)
    judge(
        "random_erase against RandomErasing(), edges and sides",
        rectangles(erased),
        rectangles(from_floats(erase(pair[0])) for _ in erased),
    )
    judge(
        "cutmix against CutMix(), edges and sides",
        rectangles(blacks("cutmix", "alpha = 1")),
        rectangles(mixed_blacks(v2.CutMix(num_classes=2))),
    )
    judge(
        "mixup against MixUp(alpha=0.2), shares",
        blacks("mixup", "alpha = 0.2")[:, 0, 0, 0],
        mixed_blacks(v2.MixUp(alpha=0.2, num_classes=2))[:, 0, 0, 0],
    )


def each_policy(shop: Workshop) -> None:
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    # Colourful and detailed, so that small amounts differ, and short of black and white, for autocontrast.
    photos = [photo.resize(SIZE) for photo in real_photos(shop, 40, (384, 288))]
    photo = max(photos, key=lambda each: np.asarray(each).std(axis=2).mean()).point(lambda level: 9 + level * 0.93)
    album = Album(shop, [photo] * COPIES)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # more only get in each other's way on so small an image
    operations_and_amounts(shop, album)
    jitter_orders(shop, album)
    rectangles_and_shares(shop)
    torch.set_num_threads(threads)
