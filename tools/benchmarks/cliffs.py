"""Times, on one thread, what each augmenter, a cache of any size and entry points do to a recipe's speed."""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cliffs_augmenters
import cliffs_entry_points
import turns
from contenders import WARM_UP_IMAGES, run_flowrun
from data_path import describe
from photos import BadFolder, Photos, gather
from verdicts import as_share

PARTS = ("augmenters", "cache", "entry-points")
LEAST_SHARE_WITH_CACHE = 0.97

# A difference of 3% needs more rounds than the others do.
CACHE_ROUNDS_FACTOR = 3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench cliffs", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="JPEGs, at any depth; the augmenters also need Pascal VOC annotations")
    add("--rounds", type=int, default=turns.LEAST_ROUNDS, help="at least %(default)s; the cache gets 3 times as many")
    add("--seconds", type=float, default=0.4, help="of each turn, after its warm-up (default: %(default)s)")
    add("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=f"of {', '.join(PARTS)}")
    add("--before", type=Path, metavar="PROGRAM", help="another build's flowrun, to judge entry points against")
    options = parser.parse_args()
    if options.rounds < turns.LEAST_ROUNDS:
        parser.error(f"--rounds is {options.rounds}; a median of fewer than {turns.LEAST_ROUNDS} means little")
    if options.seconds <= 0:
        parser.error("--seconds must be above 0")
    if options.before and not (options.before.is_file() and os.access(options.before, os.X_OK)):
        parser.error(f"--before is {options.before}, which is not a program")
    return options


def images_kept(report: turns.Report, count: int) -> int:
    for finding in report["findings"]:
        if finding["kind"] == "cache_full":
            return int(re.findall(r"after (\d+) images", finding["message"])[0])
    return count


def measure_caches(photos: Photos, rounds: int, seconds: float) -> Iterator[str]:
    everything = photos.count * (3 * photos.mean_pixels + photos.mean_bytes)
    sizes = {"nothing": 1, "no cache": None, "a tenth": everything / 10, "half": everything / 2, "all": 2 * everything}
    runs = {}
    for title, size in sizes.items():
        settings = [f'train.cache={{stage="cache", after="decoder", size={int(size)}}}'] if size else []
        runs[title] = partial(run_flowrun, "resnet224", photos.root, 1, seconds, settings)
    reports = turns.in_turns(runs, rounds)
    yardstick, key = reports.pop("no cache"), "cpu_seconds_per_sample"

    yield f"{'ResNet recipe, with room in a cache for':<42}{'CPU ms/image':>12}  of the speed; {rounds} rounds"
    yield f"  {'no cache':<40}{1e3 * turns.figure(yardstick, key).median:>12.3f}"
    for title, ours in reports.items():
        held = f"{title} ({images_kept(ours[0], photos.count)} of {photos.count} kept)"
        share = as_share(turns.ratio(yardstick, ours, key), LEAST_SHARE_WITH_CACHE)
        yield f"  {held:<40}{1e3 * turns.figure(ours, key).median:>12.3f} {share}"


def main(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(prefix="flowrun-bench-") as scratch:
        photos = gather(options.folder, WARM_UP_IMAGES, Path(scratch))
        if "augmenters" in options.only and not photos.has_boxes:
            raise BadFolder(
                f"{options.folder} has no Pascal VOC boxes, which the SSD recipe needs\n"
                "  `--only cache entry-points` runs without them"
            )
        before = options.before and options.before.resolve()
        parts = {
            "augmenters": cliffs_augmenters.measure(photos, options.rounds, options.seconds),
            "cache": measure_caches(photos, CACHE_ROUNDS_FACTOR * options.rounds, options.seconds),
            "entry-points": cliffs_entry_points.measure(photos, options.rounds, before),
        }
        print(*describe(options, photos), "Ratios are taken within each round.", sep="\n", flush=True)
        for name, lines in parts.items():
            if name in options.only:
                print("", *lines, sep="\n", flush=True)


if __name__ == "__main__":
    try:
        main(parse_arguments())
    except (BadFolder, turns.TurnFailed) as error:
        print(f"tools/bench cliffs: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, BadFolder) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
