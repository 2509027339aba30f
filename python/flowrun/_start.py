"""flowrun runs this file in a Python that may lack flowrun, with a module and the first of a channel's descriptors."""

import os
import sys


def main() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(folder)]
    import importlib.util

    if sys.version_info[:2] < (3, 10) or importlib.util.find_spec("numpy") is None:
        sys.exit(f"{sys.executable} lacks NumPy, or is older than 3.10\n  set FLOWRUN_PYTHON to another Python")
    first = int(sys.argv[2])
    os.closerange(3, first)  # a lock that the runtime holds must end with the runtime
    os.closerange(first + 2, os.sysconf("SC_OPEN_MAX"))

    # The package beside the runtime, even if this Python has another.
    spec = importlib.util.spec_from_file_location("flowrun", os.path.join(folder, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules["flowrun"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["flowrun"])
    importlib.import_module(f"flowrun.{sys.argv[1]}").run(first, first + 1)


if __name__ == "__main__":
    main()
