"""Times ResNet-18 and SSD300 end to end beside eager PyTorch, and `mat_reader` beside a DataLoader, on two cores.

It also times ResNet-50 with BatchNorm in groups beside the same with statistics over the whole batch.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import turns
from contenders import HERE, Track, install_peers
from data_path import processor
from photos import BadFolder, gather
from scale import PROGRAM, settings

CORES = 2
TRIALS = ("resnet18", "ssd300", "mat", "groups")
SGD = "train.trainer.optimizer={type='sgd', learning_rate=1e-5, momentum=0.9, weight_decay=5e-4}"


def race(
    title: str, ours: turns.Command, peers: dict[str, turns.Command], variables: dict[str, str], rounds: int
) -> None:
    contenders = {"flowrun": partial(turns.run, ours, CORES)}
    contenders |= {name: partial(turns.run, command, CORES, variables) for name, command in peers.items()}
    reports = turns.in_turns(contenders, rounds)
    best = max(peers, key=lambda name: turns.figure(reports[name]).median)
    ratio = turns.ratio(reports["flowrun"], reports[best])
    rates = ", ".join(f"{name} {turns.figure(reports[name]).median:.4g}" for name in contenders)
    print(
        f"{title}: {ratio.median:.2f} times the best peer ({ratio.least:.2f} to {ratio.most:.2f}); samples/s: {rates}",
        flush=True,
    )


def race_groups(timed: list[str], rounds: int) -> None:
    def command(mode: str) -> turns.Command:
        sets = settings("size=64", "train.batcher.size=64", f"train.trainer.batch_norm={mode}")
        return [PROGRAM, "bench", "builtin:resnet50", "--trainer", "--same-batch", *sets, *timed]

    title = "ResNet-50 in 2 groups of 32 generated images of 64 pixels, on one replica"
    race(title, command("groups"), {"flowrun with sync": command("sync")}, {}, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench models", description=__doc__)
    parser.add_argument("folder", type=Path, help="JPEGs with Pascal VOC annotations, each with an object")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=TRIALS)
    parser.add_argument("--precision", nargs="+", choices=("float32", "bf16"), default=("float32", "bf16"))
    parser.add_argument(
        "--rounds", type=int, choices=range(turns.LEAST_ROUNDS, 100), default=turns.LEAST_ROUNDS, metavar="N"
    )
    parser.add_argument("--seconds", type=float, default=3, help="of each turn (default: %(default)s)")
    options = parser.parse_args()
    timed = ["--seconds", str(options.seconds), "--threads", str(CORES), "--json"]
    if "groups" in options.only:
        race_groups(timed, options.rounds)
    if set(options.only) == {"groups"}:
        return
    peers = install_peers()
    python: turns.Command = [peers / "bin" / "python", "-BEs"]
    with tempfile.TemporaryDirectory(prefix="flowrun-bench-") as scratch:
        os.environ["FLOWRUN_CACHE"] = scratch
        photos = gather(options.folder, 96, Path(scratch))
        variables = Track(photos, 0, peers).peer_variables()
        print(f"{photos.count} JPEGs; {CORES} cores of {processor()}; medians of {options.rounds} rounds")
        classifier = [
            f"data={photos.link_by_class()}",
            "weights=",
            "train.trainer.freeze=[]",
            "train.random_crop.area=[0.08, 1]",
            "train.trainer.model.label_smoothing=0",
        ]
        detector = [f"voc07={photos.root}", "train.voc12.enabled=false", "train.voc07.split=all"]
        trainings = {
            "resnet18": (
                "finetune",
                [*classifier, "train.folder_reader.split=all", "val.folder_reader.enabled=false"],
                "resnet224",
                16,
            ),
            "ssd300": ("ssd300_voc", [*detector, "val.voc_reader.enabled=false"], "ssd300", 2),
        }
        for name, (graph, changes, recipe, batch) in trainings.items():
            for precision in options.precision if name in options.only else ():
                sets = settings(*changes, SGD, f"train.batcher.size={batch}", f"train.trainer.precision={precision}")
                script: turns.Command = [
                    *python,
                    HERE / "peers" / "with_eager.py",
                    photos.index,
                    recipe,
                    precision,
                    str(batch),
                ]
                others = {
                    f"PyTorch with {count} workers": [*script, str(count), str(options.seconds)] for count in (0, 1)
                }
                ours: turns.Command = [PROGRAM, "bench", f"builtin:{graph}", "--trainer", *sets, *timed]
                race(
                    f"{name}, {precision}, batch {batch}",
                    ours,
                    dict(others),
                    variables | {"OMP_NUM_THREADS": str(CORES), "THP_MEM_ALLOC_ENABLE": "1"},
                    options.rounds,
                )
        if "mat" in options.only:
            ours = [PROGRAM, "bench", "builtin:mat_regression", *timed]
            turns.run(ours, CORES)
            script = [*python, HERE / "peers" / "with_loadmat.py", next(Path(scratch).glob("demo/spots-*")) / "train"]
            others = {
                f"DataLoader with {count} workers": [*script, str(count), str(options.seconds)] for count in (0, CORES)
            }
            race("generated MAT-files", ours, dict(others), variables, options.rounds)


if __name__ == "__main__":
    try:
        main()
    except (BadFolder, turns.TurnFailed) as error:
        sys.exit(f"tools/bench models: {error}")
