"""flowrun in Python: loaders for your own training loop, and stages. docs/python.md is the guide."""

import importlib
from typing import TYPE_CHECKING, Any

from flowrun.errors import Error, Refusal, StorageError, Unreadable

if TYPE_CHECKING:
    from flowrun.dataloader import DataLoader
    from flowrun.loader import Loader
    from flowrun.tensor import Tensor
    from flowrun.transforms import open_image

# Each module is imported when one of its names is first used, so that the command needs neither NumPy nor PyTorch.
_MODULES = {
    "DataLoader": "dataloader",
    "Loader": "loader",
    "Tensor": "tensor",
    "open_image": "transforms",
}

__all__ = ["DataLoader", "Error", "Loader", "Refusal", "StorageError", "Tensor", "Unreadable", "open_image"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("flowrun._native").call("version")
    if name not in _MODULES:
        raise AttributeError(f"module 'flowrun' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"flowrun.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
