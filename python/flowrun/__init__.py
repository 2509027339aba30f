"""flowrun in Python: loaders for your own training loop, and stages. docs/python.md is the guide."""

import importlib
from typing import TYPE_CHECKING, Any

from flowrun.errors import Error, Refusal, StorageError, Unreadable

if TYPE_CHECKING:
    from flowrun.dataloader import DataLoader
    from flowrun.loader import Loader
    from flowrun.stages.draws import Random
    from flowrun.stages.host import read_file
    from flowrun.stages.parameters import param
    from flowrun.stages.plans import Affine, Color, ColorOp, LevelTable, Range, Size
    from flowrun.stages.sample import Field, Sample
    from flowrun.stages.schema import stage
    from flowrun.stages.setup import Node, Setup
    from flowrun.tensor import Tensor
    from flowrun.transforms import open_image

# Each module is imported when one of its names is first used, so that the command needs neither NumPy nor PyTorch.
_MODULES = {
    "DataLoader": "dataloader",
    "Loader": "loader",
    "Tensor": "tensor",
    "open_image": "transforms",
    "Affine": "stages.plans",
    "Color": "stages.plans",
    "ColorOp": "stages.plans",
    "LevelTable": "stages.plans",
    "Range": "stages.plans",
    "Size": "stages.plans",
    "Random": "stages.draws",
    "read_file": "stages.host",
    "param": "stages.parameters",
    "Field": "stages.sample",
    "Sample": "stages.sample",
    "stage": "stages.schema",
    "Node": "stages.setup",
    "Setup": "stages.setup",
}

__all__ = [
    "Affine",
    "Color",
    "ColorOp",
    "DataLoader",
    "Error",
    "Field",
    "LevelTable",
    "Loader",
    "Node",
    "Random",
    "Range",
    "Refusal",
    "Sample",
    "Setup",
    "Size",
    "StorageError",
    "Tensor",
    "Unreadable",
    "open_image",
    "param",
    "read_file",
    "stage",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("flowrun._native").call("version")
    if name not in _MODULES:
        raise AttributeError(f"module 'flowrun' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"flowrun.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
