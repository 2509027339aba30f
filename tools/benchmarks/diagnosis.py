"""Plants bottlenecks and follows their remedies, and holds the predictions of `flowrun profile` against runs.

All on generated data and two cores. It exits with 1 if a bottleneck was misnamed, or a remedy did not help.
"""

import argparse
import json
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import turns
from data_path import processor
from scale import PROGRAM, settings
from training_clock import Training, on_core, started
from training_runs import MPIRUN

CORES = 2
LIBRARIES = turns.PROGRAMS.parent / "lib"
UNSAVED = ("train.checkpointer.enabled=false",)
BLUR = "train.blur={stage='blur', after='decoder', probability=1}"
SMALL_RESNET = (
    "weights=",
    "train.trainer.freeze=[]",
    "size=32",
    "train.batcher.size=8",
    "train.trainer.batch_norm=frozen",
)


def simulated(rate: float) -> tuple[str, ...]:
    return (*UNSAVED, f"train.trainer={{stage='simulated_trainer', samples_per_second={rate}}}")


@dataclass(frozen=True)
class Case:
    node: str
    sets: Sequence[str]
    graph: str = "ssd_voc"
    flags: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    hogs: int = 0
    over_tcp: bool = False


PLANTED = {
    "storage": Case(
        "train.voc_reader", simulated(1e6), variables={"LD_PRELOAD": str(LIBRARIES / "libnarrow_storage.so")}
    ),
    "decoding": Case("train.decoder", (*simulated(1e6), "size=64")),
    "augmenter": Case("train.blur", (*simulated(1e6), BLUR)),
    "concurrency": Case("train.blur", (*simulated(1e6), BLUR, "size=64", "train.blur.concurrency=1")),
    "queue": Case("train.color_jitter", (*simulated(1e6), BLUR, "size=64", "train.color_jitter.queue=1")),
    "model": Case("train.trainer", UNSAVED),
    "exchange": Case("train.all_reduce", (*UNSAVED, *SMALL_RESNET), "finetune", over_tcp=True),
    "checkpoints": Case("train.checkpointer", (*SMALL_RESNET, "train.checkpointer.every=1 step"), "finetune"),
    "other_processes": Case("train.trainer", UNSAVED, hogs=2),
}


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    hogs = [
        subprocess.Popen(turns.pinned(["sh", "-c", "while :; do :; done"], CORES), start_new_session=True)
        for _ in range(count)
    ]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def train(case: Case, seconds: float = 2) -> turns.Report:
    """Its summary, with the steps per second from the outside."""
    with tempfile.TemporaryDirectory(prefix="flowrun-bench-") as name, busy_processes(case.hogs):
        folder = Path(name)
        endless = settings("run.steps=1000000", "val.evaluator.every=1000000 steps", *case.sets)
        command: turns.Command = [PROGRAM, f"builtin:{case.graph}", *endless, *case.flags, "--out", folder / "run"]
        if case.over_tcp:
            first, second = (["-n", "1", *on_core(rank, folder, command)] for rank in range(2))
            tcp = [
                "--oversubscribe",
                "--mca",
                "pml",
                "ob1",
                "--mca",
                "btl",
                "self,tcp",
                "--mca",
                "btl_tcp_if_include",
                "lo",
            ]
            command = [*MPIRUN, *tcp, *first, ":", *second]
        with started(
            Training(folder, [turns.pinned(command, CORES)], [folder / "run"], case.variables), suspends=False
        ) as clock:
            begin, end = clock.readings()[0], clock.advance(2, seconds)[0]
        summary: turns.Report = json.loads((folder / "run" / "summary.json").read_text())
    pace = (end.steps - begin.steps) / (end.seconds - begin.seconds)
    return summary | {"rate": pace * summary["samples"] / summary["step"]}


def spread(summary: turns.Summary) -> str:
    return f"{summary.median:.2f} ({summary.least:.2f} to {summary.most:.2f})"


def remedies(kinds: Sequence[str], rounds: int) -> bool:
    sound = True
    for kind in kinds:
        case = PLANTED[kind]
        flags = train(case)["bottleneck"]["flags"]
        cured = replace(case, hogs=0) if case.hogs else replace(case, flags=flags)
        reports = turns.in_turns({"planted": partial(train, case), "cured": partial(train, cured)}, rounds)
        verdicts = [(report["bottleneck"]["kind"], report["bottleneck"]["node"]) for report in reports["planted"]]
        gain = turns.ratio(reports["cured"], reports["planted"], "rate")
        right = verdicts.count((kind, case.node))
        sound = sound and right == rounds and gain.median > 1
        wrong = "".join(f" (also {other})" for other in set(verdicts) - {(kind, case.node)})
        remedy = "stopping them" if case.hogs else shlex.join(flags)
        print(
            f"{kind}: named {right} times of {rounds}{wrong}; with {remedy}, {spread(gain)} times as fast", flush=True
        )
    return sound


def profile(sets: Sequence[str], *flags: str) -> turns.Report:
    began = time.perf_counter()
    report = turns.run([PROGRAM, "profile", "builtin:ssd_voc", *settings(*sets), *flags, "--json"], CORES)
    rates = {str(row["devices"]): row["samples_per_second"] for row in report["prediction"]}
    return rates | {"seconds": time.perf_counter() - began}


def predictions(rounds: int) -> None:
    for title, sets, flags, counts in (
        ("simulated devices of 100 samples/s", simulated(100), ["--seconds", "4"], (1, 2, 4, 8)),
        ("simulated devices of 2,000 samples/s", simulated(2000), ["--seconds", "8"], (1, 2, 4, 8)),
        ("CPU replicas", UNSAVED, [], (1, 2)),
    ):
        runs = {
            count: partial(train, Case("", sets, flags=["--replicas", str(count)]), 1.5 if flags else 4)
            for count in counts
        }
        reports = turns.in_turns({0: partial(profile, sets, *flags), **runs}, rounds)
        print(f"{title}, predicted over measured; the profile takes {turns.figure(reports[0], 'seconds').median:.1f} s")
        for count in counts:
            errors = turns.summarize(
                told[str(count)] / found["rate"] for told, found in zip(reports[0], reports[count], strict=True)
            )
            kind, rate = reports[count][0]["bottleneck"]["kind"], turns.figure(reports[count], "rate").median
            print(f"  {count}: {spread(errors)}, at {rate:,.0f} samples/s, held back by {kind}", flush=True)


def overhead(rounds: int) -> None:
    """A run of ssd_voc's shape whose stages do nothing costs more than its counters, so it bounds them."""
    steps, size = 10_000, 16
    nodes = ["{stage='scale_empty'}", *(f"{{stage='scale_pass', name='pass{i}'}}" for i in range(7))]
    nodes += [f"{{stage='batcher', size={size}}}", "{stage='simulated_trainer', samples_per_second=1e12}"]
    with tempfile.TemporaryDirectory(prefix="flowrun-bench-") as name:
        graph = Path(name) / "empty.toml"
        graph.write_text(
            f"run.steps = {steps}\nrun.plugin_path = '{LIBRARIES / 'benchmarks'}'\ntrain = [{', '.join(nodes)}]"
        )

        def empty() -> turns.Report:
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            turns.run([PROGRAM, graph, "--out", Path(name) / "run", "--fresh", "--json"], 1)
            return {
                "cpu_seconds_per_sample": (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
                / (steps * size)
            }

        bench: turns.Command = [PROGRAM, "bench", "builtin:ssd_voc", "--seconds", "1", "--json"]
        wholes = {"data path": partial(turns.run, bench, 1), "training": partial(turns.run, [*bench, "--trainer"], 1)}
        reports = turns.in_turns({"empty": partial(empty), **wholes}, rounds)
    for whole in wholes:
        share = turns.ratio(reports["empty"], reports[whole], "cpu_seconds_per_sample").median
        print(f"the engine, its counters, the log and the report together cost {share:.2%} of ssd_voc's {whole}")


def main() -> int:
    parts = [*PLANTED, "predictions", "overhead"]
    parser = argparse.ArgumentParser(prog="tools/bench diagnosis", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, metavar="PART", help=", ".join(parts))
    parser.add_argument(
        "--rounds", type=int, choices=range(turns.LEAST_ROUNDS, 100), default=turns.LEAST_ROUNDS, metavar="N"
    )
    options = parser.parse_args()
    print(f"{CORES} cores of {processor()}; medians of {options.rounds} rounds")
    sound = remedies([kind for kind in options.only if kind in PLANTED], options.rounds)
    for part in (predictions, overhead):
        if part.__name__ in options.only:
            part(options.rounds)
    return 0 if sound else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except turns.TurnFailed as error:
        sys.exit(f"tools/bench diagnosis: {error}")
