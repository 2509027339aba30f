"""The `flowrun` command of a wheel: it becomes the program."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the program would inherit that
        signal.signal(number, signal.SIG_DFL)
    program = next(file for folder in Path(__file__).parents if (file := folder / "bin/flowrun").exists())
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
