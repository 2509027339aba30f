"""Times flowrun.DataLoader beside PyTorch's, which gets persistent workers and its best number of them.

FOLDER holds JPEG photos, at any depth. Both loaders read the same copies of them, which make an epoch long enough.
No two copies are equal, so flowrun remembers no entry point in the first epoch, which is shown apart. That epoch also
includes the start of any workers.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import turns
from data_path import processor
from photos import write_class_copies
from verdicts import as_factor

CORES = 2
WORKER_COUNTS = (0, 2, 3, 4)
LOOP = Path(__file__).parent / "peers" / "with_dataloader.py"
EPOCHS = {"first": "first epoch", "later": "second epoch"}

# With the least factor over PyTorch's loader. peers/with_dataloader.py defines them.
CASES = {
    "torchvision_train": 3.0,
    "torchvision_trivial_erase": 3.0,
    "torchvision_wrapped": 3.0,
    "torchvision_eval": 3.0,
    "timm_train": 3.0,
    "timm_eval": 3.0,
    "open_image": 2.5,
    "untranslated": 0.95,
}


def compare(case: str, copies: Path, rounds: int, loops: subprocess.Popen[str]) -> None:
    def run(loader: str, workers: int | None = None) -> turns.Report:
        assert loops.stdin is not None and loops.stdout is not None
        print(json.dumps([case, str(copies), loader, workers]), file=loops.stdin, flush=True)
        if not (answer := loops.stdout.readline()):
            raise turns.TurnFailed(f"{case} has failed with {loader}'s loader")
        return dict(json.loads(answer))

    workers = max(WORKER_COUNTS, key=lambda count: run("pytorch", count)["later"])
    contenders = {"ours": partial(run, "flowrun"), "theirs": partial(run, "pytorch", workers)}
    ours, theirs = turns.in_turns(contenders, rounds).values()
    print(f"{f'{case}, images/s':<38}{'flowrun':>9}{f'PyTorch, {workers} workers':>20}")
    for key, title in EPOCHS.items():
        rates = f"{turns.figure(ours, key).median:>9,.0f}{turns.figure(theirs, key).median:>20,.0f}"
        print(f"  {title:<36}{rates} {as_factor(turns.ratio(ours, theirs, key), CASES[case])}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench dataloader", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--images", type=int, default=1280, help="in an epoch (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=turns.LEAST_ROUNDS, help="(default: %(default)s)")
    options = parser.parse_args()
    photos = sorted(file for file in options.folder.rglob("*") if file.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        parser.error(f"there is no JPEG file in {options.folder}")
    print(f"{CORES} cores of {processor()}; {options.images:,} copies of {len(photos):,} photos", end="; ")
    print(f"medians of {options.rounds} rounds")
    command = turns.pinned([os.environ["PYTHON"], LOOP], CORES)
    with (
        tempfile.TemporaryDirectory(prefix="flowrun-bench-") as copies,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as loops,
    ):
        write_class_copies(photos, options.images, Path(copies))
        for case in options.cases:
            compare(case, Path(copies), options.rounds, loops)


if __name__ == "__main__":
    try:
        main()
    except turns.TurnFailed as error:
        sys.exit(f"tools/bench dataloader: {error}")
