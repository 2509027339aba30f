"""Python's values as `--set` takes them."""

import json
import numbers
import os
from collections.abc import Mapping, Sequence

from flowrun.errors import Refusal


def to_toml(value: object, path: str) -> str:
    if isinstance(value, str | os.PathLike):
        return json.dumps(os.fspath(value), ensure_ascii=False)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, numbers.Real):
        return str(int(value) if isinstance(value, numbers.Integral) else float(value))
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{to_toml(key, path)} = {to_toml(item, path)}" for key, item in value.items()) + "}"
    if isinstance(value, Sequence):
        return "[" + ", ".join(to_toml(item, path) for item in value) + "]"
    raise Refusal(f"set {path}: a graph cannot hold {value!r}\n  expected text, a number, a bool, a list or a dict")


def assignment(path: str, value: object) -> str:
    """Text stays as it is, so it means what it would on the command line."""
    return f"{path}={value if isinstance(value, str) else to_toml(value, path)}"
