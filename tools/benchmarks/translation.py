"""Times indexing, nmt_large_vocab on one replica and two, and the Transformer, beside PyTorch, on two cores."""

import argparse
import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import turns
from contenders import HERE, install_peers
from data_path import processor
from scale import PROGRAM, settings
from training_clock import Clock, Training, on_core, started

CORES = 2
TRIALS = ("index", "large", "transformer")
RATE = "tokens_per_second"
LARGE_WORDS = ("532157", "331638")
PEER_VARIABLES = {
    "GLOO_SOCKET_IFNAME": "lo",
    "THP_MEM_ALLOC_ENABLE": "1",
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
}


def new_folder(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch))


def ours(scratch: Path, graph: str, sets: list[str], threads: int, replicas: int) -> Training:
    folder = new_folder(scratch)
    endless = settings("run.steps=1000000", "val.evaluator.every=1000000 steps", "train.checkpointer.enabled=false")
    flags = ["--threads", str(threads), "--replicas", str(replicas), "--out", str(folder / "run")]
    command: turns.Command = [PROGRAM, f"builtin:{graph}", *endless, *sets, *flags]
    return Training(folder, [turns.pinned(command, threads)], [folder / "run"])


def peer(scratch: Path, graph: str, batches: Path, flags: list[str], ranks: int) -> Training:
    folder = new_folder(scratch)
    script: turns.Command = [install_peers() / "bin" / "python", "-BEs", HERE / "peers" / "with_translator.py"]
    command = [*script, graph, batches, folder, *flags, "--ranks", str(ranks)]
    commands = [on_core(rank, folder, [*command, "--rank", str(rank)]) for rank in range(ranks)]
    variables = PEER_VARIABLES | {"OMP_NUM_THREADS": str(CORES // ranks)}
    return Training(folder, commands if ranks > 1 else [turns.pinned(command, CORES)], [folder], variables)


def dumped(scratch: Path, graph: str, sets: list[str], count: int) -> Path:
    folder = new_folder(scratch)
    turns.run([PROGRAM, "dump", f"builtin:{graph}", *sets, "--batches", str(count), "--out", folder, "--json"], CORES)
    return folder


def next_steps(clock: Clock, steps: int) -> turns.Report:
    """After two that are not timed. All contenders have the same batches."""
    clock.send(signal.SIGCONT)
    start, end = clock.advance(2)[0], clock.advance(steps)[0]
    clock.send(signal.SIGSTOP)
    lines = (clock.training.outs[0] / "metrics.jsonl").read_text().splitlines()[start.steps : end.steps]
    return {RATE: sum(json.loads(line)["tokens"] for line in lines) / (end.seconds - start.seconds)}


def compare(reports: dict[str, list[turns.Report]], first: str) -> None:
    for name, own in reports.items():
        ratio = turns.ratio(reports[first], own, RATE)
        against = f"; the first is {ratio.median:.2f} times as fast ({ratio.least:.2f} to {ratio.most:.2f})"
        print(f"  {name}: {turns.figure(own, RATE).median:,.0f} tokens/s{against * (name != first)}", flush=True)


def index(scratch: Path, rounds: int) -> None:
    def start(pairs: int, seconds: float, anew: bool = False) -> turns.Report:
        cache = scratch / f"cache-{pairs}"
        if anew:
            shutil.rmtree(cache, ignore_errors=True)
        files = [f"train_{side}={scratch / str(pairs)}.{side}" for side in ("source", "target")]
        command: turns.Command = [PROGRAM, "bench", "builtin:nmt_large_vocab", *settings(*files), "--json"]
        began = time.perf_counter()
        report = turns.run([*command, "--seconds", str(seconds)], CORES, {"FLOWRUN_CACHE": str(cache)})
        return report | {"wall": time.perf_counter() - began}

    sizes = (400_000, 4_000_000)
    for pairs in sizes:
        subprocess.run([turns.PROGRAMS / "zipf_corpus", scratch / str(pairs), str(pairs)], check=True)
    first = turns.in_turns({pairs: partial(start, pairs, 0.001, True) for pairs in sizes}, rounds)
    second = turns.in_turns({pairs: partial(start, pairs, 0.001) for pairs in sizes}, rounds)
    running = turns.in_turns({pairs: partial(start, pairs, 0.5) for pairs in sizes}, rounds)
    for pairs in sizes:
        seconds = turns.figure(first[pairs], "wall").median
        print(
            f"{pairs:,} generated pairs: the first start takes {seconds:.1f} s ({pairs / seconds:,.0f} pairs/s), "
            f"the second {turns.figure(second[pairs], 'wall').median:.2f} s; "
            f"{turns.figure(running[pairs], 'private_memory_bytes').median / 1e6:.1f} MB of private memory",
            flush=True,
        )


def large(scratch: Path, rounds: int) -> None:
    graph, steps = "nmt_large_vocab", 5
    command: turns.Command = [PROGRAM, f"builtin:{graph}", "--replicas", "2", "--json", "--threads", "2"]
    whole = turns.run([*command, *settings("run.steps=20"), "--out", new_folder(scratch)], CORES)
    dense = settings("train.trainer.sparse=false")
    brief = settings("run.steps=1", "train.checkpointer.enabled=false")
    tables = turns.run([*command, *dense, *brief, "--out", new_folder(scratch)], CORES)
    rows, all_bytes = (summary["gradient_bytes_per_step"] for summary in (whole, tables))
    print(
        f"{graph} on generated text, two replicas: {rows / 1e6:.1f} MB a step, 1/{all_bytes / rows:.1f} of the dense "
        f"{all_bytes / 1e6:,.0f} MB; {whole['peak_memory_bytes'] / 1e9:.2f} GB at most, with evaluation and checkpoint",
        flush=True,
    )
    batches, words = dumped(scratch, graph, [], 2 + steps), ["--words", *LARGE_WORDS]
    trainings = {
        "two replicas": partial(ours, scratch, graph, [], 2, 2),
        "one replica on one thread": partial(ours, scratch, graph, [], 1, 1),
        "two replicas, sparse = false": partial(ours, scratch, graph, dense, 2, 2),
        "PyTorch DDP": partial(peer, scratch, graph, batches, words, 2),
        "PyTorch DDP with sparse embeddings": partial(peer, scratch, graph, batches, [*words, "--sparse"], 2),
    }

    # They would not fit in memory together, so each turn is a new start.
    def turn(name: str) -> turns.Report:
        with started(trainings[name](), warm_up_steps=0, suspends=False) as clock:
            return next_steps(clock, steps)

    compare(turns.in_turns({name: partial(turn, name) for name in trainings}, rounds), "two replicas")


def transformer(scratch: Path, rounds: int, text: list[Path]) -> None:
    graph, steps = "nmt_transformer", 6
    files = [str(file) for file in text] or ["demo:zipf/train.source", "demo:zipf/train.target"]
    sets = settings(f"train_source={files[0]}", f"train_target={files[1]}", "val.text_reader.enabled=false")
    run = new_folder(scratch)
    turns.run([PROGRAM, f"builtin:{graph}", *sets, "--stop-after", "1", "--out", run, "--json"], CORES)
    stream = json.loads((run / "checkpoints" / "last" / "state.json").read_text())["attributes"]["stream"]
    words = ["--words", *(str(stream["vocabularies"][side]["size"]) for side in ("source", "target"))]
    batches = dumped(scratch, graph, sets, (rounds + 1) * (steps + 3))
    for precision in ("float32", "bf16"):
        trainings = {
            "flowrun": ours(scratch, graph, sets + settings(f"train.trainer.precision={precision}"), CORES, 1),
            "eager PyTorch": peer(scratch, graph, batches, [*words, "--precision", precision], 1),
        }
        with ExitStack() as stack:
            clocks = {name: stack.enter_context(started(training)) for name, training in trainings.items()}
            reports = turns.in_turns({name: partial(next_steps, clocks[name], steps) for name in clocks}, rounds)
        print(f"{graph} on {'the given' if text else 'generated'} text, in {precision}:")
        compare(reports, "flowrun")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench translation", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=TRIALS, help="`large` needs 16 GB of memory")
    parser.add_argument("--text", nargs=2, type=Path, default=[], metavar="FILE", help="for the Transformer")
    parser.add_argument(
        "--rounds", type=int, choices=range(turns.LEAST_ROUNDS, 100), default=turns.LEAST_ROUNDS, metavar="N"
    )
    options = parser.parse_args()
    print(f"{CORES} cores of {processor()}; medians of {options.rounds} rounds")
    trials: dict[str, Callable[[Path, int], None]] = {
        "index": index,
        "large": large,
        "transformer": partial(transformer, text=options.text),
    }
    for name in options.only:
        with tempfile.TemporaryDirectory(prefix="flowrun-bench-") as scratch:
            trials[name](Path(scratch), options.rounds)


if __name__ == "__main__":
    try:
        main()
    except turns.TurnFailed as error:
        sys.exit(f"tools/bench translation: {error}")
