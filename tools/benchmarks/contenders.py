"""Who takes part in the comparison of data paths, how each is started, and where it departs from the recipe."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import turns
from photos import Photos

HERE = Path(__file__).resolve().parent
RECIPES = {"ssd300": "SSD300", "resnet224": "ResNet 224"}

# `flowrun bench` starts its clock after 4 batches of 32. A cache of more images is still filling by then.
WARM_UP_IMAGES = 128


@dataclass(frozen=True)
class Contender:
    name: str
    title: str
    note: str
    script: str = ""  # in peers/, for a peer
    recipes: tuple[str, ...] = tuple(RECIPES)


PLAIN = Contender("plain", "plain decode", "libjpeg-turbo, whole images from memory into a reused buffer; no recipe")
FLOWRUN = Contender("flowrun", "flowrun", "graphs/bench_*.toml as they are")
CACHE = Contender(
    "cache", "flowrun with cache", "the same with a `cache` after the decoder, so that each image is decoded once"
)
PEERS = (
    Contender(
        "opencv",
        "OpenCV, fused by hand",
        "decodes whole images, at a reduced scale where that keeps the detail; antialiases with a Gaussian",
        "with_opencv.py",
    ),
    Contender(
        "dali",
        "DALI",
        "on the CPU, its own operators in the recipe's order; saturation and hue are a matrix in YIQ, not HSV; "
        "after 50 failed tries its IoU crop draws another threshold instead of keeping the whole image",
        "with_dali.py",
    ),
    Contender(
        "dali-fused",
        "DALI, fused by hand",
        "crops chosen in Python; decodes only the visible window and pads last; colour in YIQ",
        "with_dali_fused.py",
        # For the ResNet recipe, DALI's own operators already decode only the crop.
        recipes=("ssd300",),
    ),
    Contender(
        "torchvision",
        "torchvision v2, fused by hand",
        "its v2 kernels, in place of the slower transform classes and DataLoader; saturation blends with grey",
        "with_torchvision.py",
    ),
    Contender(
        "spdl",
        "SPDL, fused by hand",
        "its threads, and FFmpeg to decode whole images, crop and resize; OpenCV and NumPy colour and normalise",
        "with_spdl.py",
    ),
)
CONTENDERS = (PLAIN, FLOWRUN, CACHE, *PEERS)


def install_peers(others: str = "plain flowrun cache") -> Path:
    """Their environment, which is created on first use. `others` are the contenders that do not need it."""
    script = 'source "$1" && environment "$2"'
    command: turns.Command = ["bash", "-c", script, "bash", HERE.parent / "setup.sh", HERE / "environment.yml"]
    finished = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if finished.returncode != 0:
        raise turns.TurnFailed(f"the peers could not be installed\n  `--only {others}` runs without them")
    return Path(finished.stdout.strip())


def recipe_words(recipe: str, data: Path, threads: int, settings: Sequence[str]) -> list[str]:
    """What follows a command of flowrun's. Each setting is as after `--set`."""
    changes = [word for setting in (f"data={data}", *settings) for word in ("--set", setting)]
    return [f"builtin:bench_{recipe}", *changes, "--threads", str(threads), "--json"]


def run_flowrun(recipe: str, data: Path, threads: int, seconds: float, settings: Sequence[str] = ()) -> turns.Report:
    words = recipe_words(recipe, data, threads, settings)
    return turns.run([turns.PROGRAMS / "flowrun", "bench", *words, "--seconds", str(seconds)], threads)


@dataclass(frozen=True)
class Track:
    """What all turns have in common."""

    photos: Photos
    seconds: float
    peers: Path  # their environment

    def run(self, contender: Contender, recipe: str, threads: int) -> turns.Report:
        seconds = str(self.seconds)
        if contender is PLAIN:
            return turns.run([turns.PROGRAMS / "plain_decode", self.photos.images, seconds, str(threads)], threads)
        if contender in PEERS:
            python, script = self.peers / "bin" / "python", HERE / "peers" / contender.script
            command: turns.Command = [python, "-Es", script, self.photos.index, recipe, str(threads), seconds]
            return turns.run(command, threads, self.peer_variables())
        settings = ['train.cache={stage="cache", after="decoder"}'] if contender is CACHE else []
        return run_flowrun(recipe, self.photos.root, threads, self.seconds, settings)

    def peer_variables(self) -> dict[str, str]:
        return {
            # SPDL finds FFmpeg in no other way.
            "LD_LIBRARY_PATH": str(self.peers / "lib"),
            # Each worker has one core, so further pools would only fight over it.
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            # glibc then reuses the buffers that a library allocates for each image, and faults no page in twice.
            "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
            "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
        }
