"""Looks into a step: for `flowrun parity`, for the layers' norms, and for what is not finite."""

import collections
import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from flowrun.training.arrays import Tensors
from flowrun.training.parts import Part

MOST_PER_SAMPLE = 16384  # values of a layer's output, chosen as plugins/train/trace.cpp chooses them
LOSS_DEPTH = 1 << 30


@contextlib.contextmanager
def watching(model: torch.nn.Module, look: Callable[[str, Any, Any, Any], None]) -> Iterator[None]:
    """`look` gets the name, the layer, the first input and the output, of each layer that has parameters."""

    def hook_for(name: str) -> Any:
        return lambda layer, inputs, output: look(name, layer, inputs[0] if inputs else None, output)

    with contextlib.ExitStack() as hooks:
        for name, layer in model.named_modules():
            if next(layer.parameters(recurse=False), None) is not None:
                hooks.enter_context(layer.register_forward_hook(hook_for(name)))
        yield


def buffers_of(model: torch.nn.Module) -> Tensors:
    return {name: buffer.detach().clone() for name, buffer in model.named_buffers()}


def put_back(model: torch.nn.Module, buffers: Tensors) -> None:
    """By name, since a forward pass may have replaced the tensors."""
    for name, buffer in buffers.items():
        model.get_buffer(name).detach().copy_(buffer)


class Trace:
    def __init__(self, model: torch.nn.Module, sees_layers: bool) -> None:
        self.fields: Tensors = {}
        self._model = model
        self._sees_layers = sees_layers

    def watch(self, part: Part) -> Any:
        uses: collections.Counter[str] = collections.Counter()

        def keep(name: str, layer: Any, given: Any, output: Any) -> None:
            # `trainer` applies a ReLU within its BatchNorm, so only the next layer compares.
            if not isinstance(output, torch.Tensor) or output.shape[:1] != (len(part.keys),):
                return
            if name and not hasattr(layer, "running_mean"):
                uses[name] += 1
                rows = output.detach().reshape(len(part.keys), -1)
                step = math.ceil(rows.shape[1] / MOST_PER_SAMPLE) | 1
                use = f" (use {uses[name]})" if uses[name] > 1 else ""
                self.fields[f"trace/layer/{part.first_row}/{name}{use}"] = rows[:, ::step].float().clone()

        return watching(self._model, keep) if self._sees_layers else contextlib.nullcontext()

    def add_gradients(self, parameters: Tensors, divisor: float) -> None:
        for name, parameter in reversed(parameters.items()):
            self.fields[f"trace/gradient/{name}"] = parameter.grad.float() / divisor


class LayerNorms:
    """Made before the gradients are clipped."""

    def __init__(self, parameters: Tensors, divisor: float) -> None:
        self._parameters = parameters
        self._before = [parameter.detach().clone() for parameter in parameters.values()]
        self._gradients = [parameter.grad.norm() / divisor for parameter in parameters.values()]

    def after_update(self) -> dict[str, dict[str, float]]:
        updates = torch._foreach_sub([parameter.detach() for parameter in self._parameters.values()], self._before)
        norms = [torch._foreach_norm(self._before), self._gradients, torch._foreach_norm(updates)]
        layers: dict[str, dict[str, float]] = {}
        for kind, column in zip(("weight", "gradient", "update"), norms, strict=True):
            for name, norm in zip(self._parameters, torch.stack(list(column)).tolist(), strict=True):
                own = layers.setdefault(name.rpartition(".")[0] or name, {})
                own[kind] = math.hypot(own.get(kind, 0), norm)
        return layers


def is_finite(tensor: object) -> bool:
    return not isinstance(tensor, torch.Tensor) or bool(tensor.isfinite().all())


def first_fault(model: torch.nn.Module, part: Part, loss_of: Callable[[Part], Any]) -> tuple[int, str, list[str]]:
    """How deep it lies, where, and with which samples. A mask between the layers may hold infinities on purpose."""
    faults: list[tuple[int, str, list[str]]] = []
    depth = 0

    def check(place: str, tensor: Any, has_rows: bool = True) -> None:
        if not faults and not is_finite(tensor):
            has_rows = has_rows and tensor.shape[:1] == (len(part.keys),)
            keys = [key for row, key in enumerate(part.keys) if not has_rows or not is_finite(tensor[row])]
            faults.append((depth, place, keys))

    def look(name: str, layer: Any, given: Any, output: Any) -> None:
        nonlocal depth
        depth += 1
        for own, parameter in layer.named_parameters(name, recurse=False):
            check(f"the parameter {own}", parameter, has_rows=False)
        check(f"the input of the layer {name}", given)
        check(f"the output of the layer {name}", output)

    for name, tensor in part.tensors.items():
        check(f'the batch\'s field "{name}"', tensor)
    buffers = buffers_of(model)
    with torch.no_grad(), watching(model, look), torch.compiler.set_stance("force_eager"):
        loss = loss_of(part)
    put_back(model, buffers)
    depth = LOSS_DEPTH
    check("the loss, after the last layer", loss, has_rows=False)
    depth += 1
    for name, parameter in reversed(list(model.named_parameters())):  # the backward pass meets the last first
        check(f"the gradient of {name}", parameter.grad, has_rows=False)
    return faults[0] if faults else (depth, "the sum over all samples", part.keys)
