"""A model as its source has made it."""

import contextlib
import difflib
import hashlib
import importlib
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.error import URLError

import numpy
import torch

from flowrun.errors import Error, Refusal, StorageError
from flowrun.training.settings import Normalization, Request


@dataclass
class Built:
    model: torch.nn.Module
    normalization: Normalization | None = None
    random_parameters: list[str] = field(default_factory=list)  # that no weights have set, as far as is known
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    # As docs/contracts.md describes them for a stream.
    architecture: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    attachments: dict[str, Path] = field(default_factory=dict)
    programs: list[str] = field(default_factory=list)
    pretrained: dict[str, Any] | None = None

    def start_with(self, request: Request, new: Iterable[str]) -> "Built":
        """For a library's model. If it has its published weights, all parameters but the `new` ones have."""
        names = [name for name, _ in self.model.named_parameters()]
        self.random_parameters = list(new) if request.downloads() else names
        if request.downloads():
            self.notes.append(f"{request.model} has its published weights{listed('; new', self.random_parameters)}")
            self.pretrained = {"source": request.model, "replaced": self.random_parameters}
        return self


def normalization_of(mean: Any, std: Any) -> Normalization:
    """From PyTorch's usual figures, which are for levels from 0 to 1."""
    mean, std = (255 * numpy.broadcast_to(numpy.asarray(each, float), 3) for each in (mean, std))
    if mean.max() > 255 or std.max() > 255 or std.min() <= 0:
        raise Refusal("the model's `normalization` is not for levels from 0 to 1\n  give (mean, std) as in torchvision")
    return {"mean": mean.round(6).tolist(), "std": std.round(6).tolist()}


def layer_of(name: str) -> str:
    return name.rpartition(".")[0] or name


def listed(title: str, tensors: Iterable[str]) -> str:
    """By layer, and no more than fit a line or two. Empty if there are none."""
    layers = list(dict.fromkeys(map(layer_of, tensors)))
    more = f" and {len(layers) - 4} more layers" * (len(layers) > 4)
    return f"{title}: {', '.join(layers[:4])}{more}" if layers else ""


def head_of(model: torch.nn.Module) -> list[str]:
    """The parameters of its last layer."""
    names = [name for name, _ in model.named_parameters()]
    return [name for name in names if layer_of(name) == layer_of(names[-1])]


def import_library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise Refusal(f"{sys.executable} has no {error.name}\n  install it, as with `pip install {name}`") from None


def require_known(name: str, known: Iterable[str], library: str) -> None:
    if name not in (known := list(known)):
        guesses = "".join(f'did you mean "{guess}"? ' for guess in difflib.get_close_matches(name, known, 1))
        raise Refusal(f'{library} has no model "{name}"\n  {guesses}`{library}.models.list_models()` lists them all')


def is_offline() -> bool:
    return os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "yes", "true")


@contextlib.contextmanager
def fetching(request: Request) -> Iterator[None]:
    """Around a library's call that may download."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        lines = str(error).strip().splitlines() or [type(error).__name__]
        offline = (
            '; where its weights cannot be fetched, name a file of them in `weights`, or set that to "" for none'
            * request.downloads()
        )
        # A failure of the network may pass, so `init` must not answer it with a weaker model.
        may_pass = isinstance(error, URLError | ConnectionError | TimeoutError) and not is_offline()
        kind = StorageError if may_pass else Refusal
        raise kind(f"cannot build {request.model}: {lines[0]}\n  check its name and `arguments`{offline}") from None


def cache_of(request: Request) -> Path:
    if request.cache is None:
        raise Refusal("there is no cache folder for the model's files\n  set FLOWRUN_CACHE, or HOME")
    return Path(request.cache)


def keep(path: Path, contents: bytes) -> Path:
    """Another process may be writing the same."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    partial.write_bytes(contents)
    return partial.replace(path)


def digest_of(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()
