"""The `flowrun` command of a wheel: it becomes the program."""

import os
import signal
import sys

from flowrun._native import prefix


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the program would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.environ.setdefault("FLOWRUN_PYTHON", sys.executable)
    program = prefix() / "bin/flowrun"
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
