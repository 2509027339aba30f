"""What flowrun.DataLoader makes of a transform, against what the transform itself makes of the same photos."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import albumentations
import numpy as np
import torch
import torchvision
from album import FILL, Picture
from augmenter_draws import LEAST_CHANCE, Numbers, chance_of_amounts
from flowrun.transforms import Translator, open_image
from PIL import Image
from timm.data import create_transform
from torchvision import transforms as v1
from torchvision.transforms import v2
from workshop import Workshop

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BILINEAR, BICUBIC = v1.InterpolationMode.BILINEAR, v1.InterpolationMode.BICUBIC
PHOTOS = 60
DRAWS = 2000
SIDE = 48

Transform = Callable[[Any], Any]


def levels_of(image: Any) -> Numbers:
    """As [3, H, W]. Floats have been normalised."""
    if not isinstance(image, torch.Tensor):
        return np.asarray(image, dtype=float).transpose(2, 0, 1)
    values = image.as_subclass(torch.Tensor).numpy().astype(float)
    return (
        255 * (values * np.reshape(STD, (3, 1, 1)) + np.reshape(MEAN, (3, 1, 1)))
        if image.is_floating_point()
        else values
    )


def natively(transform: Transform, images: Iterator[Any]) -> list[Numbers]:
    results = []
    with Translator() as translator:
        for key, image in enumerate(images):
            translator.begin_sample(key)
            results.append(levels_of(transform(image)))
    reports = translator.report()
    if not reports or any(step.reason for report in reports for step in report.steps):
        raise SystemExit(f"{transform} is not wholly native: {reports}")
    return results


def without_draws() -> Iterator[tuple[str, Transform]]:
    for side in (224, 64, 16):  # for the small ones, the decoder shrinks by 2, 4 and 8
        for mode in (BILINEAR, BICUBIC):
            steps = [v1.Resize(side * 8 // 7, mode), v1.CenterCrop(side), v1.ToTensor(), v1.Normalize(MEAN, STD)]
            yield f"Resize and CenterCrop({side}), {mode.value}", v1.Compose(steps)
    floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    yield "v2 on tensors", v2.Compose([v2.ToImage(), v2.Resize(232), v2.CenterCrop(224), *floats])
    yield "v2 on floats", v2.Compose([v2.ToImage(), *floats, v2.Resize((150, 200))])
    yield (
        "Resize with max_size, and a CenterCrop that pads",
        v1.Compose([v1.Resize(150, max_size=201), v1.CenterCrop(181)]),
    )
    yield "two Resizes", v1.Compose([v1.Resize(200), v1.Resize((160, 160))])
    yield "weights.transforms()", torchvision.models.ResNet50_Weights.IMAGENET1K_V2.transforms()
    yield "timm's evaluation", create_transform(224, interpolation="bicubic", crop_pct=0.95)
    yield "timm's evaluation for its prefetcher", create_transform(224, crop_mode="squash", use_prefetcher=True)


def pixels(shop: Workshop) -> None:
    every = sorted((shop.data / "flowers").glob("*/*/*.jpg"))
    files = [*every[:: len(every) // PHOTOS], *sorted((shop.data / "exif").glob("*.jpg"))]
    photos = [Image.open(file).convert("RGB") for file in files]
    for title, transform in without_draws():
        pairs = list(
            zip(natively(transform, map(open_image, files)), map(levels_of, map(transform, photos)), strict=True)
        )
        gap = float(np.mean([np.abs(ours - theirs).mean() for ours, theirs in pairs]))
        aside = float(np.mean([np.abs(ours - np.roll(theirs, 1, axis=2)).mean() for ours, theirs in pairs]))
        wanted = f"at most 1, which a reference that is one pixel aside must exceed: {aside:.3g}"
        shop.judge(f"{title}, mean difference", gap, gap <= 1 < aside, wanted)


@dataclass
class Family:
    """`make` gives the transform for some arguments. Each of the `faults` changes one of them, and must be noticed."""

    title: str
    make: Callable[..., Transform]
    faults: list[dict[str, Any]]
    on_photo: bool = False  # or else on ramps, whose levels tell where each pixel has come from
    slack: float = 0.5  # levels. Pillow rounds each change of colours down.


def around(library: Any, name: str, *before: Any, **usual: Any) -> Callable[..., Transform]:
    return lambda **changes: library.Compose([*before, getattr(library, name)(**{**usual, **changes})])


def cropping_albumentations(p: float = 0.3) -> Transform:
    steps = [albumentations.RandomCrop(40, 50), albumentations.HorizontalFlip(p=p), albumentations.Normalize(MEAN, STD)]
    transform = albumentations.Compose([*steps, albumentations.ToTensorV2()])
    for step in steps:
        step.set_random_seed(random.getrandbits(32))
    return lambda image: transform(image=np.asarray(image))["image"]


def families() -> Iterator[Family]:
    for library, version in ((v1, "v1"), (v2, "v2")):
        make, resize = partial(around, library), library.Resize((SIDE, SIDE + 16))
        floats = [resize, v1.ToTensor(), library.Normalize(MEAN, STD)]
        for family in (
            Family(
                "RandomResizedCrop",
                make("RandomResizedCrop", size=SIDE, scale=(0.1, 0.8), ratio=(0.6, 1.3)),
                [{"scale": (0.2, 0.8)}, {"ratio": (1 / 1.3, 1 / 0.6)}],
            ),
            Family(
                "RandomCrop",
                make("RandomCrop", resize, size=(60, 40), padding=(1, 2, 9, 4), pad_if_needed=True, fill=FILL),
                [{"padding": (9, 2, 1, 4)}],
            ),
            Family("RandomHorizontalFlip", make("RandomHorizontalFlip", resize, p=0.3), [{"p": 0.42}]),
            Family("RandomRotation", make("RandomRotation", resize, degrees=(-10, 40)), [{"degrees": (-10, 33)}]),
            Family(
                "RandomErasing",
                make("RandomErasing", *floats, p=0.7, ratio=(0.5, 3)),
                [{"p": 0.58}, {"scale": (0.02, 0.25)}, {"ratio": (1 / 3, 2)}],
            ),
            Family(
                "ColorJitter",
                make("ColorJitter", resize, brightness=0.2, contrast=0.4, saturation=0.4, hue=0.05),
                [{"brightness": 0.35}, {"contrast": 0.1}, {"hue": 0.12}],
                on_photo=True,
                slack=2,
            ),
            Family(
                "RandAugment",
                make("RandAugment", resize, magnitude=6, num_magnitude_bins=11, interpolation=BILINEAR),
                [{"magnitude": 4}, {"num_ops": 1}, {"fill": 128}],
                on_photo=True,
                slack=1.5,
            ),
            Family(
                "TrivialAugmentWide on tensors",
                make("TrivialAugmentWide", resize, library.PILToTensor()),
                [{"num_magnitude_bins": 2}, {"fill": 128}],
                on_photo=True,
                slack=1,
            ),
        ):
            family.title = f"{version} {family.title}"
            yield family
    timm = partial(create_transform, SIDE, is_training=True, interpolation="random", color_jitter=None)
    yield Family("timm's crop and erasing", partial(timm, re_prob=0.5), [{"scale": (0.2, 1)}, {"re_prob": 0.35}])
    whole = partial(timm, scale=(1, 1), hflip=0)
    yield Family("timm's random filter", whole, [{"interpolation": "bicubic"}], on_photo=True, slack=0.2)
    yield Family(
        "timm's ColorJitter with a chance",
        partial(whole, color_jitter=0.4, color_jitter_prob=0.7),
        [{"color_jitter_prob": 1}],
        on_photo=True,
        slack=2,
    )
    yield Family(
        "timm's rand-m7-mstd0.5-inc1",
        partial(whole, auto_augment="rand-m7-mstd0.5-inc1"),
        [{"auto_augment": policy} for policy in ("rand-m3-mstd0.5-inc1", "rand-m7-n3-mstd0.5-inc1", "rand-m7-mstd0.5")],
        on_photo=True,
        slack=1.5,
    )
    yield Family("Albumentations' RandomCrop and flip", cropping_albumentations, [{"p": 0.42}])


def features(levels: Numbers) -> Numbers:
    """All in levels: the means of the quarters, the slopes between them, contrast, sharpness, and what is filled."""
    _, height, width = levels.shape
    quarters = levels.reshape(3, 2, height // 2, 2, width // 2).mean(axis=(2, 4))
    slopes = [np.diff(quarters, axis=axis).mean(axis=(1, 2)) for axis in (1, 2)]
    sharpness = [np.abs(np.diff(levels, axis=axis)).mean() for axis in (1, 2)]
    erased = (np.abs(levels - 255 * np.reshape(MEAN, (3, 1, 1))) < 0.01).all(axis=0)
    colors = np.diff(levels, axis=0).mean(axis=(1, 2))
    spans = [255 * erased.any(axis=axis).mean() for axis in (0, 1)]
    return np.concatenate([quarters.ravel(), *slopes, levels.std(axis=(1, 2)), sharpness, colors, spans])


def least_chance(family: Family, transform: Transform, image: Picture, theirs: Numbers) -> float:
    """Over all features, with Bonferroni's correction."""
    ours = np.array([features(levels) for levels in natively(transform, (image for _ in range(DRAWS)))])
    chances = [chance_of_amounts(*pair, family.slack) for pair in zip(ours.T, theirs.T, strict=True)]
    return min(1.0, min(chances) * len(chances))


def draws(shop: Workshop, family: Family) -> None:
    if family.on_photo:
        photo = Image.open(min((shop.data / "flowers" / "train" / "tulips").glob("*.jpg")))
        image = photo.convert("RGB").resize((96, 72))
    else:
        rows, columns = np.mgrid[:72, :96]
        image = Image.fromarray(np.dstack([20 + 2 * columns, 20 + 3 * rows, 0 * rows + 200]).astype(np.uint8))
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    transform = family.make()
    theirs = np.array([features(levels_of(transform(image))) for _ in range(DRAWS)])
    shop.at_least(f"{family.title}, p", least_chance(family, transform, image, theirs), LEAST_CHANCE)
    for fault in family.faults:
        chance = least_chance(family, family.make(**fault), image, theirs)
        shop.at_most(f"{family.title}, p with the planted fault {fault}", chance, LEAST_CHANCE)


def detailed_photo(shop: Workshop) -> None:
    """Thirty-six photos side by side, at the sizes where the decoder's shrinking blurs most."""
    file, sheet = shop.new_folder() / "sheet.jpg", Image.new("RGB", (2403, 1805))
    for number, photo in enumerate(sorted((shop.data / "voc100" / "JPEGImages").glob("*.jpg"))[:36]):
        sheet.paste(Image.open(photo), (number % 6 * 400, number // 6 * 300))
    sheet.save(file, quality=90)
    for factor in (4, 6, 8, 12, 16, 24):
        transform = v1.Compose([v1.Resize(1800 // factor, BICUBIC)])
        (ours,) = natively(transform, iter([open_image(file)]))
        gap = np.abs(ours - levels_of(transform(Image.open(file)))).mean()
        shop.at_most(f"a detailed photo shrunk by {factor}, mean difference", float(gap), 1)


def against_their_libraries(shop: Workshop) -> None:
    pixels(shop)
    detailed_photo(shop)
    for family in families():
        draws(shop, family)
