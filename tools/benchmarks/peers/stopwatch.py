"""Times a peer as `flowrun bench --json` times flowrun, with its worker processes counted in."""

import argparse
import gc
import json
import multiprocessing
import os
import time
from contextlib import closing
from pathlib import Path

from batches import Job, Peer
from recipes import RECIPES, Photo

WARM_UP_BATCHES = 4


def worker_folders() -> list[Path]:
    return [Path(f"/proc/{worker.pid}") for worker in multiprocessing.active_children()]


def cpu_seconds() -> float:
    ticks = 0
    for worker in worker_folders():
        user, system = (worker / "stat").read_text().rpartition(")")[2].split()[11:13]
        ticks += int(user) + int(system)
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def bytes_in(file: Path, key: str) -> int:
    words = file.read_text().split()
    return 1024 * int(words[words.index(f"{key}:") + 1])


def peak_memory_bytes() -> int:
    """The sum of each process's peak, with the pages that they share counted once."""
    total = 0
    for process in [Path("/proc/self"), *worker_folders()]:
        total += bytes_in(process / "status", "VmHWM")
        total -= bytes_in(process / "smaps_rollup", "Rss") - bytes_in(process / "smaps_rollup", "Pss")
    return total


def measure(peer: Peer, job: Job, seconds: float) -> dict[str, float]:
    with closing(peer(job)) as batches:
        # Workers finish their batches at about the same time, so the clock starts and stops after whole rounds.
        def take(at_least: int) -> int:
            count = at_least + -at_least % job.threads
            for _ in range(count):
                images = next(batches).images
                if images.shape != job.shape or images.dtype != job.recipe.dtype:
                    raise ValueError(
                        f"a batch is {images.dtype} {images.shape}; expected {job.recipe.dtype} {job.shape}"
                    )
            return count * job.recipe.batch_size

        take(WARM_UP_BATCHES)
        start, cpu_start = time.perf_counter(), cpu_seconds()
        samples = take(1)
        while time.perf_counter() - start < seconds:
            samples += take(1)
        return {
            "samples_per_second": samples / (time.perf_counter() - start),
            "cpu_seconds_per_sample": (cpu_seconds() - cpu_start) / samples,
            "peak_memory_bytes": peak_memory_bytes(),
        }


def main(peer: Peer) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path, help="the list of photos that photos.py writes")
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("threads", type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--device", default="cpu", help="for the peers that can use a GPU")
    options = parser.parse_args()
    photos = [Photo(**entry) for entry in json.loads(options.index.read_text())]
    gc.freeze()  # Otherwise a collection walks everything imported, and copies it into each worker.
    print(
        json.dumps(
            measure(peer, Job(RECIPES[options.recipe], photos, options.threads, options.device), options.seconds)
        )
    )
    gc.unfreeze()  # SPDL reports what is still frozen at exit as leaked.
