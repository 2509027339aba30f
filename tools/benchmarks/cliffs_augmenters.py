"""What each augmenter alone leaves of the SSD recipe's speed."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import turns
from contenders import run_flowrun
from photos import Photos
from verdicts import as_share

LEAST_SHARE = 0.5
NOT_JUDGED = {"blur"}

# The recipe has `normalize` already, and `cache` has a part of its own.
NO_AUGMENTERS = {"cache", "normalize"}

# Where the defaults or the example would change nothing, or leave so few pixels that the stage would seem free.
PARAMETERS = {
    "affine": "degrees=[-10, 10], scale=[0.5, 1.5], translate=0.1",
    "center_crop": "size=288",
    "letterbox": "size=320",
    "mosaic": "size=300",
    "pad": "border=10",
    "resize": "size=320",
}

# A batch needs one size, so these are followed by a second `resize`.
OF_ANY_SIZE = {"expand", "iou_crop", "random_crop"}

# The yardstick has a turn for this many others, so that no ratio spans more than a few seconds.
GROUP = 6


@dataclass(frozen=True)
class Variant:
    title: str
    settings: tuple[str, ...]
    least: float | None = LEAST_SHARE
    mixes_labels: bool = False


def variant(stage: dict[str, Any]) -> Variant:
    """`stage` is an entry of `flowrun stages --json`."""
    name = stage["name"]
    keys = [f'stage="{name}"', 'after="resize"']
    if any(parameter["name"] == "probability" for parameter in stage.get("parameters", ())):
        keys.append("probability=1")
    for line in PARAMETERS.get(name, stage.get("example", "")).splitlines():
        if name not in PARAMETERS and line.startswith("size"):
            keys.append("size=300")
        elif not line.startswith("probability"):
            keys.append(line)
    settings = [f"train.extra={{{', '.join(keys)}}}"]
    if name in OF_ANY_SIZE:
        settings.append('train.again={stage="resize", after="extra", size=300}')
    title = name + ", and `resize` again" * (name in OF_ANY_SIZE)
    least = None if name in NOT_JUDGED else LEAST_SHARE
    return Variant(title, tuple(settings), least, "pair_transform" in stage["abilities"])


def variants(stages: list[dict[str, Any]]) -> list[Variant]:
    turned_first = Variant(
        "rotate, after the decoder", ('train.extra={stage="rotate", after="decoder", probability=1}',)
    )
    augmenters = [each for each in stages if "image" in each.get("needs", ()) and each["name"] not in NO_AUGMENTERS]
    return [turned_first, *map(variant, augmenters)]


def shipped_stages() -> list[dict[str, Any]]:
    command: turns.Command = [turns.PROGRAMS / "flowrun", "stages", "--json"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode != 0:
        raise turns.TurnFailed(f"`flowrun stages` ended with status {finished.returncode}:\n{finished.stderr.rstrip()}")
    return list(json.loads(finished.stdout))


def measure(photos: Photos, rounds: int, seconds: float) -> Iterator[str]:
    found = variants(shipped_stages())
    with_boxes = [each for each in found if not each.mixes_labels]
    groups: list[tuple[list[str], list[Variant]]] = [
        ([], with_boxes[first : first + GROUP]) for first in range(0, len(with_boxes), GROUP)
    ]
    by_class = [
        f"train.voc_reader={{stage=\"folder_reader\", root='{photos.link_by_class()}', shuffle=true}}",
        'train.iou_crop={stage="random_crop"}',
    ]
    groups.append((by_class, [each for each in found if each.mixes_labels]))
    runs = {}
    for number, (base, members) in enumerate(groups):
        middle = len(members) // 2
        for each in (*members[:middle], None, *members[middle:]):
            settings = [*base, *(each.settings if each else ())]
            runs[number, each] = partial(run_flowrun, "ssd300", photos.root, 1, seconds, settings)
    reports = turns.in_turns(runs, rounds)

    yield f"{'One augmenter after `resize`':<38}{'images/s':>9}  of the SSD recipe's speed"
    for number, (base, members) in enumerate(groups):
        yardstick = reports[number, None]
        if number == 0 or base:
            title = "none, with classes and `random_crop`" if base else "none"
            yield f"  {title:<36}{turns.figure(yardstick).median:>9,.0f}"
        for each in members:
            ours = reports[number, each]
            share = as_share(turns.ratio(ours, yardstick), each.least)
            yield f"  {each.title:<36}{turns.figure(ours).median:>9,.0f} {share}"
