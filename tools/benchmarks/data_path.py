"""Times the shipped input recipes against a plain decode of the same files, in turns, on one thread."""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[2] / "build" / "bin"
YARDSTICK = "plain decode"
GRAPHS = ("bench_ssd300", "bench_resnet224")


def rate(command: list[str]) -> float:
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return float(json.loads(output)["samples_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("folder", type=Path, help="a data set with Annotations/ and JPEGImages/")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=2, help="for each turn")
    options = parser.parse_args()
    if not (options.folder / "JPEGImages").is_dir():
        parser.error(f"{options.folder} has no JPEGImages/")

    commands = {YARDSTICK: [str(PROGRAMS / "plain_decode"), str(options.folder / "JPEGImages"), str(options.seconds)]}
    for graph in GRAPHS:
        flags = ["--set", f"data={options.folder}", "--threads", "1", "--seconds", str(options.seconds), "--json"]
        commands[graph] = [str(PROGRAMS / "flowrun"), "bench", f"builtin:{graph}", *flags]
    for graph in GRAPHS:
        commands[f"{graph} + cache"] = [*commands[graph], "--set", 'train.cache={stage="cache", after="decoder"}']
    rounds = [{name: rate(command) for name, command in commands.items()} for _ in range(options.rounds)]

    print(f"{options.folder}, one thread, medians of {options.rounds} rounds")
    print(f"{'':<26}{'images/s':>10}{'least':>8}{'most':>8}{'x plain decode':>16}")
    for name in commands:
        rates = [turns[name] for turns in rounds]
        ratio = statistics.median(turns[name] / turns[YARDSTICK] for turns in rounds)
        print(f"{name:<26}{statistics.median(rates):>10.0f}{min(rates):>8.0f}{max(rates):>8.0f}{ratio:>16.2f}")


if __name__ == "__main__":
    main()
