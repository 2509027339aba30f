"""Runs clang-tidy over a finished build, and skips each unit that passed before with the same inputs.

Files that a unity build compiles together are checked together. Usage, from the project's root: tidy.py CACHE FILE...
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path.cwd()
BUILD = ROOT / os.environ.get("FLOWRUN_BUILD", "build")

IGNORED_FLAGS = ("-Winvalid-pch", "-Werror", "-ffunction-sections", "-fopenmp")  # clang cannot parse GCC's omp.h

# Clang's own headers for CUDA need libraries that the build lacks, so it takes a kernel for plain C++.
KERNEL_FLAGS = ["-x", "c++", "-include", "cuda_runtime.h", "-include", "device_launch_parameters.h"]


@dataclass
class Unit:
    sources: list[Path]
    files: list[Path]  # to give to clang-tidy, the main one last
    compiler: Path
    flags: list[str]
    output: str


def read_unit(entry: dict[str, str]) -> Unit:
    compiler, *words = shlex.split(entry["command"])
    flags, output = [], ""
    arguments = iter(words)
    for word in arguments:
        if word == "-o":
            output = next(arguments)
        elif word in ("-c", "-include"):  # the source, and a precompiled header that only GCC can read
            next(arguments)
        elif word.startswith("-ccbin="):
            compiler = word.removeprefix("-ccbin=")
        elif word not in IGNORED_FLAGS:
            flags.append(word)
    source = Path(entry["file"]).resolve()
    if source.suffix == ".cu":
        flags = [flag for flag in flags if flag.startswith(("-I", "-D", "-std", "-isystem", "/"))] + KERNEL_FLAGS
    sources = [source]
    if source.parent.name in ("Unity", "groups"):
        sources = [
            (ROOT / name).resolve() for name in re.findall(r'^#include "(.*)"', source.read_text(), re.MULTILINE)
        ]
    return Unit(sources, [source] if source.parent.name == "groups" else sources, Path(compiler), flags, output)


def inputs_digest(unit: Unit, version: bytes) -> str:
    """Covers the project's files by content. The environment's are covered by its name, which is in the flags."""
    listing = subprocess.run(
        ["ninja", "-t", "deps", unit.output], cwd=BUILD, capture_output=True, text=True, check=True
    )
    included = {
        Path(os.path.normpath(BUILD / line.strip())) for line in listing.stdout.splitlines()[1:] if line.strip()
    }
    settings = {folder / ".clang-tidy" for folder in unit.sources[-1].parents}
    digest = hashlib.sha256(version)
    digest.update(" ".join([str(unit.compiler), *unit.flags]).replace(str(ROOT), "").encode())
    for path in sorted(included | settings | set(unit.sources)):
        if path.is_relative_to(ROOT) and not path.is_relative_to(BUILD) and path.is_file():
            digest.update(str(path.relative_to(ROOT)).encode() + path.read_bytes())
    return digest.hexdigest()


def passes(unit: Unit, cache: Path, version: bytes) -> bool:
    stamp = cache / inputs_digest(unit, version)
    if stamp.exists():
        return True
    prefix = unit.compiler.parent.parent
    target = unit.compiler.name.rsplit("-", 1)[0]
    toolchain = [f"--target={target}", f"--gcc-toolchain={prefix}", f"--sysroot={prefix / target / 'sysroot'}"]
    others = [word for source in unit.files[:-1] for word in ("-include", str(source))]
    settings = next(file for folder in unit.sources[-1].parents if (file := folder / ".clang-tidy").exists())
    command = [
        "clang-tidy",
        "--quiet",
        f"--config-file={settings}",
        "--checks=-bugprone-suspicious-include",
        str(unit.files[-1]),
        "--",
        *toolchain,
        *unit.flags,
        *others,
    ]
    result = subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    cache = Path(sys.argv[1])
    cache.mkdir(parents=True, exist_ok=True)
    sources = {Path(name).resolve() for name in sys.argv[2:]}
    units = [read_unit(entry) for entry in json.loads((BUILD / "compile_commands.json").read_text())]
    units = [unit for unit in units if sources.intersection(unit.sources)]
    if unbuilt := sorted(sources.difference(*(unit.sources for unit in units))):
        print("no target builds these, so they cannot be checked:", *unbuilt, sep="\n  ")
        return 1
    version = subprocess.run(["clang-tidy", "--version"], capture_output=True, check=True).stdout.split(b"Host")[0]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: passes(unit, cache, version), units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
