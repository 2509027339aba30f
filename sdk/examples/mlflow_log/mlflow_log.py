import importlib.util
import json
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flowrun

SECONDS_BETWEEN_WRITES = 5  # a transaction for each step would hold fast training up


def key_for(name: str) -> str:
    """MLflow refuses other characters."""
    return re.sub(r"[^\w.\- ]", "_", name)[:250]


def figures_of(line: dict[str, Any]) -> Iterator[tuple[str, float]]:
    """A line of metrics.jsonl has the step's figures, and a table for each evaluated chain. Those by class stay out."""
    for name, value in line.items():
        for key, figure in (
            {f"{name}.{key}": own for key, own in value.items()} if isinstance(value, dict) else {name: value}
        ).items():
            if key != "step" and isinstance(figure, int | float):
                yield key_for(key), float(figure)


@flowrun.stage("mlflow_log")
@dataclass
class MlflowLog:
    """Log the run's settings and figures to an MLflow store in a local SQLite file."""

    store: Path = flowrun.param(Path("mlflow.db"), "The file, which is made if need be.", operational=True)
    experiment: str = flowrun.param("flowrun", "The experiment that a new run joins.", operational=True)

    def setup(self, setup: flowrun.Setup) -> None:
        missing = [name for name in ("mlflow", "sqlalchemy", "alembic") if importlib.util.find_spec(name) is None]
        if missing:
            raise flowrun.Refusal(
                f"Python finds no {', '.join(missing)}\n  pip install mlflow-skinny sqlalchemy alembic"
            )

    # Only the first process of a run gets this call and the reports.
    def open(self, folder: Path) -> None:
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # which importing it would start
        import mlflow

        self.store.parent.mkdir(parents=True, exist_ok=True)
        address = f"sqlite:///{self.store.resolve()}"  # whatever MLFLOW_TRACKING_URI says
        self.client = mlflow.MlflowClient(tracking_uri=address, registry_uri=address)
        self.folder = folder
        self.run_id = ""
        self.offset = 0  # in metrics.jsonl
        self.due = 0.0

    def observe(self, report: flowrun.Sample, snapshot: flowrun.Sample | None) -> None:
        now = report.attributes()
        if not self.run_id:
            self.begin()
        if now["final"] or now["evaluation"] or time.monotonic() >= self.due:
            self.log_new_lines()
            self.due = time.monotonic() + SECONDS_BETWEEN_WRITES
        if now["final"]:
            is_done = now["step"] >= now["steps"] and not now.get("owed")
            self.client.set_terminated(self.run_id, "FINISHED" if is_done else "KILLED")

    def begin(self) -> None:
        """Not before the first report, since only then does run.json have what --resume has changed."""
        run = self.earlier_run() or self.new_run()
        self.run_id = run.info.run_id
        self.client.update_run(self.run_id, status="RUNNING")
        # MLflow cannot delete a point, so the steps that are computed again after a crash keep their first one.
        self.last_steps = {metric.key: metric.step for metric in run.data.to_proto().metrics}
        self.log_settings(run.data.params)

    def earlier_run(self) -> Any:
        from mlflow.exceptions import MlflowException

        file = self.folder / "mlflow_run_id"
        try:
            run = self.client.get_run(file.read_text().strip()) if file.exists() else None
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return run if run and run.info.lifecycle_stage == "active" else None

    def new_run(self) -> Any:
        found = self.client.get_experiment_by_name(self.experiment)
        experiment = found.experiment_id if found else self.client.create_experiment(self.experiment)
        folder = self.folder.resolve()
        run = self.client.create_run(experiment, run_name=folder.name, tags={"flowrun.folder": str(folder)})
        (folder / "mlflow_run_id").write_text(run.info.run_id + "\n")
        return run

    def log_settings(self, logged: dict[str, str]) -> None:
        from mlflow.entities import Param, RunTag

        values = json.loads((self.folder / "run.json").read_text("utf-8"))["values"]
        texts = {
            key_for(name): (value if isinstance(value, str) else json.dumps(value))[:6000]
            for name, value in values.items()
        }
        params = [Param(key, text) for key, text in texts.items() if key not in logged]
        # Nor can a parameter change.
        tags = [RunTag(key_for(f"changed.{key}"), text) for key, text in texts.items() if logged.get(key, text) != text]
        self.client.log_batch(self.run_id, params=params, tags=tags, synchronous=True)

    def log_new_lines(self) -> None:
        """The run's own log also has the steps that a crash kept from MLflow, and those before this stage was added."""
        from mlflow.entities import Metric

        with (self.folder / "metrics.jsonl").open("rb") as file:
            file.seek(self.offset)
            while texts := [text for text in file.readlines(1 << 20) if text.endswith(b"\n")]:
                milliseconds = int(1000 * time.time())
                points = [
                    Metric(key, figure, milliseconds, line["step"])
                    for line in map(json.loads, texts)
                    for key, figure in figures_of(line)
                    if line["step"] > self.last_steps.get(key, 0)
                ]
                self.client.log_batch(self.run_id, metrics=points, synchronous=True)
                self.offset += sum(map(len, texts))
                file.seek(self.offset)  # back to the start of a line that is still being written
