"""Turns an installed flowrun into one that needs only a system's C and C++ libraries."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from elf_file import ElfFile, is_elf
from supplement import Supplement
from toolchain import Toolchain

SYSTEM = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|util|resolv|gcc_s|stdc\+\+)\.so")
# runtime/plugin/external_libraries.cpp loads these for the plugins that need them.
EXTERNAL = {
    "libtorch.so",
    "libtorch_cpu.so",
    "libc10.so",
    "libgomp.so.1",
    "libnccl.so.2",
    "libmpi.so.40",
    "libarrow.so.2400",
    "libparquet.so.2400",
}
# Large, and linked for what flowrun never asks of OpenCV and libcurl: linear algebra, writing AVIF, JPEG XL, cookies.
LEFT_OUT = re.compile(r"lib(cblas|lapack|rav1e|SvtAv1Enc|aom|jxl|jxl_threads|psl)\.so")
# Its licence allows no change.
UNCHANGED = re.compile(r"libnvjpeg\.so")

SUPPLEMENT, STUBS = "libsupplement-flowrun.so", "libstubs-flowrun.so"
STUB_SOURCE = """#include <stdio.h>
#include <stdlib.h>
static void fail(const char* name) {
  fprintf(stderr, "flowrun's wheel leaves out the library of %s\\n  build flowrun with tools/run instead\\n", name);
  abort();
}
"""


def programs_in(top: Path) -> list[Path]:
    return [path for path in sorted(top.rglob("*")) if path.is_file() and is_elf(path)]


def private_name(library: str) -> str:
    return library if UNCHANGED.match(library) else library.replace(".so", "-flowrun.so", 1)


class Bundle:
    """Each library gets a name of its own, and so does each of its symbols.

    The process may hold another copy, even one loaded with RTLD_GLOBAL. Neither can then stand in for the other.
    """

    def __init__(self, top: Path, toolchain: Toolchain) -> None:
        self._top, self._toolchain = top, toolchain
        self._programs = {path: ElfFile(path) for path in programs_in(top)}
        self._libraries: dict[str, ElfFile] = {}  # the originals, by the name that they are asked for
        self._stubs: set[str] = set()
        self._supplement = Supplement(toolchain)

    def originals_for(self, programs: list[Path]) -> dict[Path, Path]:
        """For each library that they need, where its copy lies and where it comes from."""
        names = {name for program in programs for name in self._reach(self._programs[program])}
        return {self._copy_of(name): self._libraries[name].path for name in names if not LEFT_OUT.match(name)}

    def make(self, scratch: Path) -> None:
        for path, file in self._programs.items():
            self._patch(path, file, set(), scratch)
        for name, file in self._libraries.items():
            if not LEFT_OUT.match(name):
                shutil.copyfile(file.path, self._copy_of(name))
                if not UNCHANGED.match(name):
                    self._patch(self._copy_of(name), file, file.defined, scratch)
        self._supplement.build(self._top / "lib" / SUPPLEMENT, scratch)
        stubs = "".join(f'void {name}(void) {{ fail("{name}"); }}\n' for name in sorted(self._stubs))
        (scratch / "stubs.c").write_text(STUB_SOURCE + stubs)
        self._toolchain.run("gcc", "-shared", "-fPIC", "-s", "-o", self._top / "lib" / STUBS, scratch / "stubs.c")
        for path in (self._top / "lib" / SUPPLEMENT, self._top / "lib" / STUBS):
            self._rename(path, ElfFile(path).defined, scratch)
            self._link(path, ["--set-soname", path.name])

    def _copy_of(self, name: str) -> Path:
        return self._top / "lib" / private_name(name)

    def _direct(self, file: ElfFile) -> list[str]:
        # A plugin shares LibTorch's OpenMP, while OpenCV must work without that.
        external = EXTERNAL if file.path in self._programs else set()
        own = {path.name for path in self._programs}
        return [name for name in file.needed if not SYSTEM.match(name) and name not in external | own]

    def _reach(self, file: ElfFile) -> set[str]:
        reached, waiting = set(), self._direct(file)
        while waiting:
            if (name := waiting.pop()) in reached:
                continue
            reached.add(name)
            if name not in self._libraries:
                self._libraries[name] = ElfFile(self._toolchain.library(name))
            if not LEFT_OUT.match(name):
                waiting += self._direct(self._libraries[name])
        return reached

    def _patch(self, path: Path, original: ElfFile, exports: set[str], scratch: Path) -> None:
        self._toolchain.run("strip", "--strip-unneeded", path)
        path.write_bytes(self._toolchain.without_paths(path.read_bytes()))
        file = ElfFile(path)
        file.drop_version_needs(lambda library, _: bool(LEFT_OUT.match(library)))
        newer = self._supplement.serve(file)
        renamed = set(exports)
        for name in self._reach(original):
            used = file.undefined & self._libraries[name].defined
            if LEFT_OUT.match(name):
                if data := used - self._libraries[name].functions:
                    raise SystemExit(f"{path.name} uses the data {min(data)} of {name}\n  take that out of LEFT_OUT")
                self._stubs |= used
            if not UNCHANGED.match(name):
                renamed |= used
        # A library may hold its own instance of a template that libstdc++ has too. Others must still find the latter.
        self._rename(path, renamed - self._supplement.old_symbols | newer, scratch)

        changes = [] if original.path in self._programs else ["--set-soname", path.name]
        for name in self._direct(original):
            changes += (
                ["--remove-needed", name] if LEFT_OUT.match(name) else ["--replace-needed", name, private_name(name)]
            )
        if any(map(LEFT_OUT.match, original.needed)):
            changes += ["--add-needed", STUBS]
        if {"libstdc++.so.6", "libgcc_s.so.1"} & set(original.needed):
            changes += ["--add-needed", SUPPLEMENT]
        self._link(path, changes)

    @staticmethod
    def _rename(path: Path, symbols: set[str], scratch: Path) -> None:
        if symbols:
            (scratch / "names").write_text("".join(f"{name} flowrun.{name}\n" for name in symbols))
            subprocess.run(["patchelf", "--rename-dynamic-symbols", scratch / "names", path], check=True)

    def _link(self, path: Path, changes: list[str]) -> None:
        way = os.path.relpath(self._top / "lib", path.parent)
        subprocess.run(["patchelf", *changes, "--force-rpath", "--set-rpath", f"$ORIGIN/{way}", path], check=True)
