"""What entry points into JPEG files gain from the second epoch on, and the memory that they take."""

import json
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import turns
from contenders import WARM_UP_IMAGES, recipe_words
from photos import Photos, numbered_copy
from verdicts import as_factor

LEAST_FACTOR = 1.3
MOST_BYTES = 2000
COPIES = 3000
MOST_DISK_BYTES = 2 << 30
WITHOUT = "train.decoder.entry_points=false"


def write_copies(photos: Photos, root: Path) -> int:
    """Returns how many there are."""
    count = min(COPIES, int(MOST_DISK_BYTES / photos.mean_bytes))
    (root / "JPEGImages").mkdir(parents=True)
    (root / "Annotations").mkdir()
    for number, file in enumerate(islice(cycle(sorted(photos.images.iterdir())), count)):
        (root / "JPEGImages" / f"{number}.jpg").write_bytes(numbered_copy(file.read_bytes(), number))
        (root / "Annotations" / f"{number}.xml").symlink_to(photos.root / "Annotations" / f"{file.stem}.xml")
    return count


def epoch_rates(lines: Iterable[str], count: int, epochs: int) -> list[turns.Report]:
    """From the lines of `flowrun bench --progress`, which count from the end of its warm-up.

    An epoch is timed from the line that follows its start to the one that follows its end.
    """
    reports: list[turns.Report] = []
    samples, seconds = 0, 0.0
    for line in lines:
        now = json.loads(line)
        if now["samples"] + WARM_UP_IMAGES >= (len(reports) + 1) * count:
            reports.append({"samples_per_second": (now["samples"] - samples) / (now["seconds"] - seconds)})
            samples, seconds = now["samples"], now["seconds"]
            if len(reports) == epochs:
                break
    return reports


def run_epochs(program: Path, data: Path, count: int, epochs: int, *settings: str) -> list[turns.Report]:
    flags = ["--progress", "--seconds", "86400"]
    words = turns.pinned([program, "bench", *recipe_words("resnet224", data, 1, settings), *flags], 1)
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors, text=True) as process:
            try:
                reports = epoch_rates(process.stdout or (), count, epochs)
            finally:
                process.kill()
        if len(reports) < epochs:
            errors.seek(0)
            raise turns.TurnFailed(f"{shlex.join(words)}\nended in epoch {len(reports) + 1}:\n{errors.read().rstrip()}")
    return reports


def run_one_epoch(data: Path, *settings: str) -> turns.Report:
    """Batches of one keep the buffers small, whose number varies from run to run."""
    words = recipe_words("resnet224", data, 1, ["run.epochs=1", "train.batcher.size=1", *settings])
    return turns.run([turns.PROGRAMS / "flowrun", "run", *words], 1)


def measure(photos: Photos, rounds: int, before: Path | None) -> Iterator[str]:
    data, program = photos.root / "copies", turns.PROGRAMS / "flowrun"
    count = write_copies(photos, data)
    runs = {
        "without": partial(run_epochs, program, data, count, 1, WITHOUT),
        "with": partial(run_epochs, program, data, count, 3),
    }
    if before:
        runs["before"] = partial(run_epochs, before, data, count, 1)
    results = turns.in_turns(runs, rounds)
    by_epoch = {name: list(zip(*epochs, strict=True)) for name, epochs in results.items()}
    yardsticks = {"without entry points": by_epoch["without"][0]}
    if before:
        yardsticks["the program of --before"] = by_epoch["before"][0]

    yield f"{f'ResNet recipe, {count:,} distinct copies':<38}{'images/s':>9}"
    for title, reports in yardsticks.items():
        yield f"  {title:<36}{turns.figure(reports).median:>9,.0f}"
    for epoch, ours in enumerate(by_epoch["with"], 1):
        yield f"  {f'with entry points, epoch {epoch}':<36}{turns.figure(ours).median:>9,.0f}"
        for title, theirs in yardsticks.items():
            judged = epoch > 1 and title == list(yardsticks)[-1]
            yield f"    / {title:<41} {as_factor(turns.ratio(ours, theirs), LEAST_FACTOR if judged else None)}"

    one_epoch = {"with": partial(run_one_epoch, data), "without": partial(run_one_epoch, data, WITHOUT)}
    pair = turns.in_turns(one_epoch, rounds)
    each = turns.summarize(
        (ours["private_memory_bytes"] - theirs["private_memory_bytes"]) / count
        for ours, theirs in zip(*pair.values(), strict=True)
    )
    yield (
        f"  memory of entry points: {each.median:,.0f} bytes an image ({each.least:,.0f} to {each.most:,.0f})"
        f"  target at most {MOST_BYTES:,}: {'met' if each.median <= MOST_BYTES else 'MISSED'}"
    )
