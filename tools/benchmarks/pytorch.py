"""Times `pytorch_trainer` from files to weights, beside a plain loop on a resident batch, and beside timm's loop.

FOLDER holds JPEG photos in a folder for each class. All train on copies of them, at 224 pixels, from random weights.
"""

import argparse
import contextlib
import json
import os
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

import turns
from data_path import processor
from photos import write_class_copies
from training_clock import Clock, Training, started
from verdicts import as_factor

CORES, BATCH, IMAGES = 2, 32, 3200
LOOP = Path(__file__).parent / "peers" / "with_timm_loop.py"
SHARES = ((2, 1), (2, 2), (3, 1), (1, 1))  # workers and threads, of which timm's loop gets the best
# Even timm's lightest CNNs take a CPU longer than their images do. So does this ViT with all its 6 blocks.
LIGHT = "test_vit"
RAND_AUGMENT = [
    "train.random_crop.area=[0.08, 1.0]",
    "train.resize.filter=bicubic",
    "train.policy={stage='rand_augment', after='resize', operations=2, magnitude=7, magnitude_std=0.5, "
    "increasing=true, fill=[124, 116, 104], filter='bicubic'}",
]


def with_its_python(clock: Clock) -> Clock:
    """flowrun's Python has a process group of its own, which must be suspended too."""
    (process,) = clock.processes
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    for member in (process.pid, *(int(child) for file in lists for child in file.read_text().split())):
        (clock.training.folder / f"{member}.pid").write_text(str(os.getpgid(member)))
    clock.send(signal.SIGSTOP)
    return clock


class Race:
    def __init__(self, scratch: Path, copies: Path, seconds: float) -> None:
        self.scratch, self.copies, self.seconds = scratch, copies, seconds

    def training(self, command: turns.Command) -> Training:
        """The command's last word is followed by its folder."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        (folder / "out").mkdir()
        words = turns.pinned([*command, folder / "out"], CORES)
        return Training(folder, [words], [folder / "out"], {"FLOWRUN_PYTHON": os.environ["PYTHON"]})

    def ours(self, model: str, arguments: dict[str, int], *sets: str) -> Training:
        all_sets = [f"data={self.copies}", f"model=timm:{model}", "train.trainer.weights=", "run.epochs=1000", *sets]
        all_sets += [f"train.trainer.arguments.{key}={value}" for key, value in arguments.items()]
        all_sets += [f"train.batcher.size={BATCH}", "train.folder_reader.split=all", "val.evaluator.enabled=false"]
        return self.training(
            [turns.PROGRAMS / "flowrun", "builtin:pytorch", *(f"--set={it}" for it in all_sets), "--out"]
        )

    def theirs(
        self, model: str, arguments: dict[str, int], workers: int | None = None, threads: int = CORES
    ) -> Training:
        flags = [f"--batch={BATCH}", f"--classes={len(list(self.copies.iterdir()))}", f"--threads={threads}"]
        flags += [f"--arguments={json.dumps(arguments)}"]
        flags += [] if workers is None else [f"--workers={workers}", f"--folder={self.copies}"]
        return self.training([os.environ["PYTHON"], LOOP, *flags, model])

    def rate(self, clock: Clock) -> turns.Report:
        return {"samples_per_second": BATCH / clock.turn(self.seconds, least_steps=3).mean}

    def rate_alone(self, training: Training) -> float:
        with started(training) as clock:
            return float(self.rate(clock)["samples_per_second"])

    def compare(self, title: str, trainings: list[Training], rounds: int, least: float) -> None:
        with contextlib.ExitStack() as stack:
            clocks = [with_its_python(stack.enter_context(started(it, warm_up_steps=3))) for it in trainings]
            ours, theirs = turns.in_turns({it: partial(self.rate, it) for it in clocks}, rounds).values()
        rates = f"{turns.figure(ours).median:>8,.1f}{turns.figure(theirs).median:>8,.1f}"
        print(f"{title:<72}{rates} {as_factor(turns.ratio(ours, theirs), least)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench pytorch", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--only", choices=("resident", "timm"))
    parser.add_argument("--model", default="resnet18", help="beside the resident batch (default: %(default)s)")
    parser.add_argument("--blocks", type=int, default=2, help="of the ViT beside timm's loop (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=5, help="of a turn (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=turns.LEAST_ROUNDS, help="(default: %(default)s)")
    options = parser.parse_args()
    photos = sorted(file for file in options.folder.rglob("*") if file.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        parser.error(f"there is no JPEG file in {options.folder}")
    print(f"{CORES} cores of {processor()}; images/s of flowrun and its peer, medians of {options.rounds} rounds")
    with tempfile.TemporaryDirectory(prefix="flowrun-bench-") as scratch:
        race = Race(Path(scratch), Path(scratch) / "photos", options.seconds)
        race.copies.mkdir()
        write_class_copies(photos, IMAGES, race.copies)
        if options.only != "timm":
            trainings = [race.ours(options.model, {}), race.theirs(options.model, {})]
            race.compare(f"{options.model}, beside a plain loop on a resident batch", trainings, options.rounds, 0.97)
        if options.only != "resident":
            light = (LIGHT, {"patch_size": 32, "img_size": 224, "depth": options.blocks})
            workers, threads = max(SHARES, key=lambda share: race.rate_alone(race.theirs(*light, *share)))
            trainings = [race.ours(*light, *RAND_AUGMENT), race.theirs(*light, workers, threads)]
            title = f"a ViT of {options.blocks} blocks, beside timm's loop; workers {workers}, threads {threads}"
            race.compare(title, trainings, options.rounds, 1.5)
            print(f"{'  that model on a resident batch, once':<80}{race.rate_alone(race.theirs(*light)):>8,.1f}")


if __name__ == "__main__":
    try:
        main()
    except turns.TurnFailed as error:
        sys.exit(f"tools/bench pytorch: {error}")
