"""The calls that the trainer's plugin makes. Each returns its result, or that and tensors."""

import os
import time
from typing import Any

import torch

from flowrun.devices import Transfer
from flowrun.errors import Error, Refusal
from flowrun.training import group
from flowrun.training.arrays import Tensors
from flowrun.training.examination import examine
from flowrun.training.models import build_model
from flowrun.training.numerics import list_devices
from flowrun.training.objectives import Objective
from flowrun.training.onnx_export import export_onnx
from flowrun.training.replica import Replica
from flowrun.training.settings import Request, Settings


class Calls:
    plumbing = (os.path.dirname(torch.nn.__file__), os.path.dirname(torch.utils.__file__))

    def __init__(self) -> None:
        self._objective: Objective
        self._replica: Replica
        self._settings: Settings | None = None  # once it is open
        self._reported = 0.0  # seconds of CPU

    def send_ahead(self, method: str, tensors: Tensors) -> Tensors | Transfer:
        """On the reading thread."""
        is_due = method in ("train", "evaluate") and self._replica.device.type != "cpu"
        return Transfer(tensors, self._replica.device) if is_due else tensors

    def answer(self, method: str, arguments: dict[str, Any], tensors: Tensors | Transfer) -> tuple[Any, Tensors]:
        try:
            answer = getattr(self, method)(tensors.finish() if isinstance(tensors, Transfer) else tensors, **arguments)
        except torch.OutOfMemoryError as error:
            if self._settings is None:
                raise
            advice = self._settings.memory_advice[method == "evaluate"]
            raise Error(f"{self._settings.device} is out of memory{advice}\n  PyTorch says: {error}") from None
        except RuntimeError as error:
            if "mark a variable ready only once" not in str(error):
                raise
            raise Refusal("DDP has met a gradient twice\n  give torch.utils.checkpoint use_reentrant=False") from None
        return answer if isinstance(answer, tuple) else (answer, {})

    def is_caused_by_peer(self, error: BaseException) -> bool:
        return isinstance(error, torch.distributed.DistError) or "/gloo/transport/" in str(error)

    def list_devices(self, _: Tensors) -> dict[str, Any]:
        return list_devices()

    def build(self, weights: Tensors, request: dict[str, Any]) -> dict[str, Any]:
        """Its `notes` and `warnings`, its keys of the `stream`, its `parameters`, and the `random_parameters`."""
        if torch.__version__ < (2, 6):
            raise Refusal(f"PyTorch is of version {torch.__version__}\n  install 2.6 or later")
        self._objective, description = build_model(Request(**request), weights)
        return description

    def examine(self, _: Tensors, replicas: int, settings: dict[str, Any]) -> list[str]:
        return examine(self._objective, Settings(**settings), replicas)

    def offer_meeting(self, _: Tensors, on_one_host: bool) -> dict[str, Any]:
        self._store, place = group.offer_meeting(on_one_host)
        return place

    def open(self, _: Tensors, settings: dict[str, Any]) -> None:
        self._settings = Settings(**settings)
        self._replica = Replica(self._objective, self._settings)
        self._reported = time.process_time()

    def train(self, batch: Tensors, **step: Any) -> tuple[dict[str, Any], Tensors]:
        start = time.monotonic()
        result, fault, trace = self._replica.train(batch, **step)
        before, self._reported = self._reported, time.process_time()
        result["worker_seconds"] = self._reported - before
        return {"result": result, "fault": fault, "seconds": time.monotonic() - start}, trace

    def settle(self, _: Tensors) -> None:
        self._replica.settle()

    def evaluate(self, batch: Tensors, attributes: dict[str, Any]) -> tuple[dict[str, Any], Tensors]:
        if "onnx_file" in attributes:
            return {}, export_onnx(self._objective, batch, attributes)
        return self._replica.evaluate(batch)

    def save(self, _: Tensors) -> tuple[dict[str, Any], Tensors]:
        return self._replica.save()

    def load(self, snapshot: Tensors, attributes: dict[str, Any]) -> None:
        self._replica.load(snapshot, attributes)
