"""Times RandAugment, TrivialAugment, mosaic and segmentation in flowrun and in the fastest forms of its peers."""

import argparse
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import residents
import turns
from augmentation_peers import LIBRARIES, MOSAIC, SEGMENT, TARGETS, Library, offline_variables
from contenders import HERE, WARM_UP_IMAGES, Track, install_peers, run_flowrun
from data_path import describe
from photos import BadFolder, gather
from verdicts import as_factor

# A form's trial is two turns of half the length, and the better one counts.
TRIAL_ROUNDS = 2


class Entry(NamedTuple):
    library: str
    title: str


FLOWRUN = Entry("flowrun", "flowrun")
FIRST_EPOCH = Entry("flowrun", "flowrun, without entry points")

Turn = Callable[[int, float], turns.Report]  # on that many threads, for that many seconds


def parse_arguments() -> argparse.Namespace:
    names = ["flowrun", *(library.name for library in LIBRARIES)]
    cores = len(turns.available_cores())
    parser = argparse.ArgumentParser(prog="tools/bench augmentation", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="JPEGs, at any depth; the mosaic needs Pascal VOC's files too, and segment512 COCO's")
    add("--threads", type=int, nargs="+", default=[1, 2][:cores], metavar="N", help="and as many cores (default: 1 2)")
    add("--rounds", type=int, default=turns.LEAST_ROUNDS, help="at least %(default)s, the default")
    add("--seconds", type=float, default=0.7, help="of each turn, after its warm-up (default: %(default)s)")
    usual = [recipe for recipe in TARGETS if recipe != SEGMENT]
    recipes = f"of {', '.join(TARGETS)} (default: all but {SEGMENT})"
    add("--recipes", nargs="+", choices=TARGETS, default=usual, metavar="NAME", help=recipes)
    add("--only", nargs="+", choices=names, default=names, metavar="NAME", help=f"of {', '.join(names)}")
    options = parser.parse_args()
    if options.rounds < turns.LEAST_ROUNDS:
        parser.error(f"--rounds is {options.rounds}; a median of fewer than {turns.LEAST_ROUNDS} means little")
    if options.seconds <= 0:
        parser.error("--seconds must be above 0")
    if not all(1 <= threads <= cores for threads in options.threads):
        parser.error(f"--threads must be from 1 to {cores}, the cores at hand")
    return options


def fastest_form(forms: dict[Entry, Turn], threads: int, seconds: float) -> dict[Entry, Turn]:
    trials = turns.in_turns({entry: partial(turn, threads, seconds) for entry, turn in forms.items()}, TRIAL_ROUNDS)
    rates = {entry: turns.figure(reports).most for entry, reports in trials.items()}
    print("trial: " + "; ".join(f"{entry.title} {rate:,.0f}/s" for entry, rate in rates.items()), file=sys.stderr)
    fastest = max(rates, key=lambda entry: rates[entry])
    return {fastest: forms[fastest]}


def paint_masks(folder: Path, track: Track) -> None:
    annotations = sorted(folder.rglob("instances*.json"))
    if not annotations:
        raise BadFolder(f"{folder} has no instances*.json of COCO's, from which {SEGMENT} paints its masks")
    script = HERE / "peers" / "paint_masks.py"
    command: turns.Command = [track.peers / "bin" / "python", "-Es", script, track.photos.index, annotations[0]]
    painted = subprocess.run(command, capture_output=True, text=True, check=False)
    if painted.returncode != 0:
        raise BadFolder(f"the masks could not be painted:\n{painted.stderr.rstrip()}")


def enter_peers(
    options: argparse.Namespace, track: Track, libraries: list[Library], stack: ExitStack
) -> dict[str, dict[Entry, Turn]]:
    """By recipe. The peers stay until the stack is closed."""
    variables = track.peer_variables() | offline_variables(track.photos.root)
    waiting = {}
    for library in libraries:
        script = HERE / "peers" / f"augment_{library.name}.py"
        command: turns.Command = [track.peers / "bin" / "python", "-Es", script, track.photos.index]
        waiting[library.name] = stack.enter_context(residents.started(command, variables))
    # All imports end before the first trial starts.
    offers = {name: resident.answer() for name, resident in waiting.items()}
    entries: dict[str, dict[Entry, Turn]] = {recipe: {} for recipe in options.recipes}
    for recipe in entries:
        for library in libraries:
            forms: dict[Entry, Turn] = {
                Entry(library.name, f"{library.title}, {form}"): partial(waiting[library.name].run, recipe, form)
                for form in offers[library.name].get(recipe, ())
            }
            if len(forms) > 1 and not library.shows_all_forms:
                forms = fastest_form(forms, min(options.threads), options.seconds / 2)
            entries[recipe] |= forms
    return entries


def targets(recipe: str, reports: dict[Entry, list[turns.Report]]) -> list[str]:
    peers = [entry for entry in reports if entry.library != "flowrun"]
    if FLOWRUN not in reports:
        return []
    target, lines = TARGETS[recipe], []
    references = [entry for entry in peers if entry.library == target.reference]
    goals = (("reference", references, target.factor), ("fastest peer", peers, target.over_the_fastest))
    for kind, entries, least in goals:
        if entries:
            fastest = max(entries, key=lambda entry: turns.figure(reports[entry]).median)
            times = turns.ratio(reports[FLOWRUN], reports[fastest])
            lines.append(f"  {as_factor(times, least)}; over the {kind} ({fastest.title})")
    return lines


def table(recipe: str, threads: int, reports: dict[Entry, list[turns.Report]]) -> str:
    title = f"{TARGETS[recipe].title}, {threads} thread{'s' * (threads > 1)}"
    lines = [f"{title:<40}{'images/s':>9}{'spread':>8}{'CPU ms/image':>14}" + "  flowrun is" * (FLOWRUN in reports)]
    for entry, theirs in reports.items():
        rate, cpu = turns.figure(theirs), turns.figure(theirs, "cpu_seconds_per_sample")
        times = as_factor(turns.ratio(reports[FLOWRUN], theirs)) if FLOWRUN in reports and entry != FLOWRUN else ""
        lines.append(f"  {entry.title:<38}{rate.median:>9,.0f}{rate.spread:>8.0%}{1e3 * cpu.median:>14.2f}{times}")
    return "\n".join(lines + targets(recipe, reports))


def notes(recipes: list[str], libraries: list[Library]) -> str:
    lines = [
        "Ratios are taken within each round. flowrun's warm-up reads about an epoch, so it has entry points into "
        "each JPEG; the row without them is what a first epoch gets.",
        "Unlike flowrun, peers carry no boxes through RandAugment and TrivialAugment. Their other departures:",
        *(
            f"{TARGETS[recipe].title}, {library.title}: {library.departures[recipe]}."
            for recipe in recipes
            for library in libraries
            if recipe in library.departures
        ),
    ]
    return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)


def main(options: argparse.Namespace) -> None:
    libraries = [each for each in LIBRARIES if each.name in options.only and set(each.departures) & {*options.recipes}]
    if not libraries and "flowrun" not in options.only:
        raise BadFolder(f"none of {', '.join(options.only)} runs {', '.join(options.recipes)}")
    with tempfile.TemporaryDirectory(prefix="flowrun-bench-") as scratch, ExitStack() as stack:
        photos = gather(options.folder, WARM_UP_IMAGES, Path(scratch))
        if MOSAIC in options.recipes and not photos.has_boxes:
            raise BadFolder(
                f"{options.folder} has no Pascal VOC boxes, which the mosaic needs\n  leave it out with --recipes"
            )
        has_masks = SEGMENT in options.recipes
        track = Track(photos, options.seconds, install_peers("flowrun") if libraries or has_masks else Path())
        if has_masks:
            paint_masks(options.folder, track)
        runs: dict[tuple[str, int, Entry], Callable[[], turns.Report]] = {}
        for recipe, entries in enter_peers(options, track, libraries, stack).items():
            if "flowrun" in options.only:
                ours = partial(run_flowrun, recipe, photos.root)
                without = partial(ours, settings=["train.decoder.entry_points=false"])
                entries = {FIRST_EPOCH: without, FLOWRUN: ours, **entries}
            for threads in options.threads:
                runs |= {(recipe, threads, each): partial(entries[each], threads, options.seconds) for each in entries}
        heats: dict[tuple[str, int], dict[Entry, list[turns.Report]]] = {}
        for (recipe, threads, entry), reports in turns.in_turns(runs, options.rounds).items():
            heats.setdefault((recipe, threads), {})[entry] = reports
    tables = (table(*heat, reports) for heat, reports in heats.items())
    print("\n".join(describe(options, photos)), *tables, notes(options.recipes, libraries), sep="\n\n")


if __name__ == "__main__":
    try:
        main(parse_arguments())
    except (BadFolder, turns.TurnFailed) as error:
        print(f"tools/bench augmentation: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, BadFolder) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
