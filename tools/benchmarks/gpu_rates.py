"""Times batches that arrive on a GPU, beside other loaders, and a trainer that they feed."""

import importlib.util
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import turns
from photos import Photos

PEERS = Path(__file__).resolve().parent / "peers"
RECIPES = ("ssd300", "resnet224")
SECONDS = "2"
# What a turn may take, start-up included.
LONGEST_TURN = 20

# Each graph with what to set in it. ROOT stands for the folder of the photos.
TRAININGS = {
    "SSD300 on VGG-16, batch 32, bf16": (
        "builtin:ssd300_voc",
        ["voc07=ROOT", "train.voc12.enabled=false", "train.voc07.split=all", "val.voc_reader.enabled=false"],
    ),
    "ResNet-50, batch 128, bf16": (
        "builtin:resnet50",
        [
            "data=ROOT/classes",
            "train.batcher.size=128",
            "train.folder_reader.split=all",
            "val.folder_reader.enabled=false",
        ],
    ),
}

Contenders = dict[str, turns.Command]


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


@dataclass
class Track:
    flowrun: Path
    photos: Photos
    device: str
    threads: int
    deadline: float
    gpus: int
    failed: bool = False

    def bench(self, *arguments: str, device: str = "") -> turns.Command:
        flags = [
            "--set",
            f"data={self.photos.root}",
            "--devices",
            device or self.device,
            "--threads",
            str(self.threads),
        ]
        return [self.flowrun, "bench", *flags, *arguments, "--seconds", SECONDS, "--json"]

    def peer(self, script: str, recipe: str) -> turns.Command:
        return [
            sys.executable,
            "-B",
            PEERS / script,
            self.photos.index,
            recipe,
            str(self.threads),
            SECONDS,
            "--device",
            self.device,
        ]

    def race(self, title: str, contenders: Contenders) -> list[str]:
        """A table in which the first is the yardstick. One that fails drops out, and the others go on."""
        faults: dict[str, str] = {}

        def turn(name: str) -> Callable[[], turns.Report]:
            def take() -> turns.Report:
                if name in faults or time.monotonic() + LONGEST_TURN > self.deadline:
                    return {}
                try:
                    return turns.run(contenders[name], self.threads, seconds=3 * LONGEST_TURN)
                except turns.TurnFailed as error:
                    print(error, file=sys.stderr)
                    faults[name] = "FAILED: " + " ".join(str(error).split())[-300:]
                    return {}

            return take

        print(title, file=sys.stderr)
        reports = turns.in_turns({name: turn(name) for name in contenders}, turns.LEAST_ROUNDS)
        self.failed = self.failed or bool(faults)
        rounds = min((sum(map(bool, reports[name])) for name in contenders if name not in faults), default=0)
        first = next(iter(contenders))
        lines = [f"### {title}", "", "| | images/s | spread | against the first |", "|---|---|---|---|"]
        for name in contenders:
            if name in faults or rounds == 0:
                lines.append(f"| {name} | {faults.get(name, 'not run')} | | |")
                continue
            rate = turns.figure(reports[name][:rounds])
            ratio = (
                "" if first in faults else f"{turns.ratio(reports[name][:rounds], reports[first][:rounds]).median:.2f}"
            )
            lines.append(f"| {name} | {rate.median:,.0f} | {rate.spread:.0%} | {ratio} |")
        if rounds < turns.LEAST_ROUNDS and len(faults) < len(contenders):
            lines += ["", f"The time was up after {rounds} rounds; --minutes allows more."]
        return [*lines, ""]

    def report(self) -> list[str]:
        lines = [
            "## Speed",
            "",
            f"On {self.device} with {self.threads} cores, from {self.photos.count} generated JPEG files of "
            f"{self.photos.mean_pixels / 1e6:.2f} megapixels. Medians of {turns.LEAST_ROUNDS} rounds in turns.",
            "",
        ]
        self.photos.link_by_class()
        for title, (trained_graph, changes) in TRAININGS.items():
            trained = [trained_graph, "--trainer", "--set=train.trainer.precision=bf16"]
            trained += [f"--set={change.replace('ROOT', str(self.photos.root))}" for change in changes]
            trained += ["--set=train.batcher.size=1"] * (self.device == "cpu")
            fed = {
                "one batch that stays on the device": self.bench(*trained, "--same-batch"),
                "fed from the files": self.bench(*trained),
            }
            if self.gpus > 1:
                fed[f"that batch shared among {self.gpus} GPUs"] = self.bench(*trained, device="cuda")
            lines += self.race(f"Training {title}", fed)

        peers = {
            "torchvision's DataLoader": ("torchvision", "with_dataloader.py"),
            "DALI": ("nvidia.dali", "with_dali.py"),
        }
        present = {name: script for name, (module, script) in peers.items() if is_installed(module)}
        for recipe in RECIPES:
            graph = [f"builtin:bench_{recipe}", "--set"]
            contenders = {
                f"flowrun, {images}": self.bench(*graph, f"run.images={images}") for images in ("windows", "jpeg")
            }
            contenders |= {name: self.peer(script, recipe) for name, script in present.items()}
            lines += self.race(f"Batches of the {recipe} recipe on the device", contenders)
        return lines + [f"{name} is not installed for {sys.executable}.\n" for name in peers if name not in present]
