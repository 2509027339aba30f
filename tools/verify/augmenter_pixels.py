"""The pixels of each augmenter, against Pillow's or torchvision's.

Each comparison has a slightly wrong reference beside the right one, which must break the bounds.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from album import FILL, FILLED, Album, Levels, Picture, changed_box, from_floats, real_photos, to_floats
from PIL import Image, ImageEnhance, ImageOps
from scipy import ndimage
from torchvision.transforms.v2 import functional
from workshop import Workshop

WIDTH, HEIGHT = 376, 280
FILTERS = {
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "nearest": Image.Resampling.NEAREST,
}

Reference = Callable[[Picture], Picture]


@dataclass(frozen=True)
class Bounds:
    """Of the differences, in levels of 255. `spared` is the share of them that may exceed `largest`."""

    mean: float
    largest: int
    spared: float = 0

    def measure(self, ours: Levels, theirs: Levels) -> tuple[float, float]:
        gaps = np.abs(ours.astype(np.int16) - theirs)
        within = np.cumsum(np.bincount(gaps.ravel())) >= (1 - self.spared) * gaps.size
        return float(gaps.mean()), float(within.argmax())


EXACT = Bounds(0, 0)
SAME_RULE = Bounds(0.02, 1)  # floats round apart now and then
ROUNDED = Bounds(0.25, 1)
TRUNCATED = Bounds(0.6, 1)  # the reference rounds down
OBLIQUE = {
    "bilinear": TRUNCATED,
    "bicubic": Bounds(1.7, 40),  # Pillow warps with a sharper cubic (a = -1) than it resizes with (a = -0.5)
    "nearest": Bounds(0.05, 0, spared=0.003),  # Pillow steps in fixed point, so it may take the pixel next door
}


def judge(shop: Workshop, what: str, ours: Levels, right: Levels, wrong: Levels, bounds: Bounds) -> None:
    if ours.shape != right.shape:
        shop.judge(f"{what}, levels in an array of {ours.shape}", ours.size, False, f"those of {right.shape}")
        return
    mean, largest = bounds.measure(ours, right)
    wrong_mean, _ = bounds.measure(ours, wrong)
    shop.judge(
        f"{what}, mean difference",
        mean,
        mean <= bounds.mean < wrong_mean and largest <= bounds.largest,
        f"at most {bounds.mean:g}, which a wrong reference must exceed: {wrong_mean:.3g}; "
        f"largest {largest:g}, at most {bounds.largest}",
    )


def half_a_pixel_aside(levels: Levels) -> Levels:
    return (levels.astype(np.int16) + np.roll(levels, 1, axis=-2) + 1) // 2


def away_from_the_edge(reference: Reference) -> Levels:
    """Flowrun blends the edge of a moved image with the fill, and Pillow does not."""
    covered = np.asarray(reference(Image.new("RGB", (WIDTH, HEIGHT), "white")))[..., 0] == 255
    return ndimage.minimum_filter(covered, 5) == ndimage.maximum_filter(covered, 5)


def judge_moves(
    shop: Workshop, what: str, album: Album, ours: Levels, moves: Sequence[Reference], bounds: Bounds
) -> None:
    right = np.stack([move(photo) for move, photo in zip(moves, album.photos, strict=True)])
    wrong = half_a_pixel_aside(right)
    if ours.shape == right.shape and bounds != EXACT:
        compared = np.stack([away_from_the_edge(move) for move in moves])
        ours, right, wrong = ours[compared], right[compared], wrong[compared]
    judge(shop, what, ours, right, wrong, bounds)


def warped(
    name: str, angle: float = 0, scale: float = 1, shear: Sequence[float] = (0, 0), shift: Sequence[float] = (0, 0)
) -> Reference:
    """Torchvision turns clockwise."""
    return partial(
        functional.affine,
        angle=-angle,
        translate=list(shift),
        scale=scale,
        shear=list(shear),
        interpolation=FILTERS[name],
        fill=list(FILL),
    )


def resized(name: str, size: tuple[int, int], border: Sequence[int] = (0, 0, 0, 0)) -> Reference:
    return lambda photo: ImageOps.expand(photo.resize(size, FILTERS[name]), tuple(border), FILL)


def fixed_moves() -> Iterator[tuple[str, str, Reference, Bounds]]:
    """A stage, its keys, its reference, and the bounds."""
    for name, resample in FILTERS.items():
        upright = {"bilinear": ROUNDED, "bicubic": Bounds(0.25, 1, spared=0.001), "nearest": EXACT}[name]
        keys = f"filter = '{name}'"
        # At these sizes no new pixel is centred between two old ones, where `nearest` could take either.
        for size in ((224, 160), (528, 416)):
            yield "resize", f"width = {size[0]}, height = {size[1]}, {keys}", resized(name, size), upright
        keys += f", {FILLED}"
        yield "letterbox", f"size = 344, {keys}", resized(name, (344, 256), (0, 44, 0, 44)), upright
        yield "affine", f"scale = [0.5, 0.5], {keys}", resized(name, (188, 140), (94, 70, 94, 70)), upright
        turn = partial(Image.Image.rotate, angle=27, resample=resample, fillcolor=FILL)
        yield "rotate", f"probability = 1, degrees = [27, 27], {keys}", turn, OBLIQUE[name]
        yield "affine", f"scale = [1.31, 1.31], {keys}", warped(name, scale=1.31), OBLIQUE[name]
        yield "affine", f"shear_x = [16, 16], {keys}", warped(name, shear=(16, 0)), OBLIQUE[name]
        yield "affine", f"shear_y = [-16, -16], {keys}", warped(name, shear=(0, -16)), OBLIQUE[name]
        all_three = f"degrees = [-110, -110], scale = [1.4, 1.4], shear_x = [9, 9], {keys}"
        yield "affine", all_three, warped(name, angle=-110, scale=1.4, shear=(9, 0)), OBLIQUE[name]
        if name != "nearest":  # a turn too small to see has flowrun warp, where Pillow can still resize
            zoom = partial(Image.Image.resize, size=(WIDTH, HEIGHT), resample=resample, box=(47, 35, 329, 245))
            slightly = f"degrees = [0.001, 0.001], scale = [{4 / 3}, {4 / 3}], {keys}"
            yield "affine", slightly, zoom, upright
    shrunk = resized("bilinear", (188, 140), (94, 70, 94, 70))
    keys = f"degrees = [27, 27], scale = [0.5, 0.5], {FILLED}"
    yield "affine", keys, lambda photo: warped("bilinear", angle=27)(shrunk(photo)), Bounds(0.25, 3)
    border = [1, 2, 3, 4]
    yield "pad", f"border = {border}, {FILLED}", partial(functional.pad, padding=border, fill=list(FILL)), EXACT


def title(stage: str, keys: str) -> str:
    return f"{stage} {keys.replace(f', {FILLED}', '').replace('probability = 1, ', '')}"


def geometry(shop: Workshop, album: Album) -> None:
    for stage, keys, reference, bounds in fixed_moves():
        ours = album.through(stage, keys)["image"]
        judge_moves(shop, title(stage, keys), album, ours, [reference] * len(ours), bounds)
    boxed = Album(shop, album.photos, boxed=True)
    for name in FILTERS:  # each photo's box tells the shift that it drew
        keys = f"translate = 0.2, filter = '{name}', {FILLED}"
        batch = boxed.through("affine", keys)
        shifts = batch["boxes"].reshape(-1, 2, 2).mean(axis=1) - (WIDTH / 2, HEIGHT / 2)
        moves = [warped(name, shift=shift.tolist()) for shift in shifts]
        judge_moves(shop, title("affine", keys), boxed, batch["image"], moves, OBLIQUE[name])


Recoloring = Callable[[Picture, float], Picture]


def on_floats(change: Recoloring) -> Recoloring:
    """Without the reference's own rounding on the way, which for a hue is to 256 steps."""

    return lambda photo, amount: from_floats(change(to_floats(photo), amount))


def value_times(photo: Picture, factor: float) -> Levels:
    """V is the largest channel. With H and S kept, all three grow by the same factor until it is 255."""
    levels = np.asarray(photo, dtype=float)
    return np.rint(levels * np.minimum(factor, 255 / levels.max(axis=2, keepdims=True).clip(1))).astype(np.uint8)


def grey(photo: Picture, red: float) -> Picture:
    return photo.convert("L", (red, 0.886 - red, 0.114, 0)).convert("RGB")


def equalized(photo: Picture, margin: float) -> Picture:
    counted = Image.new("L", photo.size)
    counted.paste(255, (int(margin), 0, WIDTH, HEIGHT))
    return ImageOps.equalize(photo, counted)


def sharpened(photo: Picture, factor: float) -> Picture:
    return ImageEnhance.Sharpness(photo).enhance(factor)


# A stage, its keys with {0} for the amount, its reference, the right amount, a wrong one, and the bounds.
RECOLORINGS: list[tuple[str, str, Recoloring, float, float, Bounds]] = [
    ("grayscale", "", grey, 0.299, 0.29, SAME_RULE),
    ("solarize", "threshold = [{0}, {0}]", ImageOps.solarize, 100, 101, EXACT),
    ("posterize", "bits = {0}", functional.posterize, 3, 4, EXACT),
    ("gamma", "power = [{0}, {0}]", on_floats(functional.adjust_gamma), 0.7, 0.71, SAME_RULE),
    ("autocontrast", "", lambda photo, cutoff: ImageOps.autocontrast(photo, cutoff), 0, 0.1, SAME_RULE),
    ("equalize", "", equalized, 0, 1, EXACT),
    ("sharpen", "factor = [{0}, {0}]", sharpened, 1.9, 2.1, TRUNCATED),
    ("sharpen", "factor = [{0}, {0}]", on_floats(functional.adjust_sharpness), 0.3, 0.32, SAME_RULE),
    ("color_jitter", "value = [{0}, {0}]", value_times, 1.37, 1.38, SAME_RULE),
    *(
        ("torchvision_jitter", f"{key} = [{{0}}, {{0}}]", on_floats(change), amount, amount + 0.02, bounds)
        for key, change, amounts, bounds in (
            ("brightness", functional.adjust_brightness, (0.63, 1.37), SAME_RULE),
            ("contrast", functional.adjust_contrast, (0.63, 1.37), SAME_RULE),
            ("saturation", functional.adjust_saturation, (0.63, 1.37), SAME_RULE),
            ("hue", functional.adjust_hue, (-0.31, 0.07), SAME_RULE),
        )
        for amount in amounts
    ),
]


def colors(shop: Workshop, album: Album) -> None:
    # Most photos have both black and white, which would leave autocontrast nothing to do.
    dull = Album(shop, [photo.point(lambda level: 20 + level * 3 // 4) for photo in album.photos])
    for stage, pattern, reference, amount, wrong_amount, bounds in RECOLORINGS:
        given = dull if stage == "autocontrast" else album
        keys = pattern.format(amount)
        ours = given.through(stage, ", ".join(filter(None, ["probability = 1", keys])))["image"]
        right, wrong = (np.stack([reference(photo, each) for photo in given.photos]) for each in (amount, wrong_amount))
        judge(shop, f"{stage} {keys}".strip(), ours, right, wrong, bounds)


def erasing(shop: Workshop, album: Album) -> None:
    ours = album.through("random_erase", f"probability = 1, {FILLED}")["image"]
    color = torch.tensor(FILL, dtype=torch.uint8)[:, None, None]

    def erased(photo: Picture, result: Levels, aside: int) -> Levels:
        left, top, right, bottom = changed_box(np.asarray(photo), result)
        covered = functional.erase(
            functional.pil_to_tensor(photo), top, left + aside, bottom - top, right - left, color
        )
        return covered.permute(1, 2, 0).numpy()

    right, wrong = (
        np.stack([erased(photo, result, aside) for photo, result in zip(album.photos, ours, strict=True)])
        for aside in (0, 1)
    )
    judge(shop, "random_erase", ours, right, wrong, EXACT)


def mixing(shop: Workshop, album: Album) -> None:
    """The neighbour and its share are those that the batch's labels state."""
    batch = album.through("mixup", "alpha = 1")
    right, wrong = (
        np.stack(
            [
                Image.blend(photo, album.photos[other], float(share) + error)
                for photo, other, share in zip(album.photos, batch["mixed_labels"], batch["mixed_share"], strict=True)
            ]
        )
        for error in (0, 0.02)
    )
    judge(shop, "mixup", batch["image"], right, wrong, TRUNCATED)

    batch = album.through("cutmix", "alpha = 1")
    pasted: dict[int, list[Picture]] = {0: [], 1: []}
    share_gaps = []
    for photo, result, other, share in zip(
        album.photos, batch["image"], batch["mixed_labels"], batch["mixed_share"], strict=True
    ):
        box = changed_box(np.asarray(photo), result)
        patch = album.photos[other].crop(box)
        share_gaps.append(abs(math.prod(patch.size) / (WIDTH * HEIGHT) - share))
        for aside, pictures in pasted.items():
            pictures.append(photo.copy())
            pictures[-1].paste(patch, (box[0] + aside, box[1]))
    judge(shop, "cutmix", batch["image"], np.stack(pasted[0]), np.stack(pasted[1]), EXACT)
    shop.at_most("cutmix, the label's share against the rectangle's", max(share_gaps), 1e-6)


def each_operation(shop: Workshop) -> None:
    album = Album(shop, real_photos(shop, 8, (WIDTH, HEIGHT)))
    for part in (geometry, colors, erasing, mixing):
        part(shop, album)
