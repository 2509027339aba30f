"""Times a stage in Python on one core and on two, its calls, its memory over 100,000 samples, and Ctrl-C.

FOLDER is a data set in Pascal VOC form.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import turns
from data_path import processor
from scale import PROGRAM
from verdicts import as_factor, verdict

STAGES = Path(__file__).parent / "python_stages"
TERMS = 20_000  # about 2 ms


def words(command: str, data: Path, threads: int, parameters: str | None, *flags: str | Path) -> list[str | Path]:
    """The ResNet recipe, with the stage after its flip unless there are no `parameters`."""
    sets = [f"data={data}", f"run.plugin_path={STAGES}"]
    if parameters is not None:
        sets.append(f"train.arithmetic={{stage='arithmetic', after='flip', {parameters}}}")
    return [
        PROGRAM,
        command,
        "builtin:bench_resnet224",
        f"--threads={threads}",
        *(f"--set={it}" for it in sets),
        *flags,
    ]


def time_in_turns(data: Path, cases: dict[str, tuple[int, str | None]]) -> dict[str, list[turns.Report]]:
    contenders = {
        name: partial(turns.run, words("bench", data, threads, parameters, "--seconds=1.5", "--json"), threads)
        for name, (threads, parameters) in cases.items()
    }
    return turns.in_turns(contenders, turns.LEAST_ROUNDS)


def dumped(data: Path, threads: int) -> list[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        turns.run(words("dump", data, threads, f"terms={TERMS}", "--batches=4", "--json", "--out", folder), threads)
        return [file.read_bytes() for file in sorted(Path(folder).iterdir())]


def family(process: int) -> list[int]:
    children = [int(it) for file in Path(f"/proc/{process}/task").glob("*/children") for it in file.read_text().split()]
    return [process, *(member for child in children for member in family(child))]


def megabytes(process: int) -> float:
    """Of it and its descendants, with the pages that they share counted once."""
    lines = [line for it in family(process) for line in Path(f"/proc/{it}/smaps_rollup").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e6


@contextmanager
def endless(data: Path, parameters: str, *flags: str) -> Iterator[subprocess.Popen[str]]:
    command = turns.pinned(words("bench", data, 2, parameters, "--progress", "--seconds=86400", *flags), 2)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(process: subprocess.Popen[str], samples: int) -> None:
    if not any(json.loads(line)["samples"] >= samples for line in process.stdout or ()):
        raise turns.TurnFailed(f"flowrun has ended before sample {samples:,}")


def seconds_to_stop(data: Path, terms: int) -> float:
    """From the signal, which comes while both workers compute, until no process is left."""
    with endless(data, f"terms={terms}") as process:
        while len(members := family(process.pid)) < 5:
            if process.poll() is not None:
                raise turns.TurnFailed("flowrun has ended before the signal")
            time.sleep(0.1)
        start = time.perf_counter()
        process.send_signal(signal.SIGINT)
        process.wait()
        while any(Path(f"/proc/{member}/cwd").exists() for member in members):
            time.sleep(0.01)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench stages", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    data = parser.parse_args().folder
    print(f"{processor()}; medians of {turns.LEAST_ROUNDS} rounds")

    scaling = time_in_turns(data, {"one": (1, f"terms={TERMS}"), "two": (2, f"terms={TERMS}")})
    print(f"pure Python, two cores against one: {as_factor(turns.ratio(scaling['two'], scaling['one']), 1.7)}")
    one, two = dumped(data, 1), dumped(data, 2)
    print(f"  the first {len(one)} batches are {'identical' if one and one == two else 'DIFFERENT'}")

    costs = time_in_turns(
        data, {"none": (1, None), "adds a number": (1, "terms=0"), "edits the image": (1, "edits=true")}
    )
    without = costs.pop("none")
    for name, reports in costs.items():
        pairs = zip(reports, without, strict=True)
        extra = turns.summarize(
            1e3 / own["samples_per_second"] - 1e3 / none["samples_per_second"] for own, none in pairs
        )
        print(f"a call that {name}: {extra.median:.2f} ms ({extra.least:.2f} to {extra.most:.2f})")

    with endless(data, "edits=true") as process:
        wait_for(process, 10_000)
        early = megabytes(process.pid)
        wait_for(process, 100_000)
        late = megabytes(process.pid)
    print(f"memory of all processes: {early:.0f} MB after 10,000 samples, {late:.0f} MB after 100,000")

    for name, terms in (("short", TERMS), ("endless", 10**15)):
        seconds = turns.summarize(seconds_to_stop(data, terms) for _ in range(turns.LEAST_ROUNDS))
        print(f"Ctrl-C in {name} calls: {seconds.median:.2f} s, at most {seconds.most:.2f}  target 2 s: ", end="")
        print(verdict(2, seconds.most))


if __name__ == "__main__":
    try:
        main()
    except turns.TurnFailed as error:
        sys.exit(f"tools/bench stages: {error}")
