"""The calls that the runtime makes to a stage. runtime/plugin/python/instance.cpp has each beside its ability."""

import importlib.util
import json
import operator
import sys
import threading
from pathlib import Path
from typing import Any

import numpy

from flowrun._messages import encode
from flowrun.errors import Error
from flowrun.stages.draws import Random
from flowrun.stages.host import Host
from flowrun.stages.parameters import build
from flowrun.stages.sample import Sample
from flowrun.stages.schema import abilities_of, find_stage, schema_of
from flowrun.stages.seeding import Seeds
from flowrun.stages.setup import Setup


def imported_from(folder: Path) -> list[str]:
    """The sources that lie where their modules' names say, which leaves out an environment within the folder."""
    files = []
    for name, module in sorted(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        stem = folder.joinpath(*name.split("."))
        if file in (f"{stem}.py", f"{stem}/__init__.py") and name.split(".")[0] != "flowrun":
            files.append(file)
    return files


def samples_of(count: int, **kind: bool) -> list[Sample]:
    return [Sample(Host.of_this_call(), number, **kind) for number in range(count)]


def has_threads() -> bool:
    """A fork has none of them, and would wait for their work for ever."""
    return any(not thread.daemon and thread is not threading.main_thread() for thread in threading.enumerate())


class Calls:
    def __init__(self) -> None:
        self._seeds = Seeds()
        sys.meta_path.insert(0, self._seeds)
        self._kind: type = object
        self._stage: Any = None
        self._random = Random(0)  # of the node

    def load(self, name: str, file: str) -> dict[str, Any]:
        path = Path(file)
        sys.path.append(str(path.parent))  # last, so that a stage called `select` hides no module of Python's
        # A cached module counts as fresh if its file has the same size and second, and the run's hash would not agree.
        sys.dont_write_bytecode = True
        spec = importlib.util.spec_from_file_location(f"flowrun_stage_{name}", path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        self._seeds.use(0)
        spec.loader.exec_module(module)
        if has_threads():
            raise Error("it starts a thread when it is imported\n  start that in `setup`")
        self._kind = find_stage(vars(module), name)
        return {
            "abilities": abilities_of(self._kind),
            "schema": schema_of(self._kind),
            "imported": imported_from(path.parent),
        }

    def create(self, parameters: dict[str, Any]) -> None:
        self._seeds.use(1)
        self._stage = build(self._kind, parameters)

    def setup(self, run: dict[str, Any], stream: dict[str, Any]) -> dict[str, Any]:
        self._random = Random(run.get("seed", 0)).keyed(run.get("node", ""))
        self._seeds.use(self._random.key())
        setup = Setup(run, stream)
        if hasattr(self._stage, "setup"):
            self._stage.setup(setup)
        if not hasattr(self._stage, "observe"):
            node = run.get("node", "the stage")
            if hasattr(self._stage, "save_state"):
                setup.warn(f"{node} runs ahead of the training, so its saved state depends on timing")
            if has_threads() and not schema_of(self._kind).get("serial"):
                setup.warn(f"{node} has started threads in `setup`, so one process takes all its calls")
        return {"stream": setup.stream, "reviews": hasattr(self._stage, "review"), "has_threads": has_threads()}

    def count(self) -> int:
        return operator.index(self._stage.count())

    def read(self, index: int) -> None:
        self._seeds.use(self._random.keyed(index).key())
        if self._stage.read(index, *samples_of(1)) is not None:
            raise Error("`read` has returned something\n  put it into the sample, with `sample.add`")

    def labels(self, index: int) -> list[int]:
        return [operator.index(label) for label in self._stage.labels(index)]

    def lengths(self, first: int, count: int) -> list[int]:
        return [operator.index(self._stage.length(index)) for index in range(first, first + count)]

    def partners(self, key: int) -> int:
        random = Random(key).keyed("count")
        self._seeds.use(random.key())
        return operator.index(self._stage.partners(random))

    def transform(self, method: str, samples: int, key: int) -> bool:
        """False drops the sample."""
        first, *others = samples_of(samples, is_batch=method == "apply_to_batch")
        random = Random(key)
        self._seeds.use(random.key())
        if method == "apply_to_pair":
            result = self._stage.apply_to_pair(first, others[0] if others else None, random)
        elif method == "apply" and hasattr(self._stage, "apply_with_partners"):
            method, result = "apply_with_partners", self._stage.apply_with_partners(first, others, random)
        else:
            result = getattr(self._stage, method)(first, random)
        if result is not None and (method != "apply" or not isinstance(result, bool | numpy.bool_)):
            raise Error(
                f"`{method}` has returned a {type(result).__name__}\n"
                "  change the sample itself, through `edit` or `add`; `apply` alone may return False, to drop it"
            )
        return result is None or bool(result)

    def save_state(self) -> object:
        state = self._stage.save_state()
        if json.loads(encode(state), parse_constant=lambda name: None) != state:
            raise Error(
                "`save_state` has returned what JSON would change, such as a tuple, a key that is no text, or NaN\n"
                "  use lists, dicts with texts as keys, and finite numbers"
            )
        return state

    def load_state(self, state: object) -> None:
        self._stage.load_state(state)

    def open(self, folder: str) -> None:
        if hasattr(self._stage, "open"):
            self._stage.open(Path(folder))

    def review(self) -> bool:
        return bool(self._stage.review(*samples_of(1)))

    def observe(self, has_snapshot: bool) -> None:
        report, snapshot = samples_of(2, is_writable=False)
        self._stage.observe(report, snapshot if has_snapshot else None)
