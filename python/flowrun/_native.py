"""Calls into the runtime's library. python/functions.hpp is the other side."""

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flowrun._messages import decode, encode
from flowrun.errors import Error, exception_for

LIBRARY = "lib/libflowrun_python.so"


def prefix() -> Path:
    """The folder of bin/ and lib/: the package itself in a wheel, and one above it in a build or an installation."""
    for folder in Path(__file__).parents:
        if (folder / LIBRARY).exists():
            return folder
    raise Error(f"{Path(__file__).parent} is flowrun's source, without its library\n  install it with pip")


@functools.cache
def _entry() -> Callable[[bytes, bytes], bytes]:
    if "flowrun.stages.worker" in sys.modules:  # each loader would import the file again, without end
        raise Error('a stage cannot make a loader\n  in a script, put that under `if __name__ == "__main__":`')
    os.environ.setdefault("FLOWRUN_PYTHON", sys.executable)  # for stages in Python
    function = ctypes.CDLL(str(prefix() / LIBRARY)).flowrun_python_call
    function.argtypes = (ctypes.c_char_p, ctypes.c_char_p)
    function.restype = ctypes.c_char_p
    return function


def call(name: str, /, **arguments: object) -> Any:
    """Other threads run meanwhile."""
    status, result = decode(_entry()(name.encode(), encode(arguments)))
    if status != 0:
        raise exception_for(status, result)
    return result
