"""The settings of graphs/bench_segment512.toml, and its random choices for a peer that crops first."""

from random import Random

from recipes import Color, Photo, Plan, Rectangle, visible

SCALE = (0.5, 2.0)
JITTER = (0.4, 0.4, 0.4, 0.1)  # brightness, contrast, saturation and hue
IGNORED = 255


def mask_file(photo: Photo) -> str:
    root, _, name = photo.file.rpartition("/JPEGImages/")
    return f"{root}/SegmentationClass/{name.removesuffix('.jpg')}.png"


def plan_segment(photo: Photo, size: int, random: Random) -> Plan:
    side = round(size / random.uniform(*SCALE))  # of the crop, in the photo's pixels

    def along(length: int) -> tuple[int, int, int, int]:
        return visible(random.randint(min(length - side, 0), max(length - side, 0)), side, length, size)

    left, width, placed_left, placed_width = along(photo.width)
    top, height, placed_top, placed_height = along(photo.height)
    place = Rectangle(placed_left, placed_top, placed_width, placed_height)
    return Plan(photo, Rectangle(left, top, width, height), place, random.random() < 0.5, Color(), [], [])
