"""FILE.py:FUNCTION. A run keeps a copy of the code, which is executed only where the user has run it, or trusts it."""

import importlib.util
import json
import sys
from pathlib import Path

import torch

from flowrun.errors import Refusal
from flowrun.stages.calls import imported_from
from flowrun.training.models.built import Built, cache_of, digest_of, keep
from flowrun.training.settings import Request


class Program:
    """The files of a model. Each has the name of its module and .py, as in "layers.blocks.py"."""

    def __init__(self, main: str, function: str, files: dict[str, bytes], request: Request) -> None:
        self.files = files
        # What is called, and with what, decides as much as the code does.
        call = [main, function, request.arguments, {name: digest_of(source) for name, source in files.items()}]
        self.digest = digest_of(json.dumps(call, sort_keys=True).encode())
        self._folder = cache_of(request) / "programs" / self.digest

    def path_of(self, name: str) -> Path:
        *packages, module, extension = name.split(".")
        if "/" in name or extension != "py" or not all([*packages, module]):
            raise Refusal(f"the run has a program called {name!r}\n  copy the run again, since it is damaged")
        return self._folder.joinpath(*packages, f"{module}.py")

    def is_known(self) -> bool:
        return all(self.path_of(name).is_file() for name in self.files)

    def remember(self) -> dict[str, Path]:
        return {name: keep(self.path_of(name), source) for name, source in self.files.items()}


def call(path: Path, function: str, request: Request) -> torch.nn.Module:
    sys.path.insert(0, str(path.parent))  # as for a script
    sys.dont_write_bytecode = True  # a cached module could be older than the file that the run's hash is of
    spec = importlib.util.spec_from_file_location("flowrun_model", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not callable(getattr(module, function, None)):
        raise Refusal(f"{path} has no function `{function}`\n  add one that takes the number of classes")
    model = getattr(module, function)(request.outputs(), **request.arguments)
    if not isinstance(model, torch.nn.Module):
        raise Refusal(f"`{function}` of {path} returns a {type(model).__name__}\n  return an nn.Module")
    if hasattr(model, "_orig_mod"):
        raise Refusal(
            f"`{function}` of {path} returns a compiled model\n  return the plain one, and set compile = true"
        )
    return model


def stored_copy(main: str, function: str, request: Request) -> Path:
    stored = request.stored or {}
    names = [name for name in stored["programs"] if name in request.attachments]
    if main not in names:
        raise Refusal(f"the run has no copy of {main}\n  name it with --set {request.node}.model=FILE.py:{function}")
    program = Program(main, function, {name: Path(request.attachments[name]).read_bytes() for name in names}, request)
    if not program.is_known() and not stored["is_trusted"]:
        raise Refusal(
            f"the run's model is Python code that has not been run here: {', '.join(names)}\n"
            f"  read it in {Path(stored['folder']) / 'attachments'}, and give --trust if you trust it"
        )
    return program.remember()[main]


def build(request: Request) -> Built:
    file, _, function = request.model.rpartition(":")
    if not file.endswith(".py") or not function.isidentifier():
        raise Refusal(
            f'`model` is "{Path(request.model).name}"\n'
            "  expected timm:NAME, torchvision:NAME, hf:OWNER/NAME or FILE.py:FUNCTION"
        )
    path = Path(file)
    main = f"{path.stem.replace('.', '_')}.py"
    if request.stored is not None and not request.stored["is_named_again"]:
        return Built(call(stored_copy(main, function, request), function, request))
    if not path.is_file():
        raise Refusal(f"there is no file {path}\n  a path in a graph counts from the graph's folder")
    files = {main: path.read_bytes()}
    model = call(path, function, request)
    for other in map(Path, imported_from(path.parent)):
        files[".".join(other.relative_to(path.parent).parts)] = other.read_bytes()
    program = Program(main, function, files, request)
    sources = {"model": f"{main}:{function}", "Python files": program.digest[:16]}
    return Built(model, sources=sources, attachments=program.remember(), programs=list(files))
