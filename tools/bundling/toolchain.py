"""The conda environments that a wheel is made from."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Toolchain:
    environment: Path  # of environment.yml
    cuda: Path  # of environment-cuda.yml
    baseline: Path  # of baseline.yml

    @property
    def packages(self) -> Path:
        """Where the trainer's PyTorch is."""
        return next(self.cuda.glob("lib/python3.??/site-packages"))

    def run(self, program: str, *words: str | Path) -> str:
        """`program` is one of GCC or the binutils."""
        command: list[str | Path] = [self.environment / f"bin/x86_64-conda-linux-gnu-{program}", *words]
        return subprocess.check_output(command, text=True).strip()

    def library(self, name: str) -> Path:
        # libgomp.so.1 links to LLVM's OpenMP there, which aborts the process if that holds a second copy.
        file = "libgomp.so" if name == "libgomp.so.1" else name
        for folder in (self.environment / "lib", self.cuda / "targets/x86_64-linux/lib"):
            if (folder / file).exists():
                return (folder / file).resolve()
        raise FileNotFoundError(f"neither {self.environment} nor {self.cuda} has {name}")

    def without_paths(self, data: bytes) -> bytes:
        """Libraries would read settings and load modules from where they were installed. No offset changes."""
        for prefix in (self.environment, self.cuda):
            data = data.replace(bytes(prefix), b"/nonexistent".ljust(len(bytes(prefix)), b"/"))
        return data
