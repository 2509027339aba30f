"""Values as they pass between Python and the runtime. formats/exact_json.hpp is the other side."""

import json
import os
from typing import Any


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # the numbers and arrays of NumPy and PyTorch
        return value.tolist()
    raise TypeError(f"flowrun takes numbers, text, lists and dicts here, and not a {type(value).__name__}")


_encoder = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"), default=_plain)


def encode(value: object) -> bytes:
    """A file's name need not be UTF-8. Its other bytes are spelt as os.fsdecode spells them."""
    return _encoder.encode(value).encode(errors="surrogateescape")


def decode(message: bytes) -> Any:
    return json.loads(message.decode(errors="surrogateescape"))
