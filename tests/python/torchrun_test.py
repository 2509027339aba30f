"""The program under PyTorch's own torchrun."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

GRAPH = """run.steps = 30
train = [
  { stage = "numbers", count = 37, shuffle = true },
  { stage = "batcher", size = 4 },
  { stage = "tally" },
  { stage = "all_reduce" },
  { stage = "checkpointer", every = "7 steps" },
]
"""

slow = unittest.skipUnless(os.environ.get("FLOWRUN_LONG"), "slow; set FLOWRUN_LONG=1")
FLOWRUN = os.environ["FLOWRUN"]
STANDALONE = ("--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2")


class Torchrun(unittest.TestCase):
    def setUp(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)
        (self.folder / "g.toml").write_text(GRAPH)

    def start(self, *words, **variables):
        command = [sys.executable, "-m", "torch.distributed.run", *words]
        process = subprocess.Popen(
            command, cwd=self.folder, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self.addCleanup(process.wait)
        self.addCleanup(process.terminate)
        return process

    def output_of(self, process, status=0):
        output = process.communicate(timeout=120)[0].decode()
        self.assertEqual(process.returncode, status, output)
        return output

    def summary(self):
        return json.loads((self.folder / "r/summary.json").read_text())

    def assert_same_as_in_one_process(self, *words):
        command = [FLOWRUN, *words, "--replicas=2", "--out=one"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        self.assertEqual(self.summary()["processes"], 2)
        weights = "checkpoints/last/model.safetensors"
        self.assertEqual((self.folder / "r" / weights).read_bytes(), (self.folder / "one" / weights).read_bytes())

    def test_a_restart_resumes_the_run(self):
        kill_once = "--set=train.tally.signal=$((TORCHELASTIC_RESTART_COUNT == 0 ? 9 : 0))"
        script = f'"$FLOWRUN" g.toml --out=r {kill_once} --set=train.tally.signalled_rank=1; exit'
        output = self.output_of(self.start(*STANDALONE, "--max-restarts=1", "--no-python", "sh", "-c", script))
        self.assertIn("resuming after step", output)
        self.assert_same_as_in_one_process("g.toml")

    def test_a_ranks_subprocess_is_refused_or_trains_alone(self):
        script = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1], shell=True))"
        rank = os.environ | {"RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": self.port()}

        def call(command):
            words = [sys.executable, "-c", script, command]
            return subprocess.run(words, cwd=self.folder, env=rank, capture_output=True, text=True, timeout=60)

        self.assertRegex(call('"$FLOWRUN" g.toml --out=r').stderr, "(?s)a Python program .* WORLD_SIZE=1")
        self.assertIn("has waited 0 s for rank 0", call('FLOWRUN_JOIN_TIMEOUT=0 "$FLOWRUN" g.toml --out=r').stderr)
        self.assertEqual(call('WORLD_SIZE=1 "$FLOWRUN" g.toml --out=r').returncode, 0)
        self.assertEqual(self.summary()["processes"], 1)

    def port(self):
        """It stays reserved, and a server can still listen there."""
        reservation = socket.socket()
        self.addCleanup(reservation.close)
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        return str(reservation.getsockname()[1])

    @slow
    def test_two_nodes_train_a_model_as_two_replicas_do(self):
        graph = ("builtin:ssd_voc", "--set=size=64", "--stop-after=3")
        meeting = ("--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={self.port()}")
        program = ("-m", "flowrun", *graph, "--threads=2", "--out=r")
        nodes = [self.start(*meeting, f"--node-rank={node}", *program, OMP_NUM_THREADS="1") for node in (0, 1)]
        for node in nodes:
            self.output_of(node)
        self.assert_same_as_in_one_process(*graph, "--threads=4")

    @slow
    def test_term_and_ctrl_c_save(self):
        log = self.folder / "r/metrics.jsonl"
        steps = 0
        for number, shares_no_store in ((signal.SIGTERM, "0"), (signal.SIGINT, "1")):
            program = ("--no-python", FLOWRUN, "g.toml", "--out=r", "--set=train.tally.delay=700")
            torchrun = self.start(*STANDALONE, *program, TORCH_DISABLE_SHARE_RDZV_TCP_STORE=shares_no_store)
            while torchrun.poll() is None and (not log.exists() or log.read_text().count("\n") <= steps):
                time.sleep(0.05)
            torchrun.send_signal(number)
            self.assertIn("the same command resumes", self.output_of(torchrun, status=1))
            self.assertEqual(self.summary()["resumed_at"], steps)
            steps = log.read_text().count("\n")
            self.assertEqual((self.summary()["status"], self.summary()["step"]), ("stopped", steps))
