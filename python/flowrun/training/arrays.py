"""Tensors as they pass between the trainer's plugin and Python."""

import mmap
from typing import Any

import torch

from flowrun.errors import Refusal

Tensors = dict[str, torch.Tensor]

# DLPack's codes.
TYPE_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "bool": 6}


def tensors_in(memory: mmap.mmap, places: list[dict[str, Any]]) -> Tensors:
    """They lie in that memory, which the next batch but one overwrites."""
    tensors = {}
    for place in places:
        dtype, shape = getattr(torch, place["dtype"]), place["shape"]
        if place["length"] == 0:
            tensors[place["name"]] = torch.empty(shape, dtype=dtype)
            continue
        flat = torch.frombuffer(memory, dtype=dtype, count=place["length"] // dtype.itemsize, offset=place["offset"])
        tensors[place["name"]] = flat.as_strided(shape, place["strides"]) if place["strides"] else flat.view(shape)
    return tensors


def description_of(name: str, tensor: object) -> dict[str, Any]:
    if not isinstance(tensor, torch.Tensor):
        raise Refusal(f"{name} is a {type(tensor).__name__}, which cannot be saved\n  make it a tensor")
    family = str(tensor.dtype).removeprefix("torch.").rstrip("0123456789")
    if family not in TYPE_CODES or tensor.layout != torch.strided:
        raise Refusal(f"{name} is {tensor.dtype}, {tensor.layout}, which cannot be saved\n  make it dense and real")
    return {"name": name, "code": TYPE_CODES[family], "bits": 8 * tensor.itemsize, "shape": tensor.shape}


def bytes_of(tensor: torch.Tensor) -> Any:
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()


def load_into(model: torch.nn.Module, tensors: Tensors) -> None:
    """Some of its tensors, or all. Its own state has the versions that some layers ask for."""
    state = model.state_dict()
    state.update(tensors)
    model.load_state_dict(state)


def group_of(tensors: Tensors, group: str) -> Tensors:
    """Those that are called GROUP/NAME, by NAME."""
    return {name.partition("/")[2]: tensor for name, tensor in tensors.items() if name.startswith(f"{group}/")}
