"""Writes a model as docs/export.md describes it, with PyTorch's exporters."""

import contextlib
import io
import itertools
import os
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from flowrun.errors import Refusal
from flowrun.training.arrays import Tensors
from flowrun.training.models import of_transformers
from flowrun.training.models.built import import_library
from flowrun.training.objectives import LEVELS, Objective
from flowrun.training.settings import Normalization

LEAST_DETECTIONS = 100  # for a detector that states no limit


class Deployed(torch.nn.Module):  # type: ignore[misc]
    """From the levels of an image, or an array, to the outputs of the ONNX file."""

    def __init__(self, objective: Objective, name: str, normalization: Normalization | None, expected: Tensors) -> None:
        super().__init__()
        self.objective, self.input_name, self.normalizes = objective, name, normalization is not None
        self.mean, self.std = (torch.tensor((normalization or LEVELS)[it]).float().view(3, 1, 1) for it in LEVELS)
        self.rows = 0
        self.output_names = ["scores"] * ("logits" in expected) + list(expected)
        if "detections" in expected:
            stated = getattr(getattr(objective.model, "roi_heads", objective.model), "detections_per_img", None)
            self.rows = stated or max(LEAST_DETECTIONS, expected["detections"].shape[1])
            self.output_names = ["boxes", "scores", "labels"]
        self.eval()

    def levels_of(self, normalized: torch.Tensor) -> torch.Tensor:
        return normalized * self.std + self.mean if self.normalizes else normalized

    def forward(self, levels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        batch = {self.input_name: (levels - self.mean) / self.std if self.normalizes else levels}
        outputs, _ = self.objective.predict(batch, with_loss=False)
        if "detections" in outputs:
            return self._best_rows(outputs["detections"])
        if "scores" not in self.output_names:
            return tuple(outputs.values())
        logits = outputs["logits"]
        return logits.sigmoid() if self.objective.request.task == "multilabel" else logits.softmax(1), *outputs.values()

    def _best_rows(self, found: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """There may be any number of them, in any order."""
        blank = torch.tensor([0, 0, 0, 0, torch.finfo(torch.float32).min, -1])
        rows = torch.cat([found, blank.expand(found.shape[0], self.rows, 6)], 1)
        best = rows.gather(1, rows[:, :, 4].topk(self.rows).indices[:, :, None].expand(-1, -1, 6))
        return best[:, :, :4], torch.where(best[:, :, 5] >= 0, best[:, :, 4], 0.0), best[:, :, 5].long()


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """The exporters warn of much that is harmless, and print whole graphs when they fail, also from C++."""
    kept = {number: os.dup(number) for number in (1, 2)}
    try:
        with open(os.devnull, "wb") as nowhere, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for number in kept:
                os.dup2(nowhere.fileno(), number)
            yield
    finally:
        for number, copy in kept.items():
            os.dup2(copy, number)
            os.close(copy)


def by_tracing(deployed: Deployed, levels: torch.Tensor, any_batch: bool) -> Any:
    """A model for a batch of one, or for any. None if it cannot make the latter."""

    def trace(samples: int) -> Any:
        file = io.BytesIO()
        torch.onnx.export(
            deployed,
            (levels[:samples],),
            file,
            dynamo=False,
            opset_version=17,
            input_names=[deployed.input_name],
            output_names=deployed.output_names,
            dynamic_axes={deployed.input_name: {0: "batch"}} if any_batch else None,
        )
        return import_library("onnx").load_from_string(file.getvalue())

    if not any_batch:
        return trace(1)
    # A trace holds the size of the batch wherever the model has made a Python number of it, as `len` does.
    model, other = trace(2), trace(3).graph
    return model if model.graph.node == other.node and model.graph.initializer == other.initializer else None


def by_torch_export(deployed: Deployed, levels: torch.Tensor, any_batch: bool) -> Any:
    """Likewise. It takes longer, and fails on torchvision's detectors, but it knows newer operations."""
    import_library("onnxscript")
    model = torch.onnx.export(
        deployed,
        (levels[: 1 + any_batch],),
        dynamo=True,
        opset_version=18,
        input_names=[deployed.input_name],
        output_names=deployed.output_names,
        dynamic_shapes=({0: torch.export.Dim("batch")},) if any_batch else None,
    ).model_proto
    return None if any_batch and model.graph.input[0].type.tensor_type.shape.dim[0].dim_value else model


def forget_inner_shapes(graph: Any) -> None:
    """The tracer states wrong ones for some branches of an If, and ONNX Runtime would warn of them in every call."""
    del graph.value_info[:]
    for node in graph.node:
        for branch in node.attribute if node.op_type == "If" else ():
            forget_inner_shapes(branch.g)
            for value in branch.g.output:
                if value.type.HasField("tensor_type"):
                    value.type.tensor_type.ClearField("shape")


def repeat_for_each_sample(onnx: Any, model: Any) -> None:
    """Its graph, which takes a batch of one, becomes the body of a Scan."""
    helper, body = onnx.helper, model.graph
    names = [value.name for value in (*body.input, *body.output)]
    body = onnx.compose.add_prefix_graph(body, "sample/")
    axis = helper.make_tensor("second_axis", onnx.TensorProto.INT64, [1], [1])
    stacked = [f"stacked_{name}" for name in names]
    nodes = [
        helper.make_node("Unsqueeze", [names[0], axis.name], stacked[:1]),
        helper.make_node("Scan", stacked[:1], stacked[1:], body=body, num_scan_inputs=1),
        *(helper.make_node("Squeeze", [f"stacked_{name}", axis.name], [name]) for name in names[1:]),
    ]
    model.graph.CopyFrom(helper.make_graph(nodes, "model", model.graph.input, model.graph.output, [axis]))


def state_shapes(graph: Any, tensors: list[torch.Tensor], batch: int | None) -> None:
    """The exporters leave open what they cannot infer."""
    for value, tensor in zip([*graph.input, *graph.output], tensors, strict=True):
        axes = value.type.tensor_type.shape.dim
        del axes[:]
        axes.add(**({"dim_param": "batch"} if batch is None else {"dim_value": batch}))
        for size in tensor.shape[1:]:
            axes.add(dim_value=size)


def model_of(deployed: Deployed, levels: torch.Tensor, takes_batches: bool) -> Any:
    """The first exporter that can makes it. One that PyTorch no longer has fails like any other."""
    onnx = import_library("onnx")
    tensors = [levels[:1], *deployed(levels[:1])]
    failures = {}
    for exporter, any_batch in itertools.product([by_tracing, by_torch_export], [True] * takes_batches + [False]):
        try:
            with silence():
                model = exporter(deployed, levels, any_batch)
        except Exception as error:
            cause = str(error.__cause__ or error).strip() or type(error).__name__
            failures[exporter] = f"{exporter.__name__.replace('_', ' ')}: {cause.splitlines()[0]}"
            continue
        if model is None:
            continue
        forget_inner_shapes(model.graph)
        if not any_batch:
            state_shapes(model.graph, tensors, batch=1)
            repeat_for_each_sample(onnx, model)
        state_shapes(model.graph, tensors, batch=None)
        return model
    remedy = "export its weights with --out FILE.safetensors"
    raise Refusal("\n  ".join(["PyTorch cannot write the model as ONNX", *failures.values(), remedy]))


def export_onnx(objective: Objective, batch: Tensors, attributes: dict[str, Any]) -> Tensors:
    """Does what the attributes of flowrun/contracts/onnx.hpp ask for, and returns the model's outputs for the batch."""
    name = attributes["onnx_input"]
    if objective.detects:
        raise Refusal(
            f"a model that gives {' and '.join(objective.detects)} with its boxes does not export to ONNX\n"
            "  export its weights with --out FILE.safetensors"
        )
    objective.eval()
    with torch.no_grad():
        expected, _ = objective.predict({name: batch[name].clone()}, with_loss=False)
        deployed = Deployed(objective, name, attributes.get("onnx_normalization"), expected)
        levels = deployed.levels_of(batch[name].clone())
        if "detections" in expected:  # a trace takes one way through the code, which should not be that for no boxes
            levels = levels[(expected["detections"][:, :, 5] >= 0).sum(1).argsort(descending=True)]
        # Other detectors give a list with an item for each image.
        takes_batches = "detections" not in expected or isinstance(objective, of_transformers.Detector)
        model = model_of(deployed, levels, takes_batches)
    with open(attributes["onnx_file"], "xb") as file:
        file.write(model.SerializeToString())
    return {key: output.float() if output.is_floating_point() else output for key, output in expected.items()}
