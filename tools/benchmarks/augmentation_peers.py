"""The libraries in `tools/bench augmentation`, and where each departs from a recipe."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Library:
    name: str  # It is run by peers/augment_NAME.py.
    title: str
    departures: dict[str, str]  # by the recipes that it can express
    shows_all_forms: bool = False  # where they differ in more than speed


@dataclass(frozen=True)
class Target:
    title: str
    reference: str  # the library that people run the recipe with
    factor: float
    over_the_fastest: float = 2


RAND, TRIVIAL, MOSAIC, SEGMENT = "randaugment224", "trivialaugment224", "mosaic640", "segment512"
TARGETS = {
    RAND: Target("RandAugment", "timm", 4),
    TRIVIAL: Target("TrivialAugment", "torchvision", 3.5),
    MOSAIC: Target("Mosaic", "ultralytics", 3),
    SEGMENT: Target("Segmentation", "albumentations", 2.5, over_the_fastest=2.5),
}

LIBRARIES = (
    Library("timm", "timm", {RAND: "none"}),
    Library(
        "torchvision",
        "torchvision v2",
        {
            RAND: "its own 14 operations, without noise in the magnitude; on tensors, warps are bilinear",
            TRIVIAL: "none",
            SEGMENT: "crops first, and leaves the padding uncoloured; masks are uint8",
        },
    ),
    Library(
        "ultralytics",
        "Ultralytics",
        {
            MOSAIC: "partners come from its last 128 decoded photos, and no antialiasing; it hardly decodes a folder "
            "that fits in that buffer, so `a long list` names the photos over and over, to 1,024 or more"
        },
        shows_all_forms=True,
    ),
    Library(
        "albumentations",
        "Albumentations",
        {
            RAND: "the policy is built from its nearest transforms, with uniform magnitudes; no antialiasing",
            TRIVIAL: "the policy is built from its nearest transforms; no antialiasing",
            MOSAIC: "its own layout, on a canvas of 640 instead of 1,280; partners come from the last 32 decoded "
            "photos; saturation and value are shifted, not scaled; no antialiasing",
            SEGMENT: "no antialiasing; masks are uint8; where it crops first, it leaves the padding uncoloured",
        },
    ),
    Library(
        "dali",
        "DALI",
        {
            RAND: "warps are bilinear and fill with grey; no noise in the magnitude; saturation is a matrix in YIQ",
            TRIVIAL: "saturation is a matrix in YIQ",
            MOSAIC: "fused by hand, with no canvas; colour is a matrix in YIQ",
        },
    ),
    Library(
        "opencv",
        "OpenCV",
        {
            RAND: "antialiases with a Gaussian",
            TRIVIAL: "antialiases with a Gaussian",
            MOSAIC: "no canvas; partners come from the last 32 decoded photos; antialiases with a Gaussian",
        },
    ),
)


def offline_variables(scratch: Path) -> dict[str, str]:
    """With these no library looks for updates, downloads, reports its use or touches the user's settings."""
    return {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(scratch),
        "MPLCONFIGDIR": str(scratch),
        "NO_ALBUMENTATIONS_UPDATE": "1",
        "HF_HUB_OFFLINE": "1",
    }
