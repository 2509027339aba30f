"""The ways of training graphs/ssd_voc.toml on two cores."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import scale_data
import turns
from contenders import HERE, Track
from photos import Photos
from scale import PROGRAM, settings
from training_clock import Training, on_core

MPIRUN = (str(turns.PROGRAMS.parent / "environment" / "bin" / "mpirun"), "--allow-run-as-root", "--bind-to", "none")
BATCH_SIZE = 16
EVALUATED_BATCHES = 4
ENDLESS = 1_000_000  # steps


@dataclass(frozen=True)
class Launcher:
    """mpirun's command line: its start, and what places each of the two ranks."""

    start: turns.Command
    places: tuple[turns.Command, turns.Command] = ((), ())


ONE_HOST = Launcher([*MPIRUN, "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,sm"])


@dataclass(frozen=True)
class Runs:
    photos: Photos  # they fill whole batches
    scratch: Path

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def flowrun(self, out: Path, threads: int, assignments: Sequence[str]) -> turns.Command:
        data = settings(f"data={self.photos.root}", "train.voc_reader.split=all", "val.voc_reader.split=all")
        steps = settings(f"run.steps={ENDLESS}", f"val.evaluator.every={ENDLESS} steps")
        unsaved = settings("train.checkpointer.enabled=false")
        flags = ["--threads", str(threads), "--out", str(out)]
        return [PROGRAM, "builtin:ssd_voc", *data, *steps, *unsaved, *settings(*assignments), *flags]

    def first_step(self) -> turns.Report:
        """The summary of two replicas that have saved it."""
        command = self.flowrun(self.new_folder(), 2, ["train.checkpointer.enabled=true"])
        return turns.run([*command, "--replicas", "2", "--stop-after", "1", "--json"], 2)

    def separate(self, *assignments: str) -> Training:
        folder = self.new_folder()
        outs = [folder / "0", folder / "1"]
        halves = [f"{chain}.batcher.size={BATCH_SIZE // 2}" for chain in ("train", "val")]
        commands = [on_core(i, folder, self.flowrun(out, 1, [*halves, *assignments])) for i, out in enumerate(outs)]
        return Training(folder, commands, outs)

    def evaluating(self) -> Training:
        """As `separate`, with EVALUATED_BATCHES forward passes after each step. They find no detection to sort."""
        few = scale_data.repeated(self.photos, EVALUATED_BATCHES * BATCH_SIZE // 2, self.scratch / "few")
        blind = ("train.trainer.model.min_score=1", "train.trainer.model.max_detections=1")
        return self.separate(f"val.voc_reader.root={few}", "val.evaluator.every=1 steps", *blind)

    def in_one_process(self, *assignments: str) -> Training:
        folder = self.new_folder()
        command = [*self.flowrun(folder / "run", 2, assignments), "--replicas", "2"]
        return Training(folder, [turns.pinned(command, 2)], [folder / "run"])

    def in_two_processes(self, launcher: Launcher, *assignments: str) -> Training:
        folder = self.new_folder()
        # With a grace period, a rank misses a suspension that comes within seconds of the end of the last one.
        command = ["env", "FLOWRUN_GRACE_PERIOD=0", *self.flowrun(folder / "run", 1, assignments)]
        first, second = (
            [*place, "-n", "1", *on_core(rank, folder, command)] for rank, place in enumerate(launcher.places)
        )
        return Training(folder, [[*launcher.start, *first, ":", *second]], [folder / "run"])

    def ddp(self, peers: Path, weights: Path, workers: int) -> Training:
        folder = self.new_folder()
        script: turns.Command = [peers / "bin" / "python", "-Es", HERE / "peers" / "with_ddp.py"]
        flags: turns.Command = [self.photos.index, weights, folder, "--steps", str(ENDLESS), "--workers", str(workers)]
        ranks = [on_core(rank, folder, [*script, *flags, "--rank", str(rank)]) for rank in range(2)]
        variables = {**Track(self.photos, 0, peers).peer_variables(), "GLOO_SOCKET_IFNAME": "lo"}
        return Training(folder, ranks, [folder], variables)
