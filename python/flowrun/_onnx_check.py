"""Compares what ONNX Runtime makes of an export with its trainer's own outputs, for runtime/commands/export."""

import json
import math
import os
from typing import Any

import numpy

from flowrun._channel import Channel

Arrays = dict[str, Any]

PIXELS = 0.5
SCORE = 1e-3
RELATIVE = 1e-3  # of the largest logit, or of a value's largest size
# Rounding decides about a detection that lies at a threshold, or whose score is that of a rival.
UNMATCHED_SHARE = 0.02


class DisagreementError(Exception):
    pass


def largest_gap(name: str, found: Any, expected: Any, scale: Any, allowed: float) -> float:
    if found.shape != expected.shape:
        raise DisagreementError(f"`{name}` is {list(found.shape)}, and the trainer's is {list(expected.shape)}")
    gap = float((abs(found - expected) / scale).max())
    if not gap <= allowed:
        raise DisagreementError(f"`{name}` differs from the trainer's by {gap:.2g}, where {allowed:g} is allowed")
    return gap


def compare_detections(found: Arrays, expected: Any) -> dict[str, float]:
    """Pairs each of the trainer's rows (box, score, label) with the nearest of the export's that is still free."""
    figures = {"detections": 0.0, "unmatched": 0.0, "boxes": 0.0, "scores": 0.0}
    for boxes, scores, labels, rows in zip(found["boxes"], found["scores"], found["labels"], expected, strict=True):
        free = labels >= 0
        for row in rows[rows[:, 5] >= 0]:
            figures["detections"] += 1
            box_gaps, score_gaps = abs(boxes - row[:4]).max(axis=1), abs(scores - row[4])
            (near,) = (free & (labels == row[5]) & (box_gaps <= PIXELS) & (score_gaps <= SCORE)).nonzero()
            if len(near) == 0:
                figures["unmatched"] += 1
                continue
            best = near[(box_gaps[near] / PIXELS + score_gaps[near] / SCORE).argmin()]
            free[best] = False
            figures["boxes"] = max(figures["boxes"], float(box_gaps[best]))
            figures["scores"] = max(figures["scores"], float(score_gaps[best]))
        figures["unmatched"] += int(free.sum())
    if figures["unmatched"] > UNMATCHED_SHARE * figures["detections"]:
        raise DisagreementError(
            f"the trainer makes {figures['detections']:.0f} detections, and {figures['unmatched']:.0f} of either side "
            f"have no counterpart within {PIXELS} pixels and a score of {SCORE}"
        )
    return figures


def probabilities_of(logits: Any, task: str | None) -> Any:
    if task == "multilabel":
        return numpy.exp(-numpy.logaddexp(0, -logits))
    powers = numpy.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def compare(found: Arrays, expected: Arrays, task: str | None = None) -> dict[str, float]:
    if "boxes" in found:
        return compare_detections(found, expected["detections"])
    figures = {}
    for name in sorted(found.keys() & expected.keys()):
        scale = abs(expected[name]).max(axis=0 if name == "values" else None) + numpy.finfo(numpy.float32).tiny
        figures[name] = largest_gap(name, found[name], expected[name], scale, RELATIVE)
    if "logits" in figures:
        figures["scores"] = largest_gap("scores", found["scores"], probabilities_of(expected["logits"], task), 1, SCORE)
    if not figures:
        raise DisagreementError(f"the trainer has none of the outputs {', '.join(found)}")
    return figures


def summary(figures: dict[str, float]) -> str:
    if "detections" in figures:
        but = f", but for {figures['unmatched']:.0f} without a counterpart" if figures["unmatched"] else ""
        return (
            f"{figures['detections']:,.0f} detections within {figures['boxes']:.1g} pixels "
            f"and a score of {figures['scores']:.1g}{but}"
        )
    return ", ".join(
        f"{name} within {gap:.1g}{'' if name == 'scores' else ' of their size'}" for name, gap in figures.items()
    )


def check(runtime: Any, model: str, samples: Arrays, threads: int) -> dict[str, float]:
    """Runs all samples as one batch, and then the first alone."""
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    inputs = samples.pop(name)
    runs = [session.run(None, {name: batch}) for batch in (inputs, inputs[:1])]
    found = {
        output.name: numpy.concatenate([run[place] for run in runs])
        for place, output in enumerate(session.get_outputs())
    }
    task = json.loads(session.get_modelmeta().custom_metadata_map.get("task", "null"))
    return compare(found, {key: numpy.concatenate([values, values[:1]]) for key, values in samples.items()}, task)


def verdict_of(runtime: Any, request: dict[str, Any], samples: Arrays) -> dict[str, Any]:
    title = f"ONNX Runtime {runtime.__version__}"
    try:
        figures = check(runtime, request["model"], samples, request["threads"])
    except DisagreementError as error:
        return {"failed": True, "message": f"under {title}, {error}"}
    except Exception as error:  # ONNX Runtime's have no other base in common
        return {"failed": True, "message": f"{title} cannot run it: {' '.join(str(error).split())}"}
    if figures.get("detections") == 0:
        remedy = "name photos of its objects with --check-on"
        return {"checked": False, "message": f"the model detects nothing in the check's pictures\n  {remedy}"}
    return {"checked": True, "message": f"{title} gives the trainer's {summary(figures)}", **figures}


def run(connection: int, memory: int) -> None:
    """It answers twice: that it has ONNX Runtime, and with the verdict. Without ONNX Runtime it only ends."""
    os.dup2(2, 1)  # standard output is for the command's result
    channel = Channel(connection, memory)
    request = channel.receive()
    try:
        import onnxruntime
    except ImportError:
        return
    channel.send(True)
    values = channel.read([sum(math.prod(shape) for shape in request["shapes"].values())], "float32")
    samples = {}
    for name, shape in request["shapes"].items():
        samples[name], values = values[: math.prod(shape)].reshape(shape), values[math.prod(shape) :]
    channel.send(verdict_of(onnxruntime, request, samples))
