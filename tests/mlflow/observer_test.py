"""The example mlflow_log, against what MLflow's own client reads from the store."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import mlflow

EXAMPLE = Path(__file__).resolve().parents[2] / "sdk/examples/mlflow_log"
# Every Python of the run imports this. It refuses and notes any use of the network, and notes MLflow's state at import.
GUARD = """
import os, sys

def note(text):
    with open(os.path.join(os.path.dirname(__file__), "noted.txt"), "a") as file:
        print(text, file=file)

def watch(event, arguments):
    if event == "import" and arguments[0] == "mlflow":
        note("telemetry disabled: " + os.environ.get("MLFLOW_DISABLE_TELEMETRY", "false"))
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        note(event)
        raise OSError("no network")

sys.addaudithook(watch)
"""


class Observer(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        guard = self.folder / "guard"
        guard.mkdir()
        (guard / "sitecustomize.py").write_text(GUARD)
        # Nothing is inherited, since MLflow switches its telemetry off by itself under CI.
        self.variables = {
            "FLOWRUN_PYTHON": sys.executable,
            "FLOWRUN_CACHE": str(self.folder / "cache"),
            "PYTHONPATH": str(guard),
            "CUDA_VISIBLE_DEVICES": "none",
            "MLFLOW_TRACKING_URI": f"sqlite:///{self.folder}/elsewhere.db",
        }

    def train(self, *flags):
        settings = ["run.steps=12", "val.evaluator.every=4 steps", "train.checkpointer.every=2 steps"]
        command = [os.environ["FLOWRUN"], EXAMPLE / "graph.toml", "--out", "r", "--threads", "1"]
        command += [*(f"--set={each}" for each in settings), *flags]
        finished = subprocess.run(command, cwd=self.folder, env=self.variables, capture_output=True, text=True)
        self.assertEqual(finished.returncode, 0, finished.stderr)

    def only_run(self):
        """Its points must be those of metrics.jsonl, each once."""
        client = mlflow.MlflowClient(f"sqlite:///{self.folder}/mlflow.db")
        (run,) = client.search_runs([client.get_experiment_by_name("flowrun").experiment_id])
        lines = [json.loads(line) for line in (self.folder / "r/metrics.jsonl").read_text().splitlines()]
        for key, expected in (
            ("loss", [(line["step"], line["loss"]) for line in lines]),
            ("val.rmse", [(line["step"], line["val"]["rmse"]) for line in lines if "val" in line]),
        ):
            points = client.get_metric_history(run.info.run_id, key)
            self.assertGreater(len(points), 1)
            self.assertEqual(sorted((point.step, point.value) for point in points), expected)
        return run

    def test_a_run_that_is_joined_late_loses_steps_and_changes_stays_one_run(self):
        self.train("--stop-after", "2", "--set=train.mlflow_log.enabled=false")
        shutil.copytree(self.folder / "r/checkpoints", self.folder / "earlier", symlinks=True)
        self.train("--stop-after", "9")
        stopped = self.only_run()
        self.assertEqual((stopped.info.status, stopped.info.run_name), ("KILLED", "r"))
        self.assertEqual(stopped.data.params["run.steps"], "12")

        # As after a crash, the steps from 3 on are computed again.
        shutil.rmtree(self.folder / "r/checkpoints")
        (self.folder / "earlier").rename(self.folder / "r/checkpoints")
        self.train()
        self.assertIn('"step":9', (self.folder / "r/metrics.discarded.jsonl").read_text())
        self.assertEqual(self.only_run().info.status, "FINISHED")

        self.train("--resume", "--set=run.steps=16")
        longer = self.only_run()
        self.assertEqual((longer.info.run_id, longer.info.status), (stopped.info.run_id, "FINISHED"))
        self.assertEqual((longer.data.params["run.steps"], longer.data.tags["changed.run.steps"]), ("12", "16"))

        self.assertEqual(set((self.folder / "guard/noted.txt").read_text().splitlines()), {"telemetry disabled: true"})
        self.assertFalse((self.folder / "elsewhere.db").exists())

    def test_a_run_that_the_store_lacks_is_logged_anew_from_its_first_step(self):
        self.train("--stop-after", "5", "--set=train.mlflow_log.enabled=false")
        (self.folder / "r/mlflow_run_id").write_text("0" * 32)
        self.train()
        self.assertEqual((self.folder / "r/mlflow_run_id").read_text().strip(), self.only_run().info.run_id)
