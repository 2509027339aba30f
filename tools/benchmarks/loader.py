"""Times a PyTorch loop over flowrun.Loader beside `flowrun bench`, in one process and under torchrun with two.

FOLDER is a data set in Pascal VOC form.
"""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

import turns
from data_path import processor
from scale import PROGRAM

CORES = 2
SECONDS = "3"
LOOP = Path(__file__).parent / "peers" / "with_loader.py"


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench loader", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    data = parser.parse_args().folder
    python = os.environ["PYTHON"]
    torchrun = [python, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    print(f"{CORES} cores of {processor()}; medians of {turns.LEAST_ROUNDS} rounds")
    for graph in ("builtin:bench_ssd300", "builtin:bench_resnet224"):
        commands: dict[str, turns.Command] = {
            "flowrun bench": [PROGRAM, "bench", graph, f"--set=data={data}", "--seconds", SECONDS, "--json"],
            "one process": [python, LOOP, graph, data, SECONDS],
            "torchrun with two": [*torchrun, LOOP, graph, data, SECONDS],
        }
        contenders = {name: partial(turns.run, command, CORES) for name, command in commands.items()}
        results = turns.in_turns(contenders, turns.LEAST_ROUNDS)
        for name, reports in results.items():
            share = turns.ratio(reports, results["flowrun bench"])
            print(
                f"{graph}, {name}: {turns.figure(reports).median:,.0f} samples/s, "
                f"{share.median:.2f} of bench's ({share.least:.2f} to {share.most:.2f})"
            )


if __name__ == "__main__":
    try:
        main()
    except turns.TurnFailed as error:
        sys.exit(f"tools/bench loader: {error}")
