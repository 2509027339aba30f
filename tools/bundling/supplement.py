"""The library that lets code from a new GCC run on a system's old libstdc++.

A second libstdc++ beside PyTorch's would have its own locales, streams and error categories. So the wheel uses the
system's, and carries only the functions that the oldest one lacks, as Red Hat's GCC Toolset does.
"""

from pathlib import Path

from elf_file import ElfFile
from toolchain import Toolchain

RUNTIMES = ("libstdc++.so.6", "libgcc_s.so.1")
# Members of libstdc++.a, by how their names begin, whose state must exist once in a process.
STATEFUL = ("eh_alloc", "eh_globals", "eh_term", "globals_io", "ios_init", "locale", "new_handler", "system_error")


class Supplement:
    def __init__(self, toolchain: Toolchain) -> None:
        self._toolchain = toolchain
        self._old = {name: ElfFile(toolchain.baseline / "lib" / name) for name in RUNTIMES}
        self._versions = {name: file.versions() for name, file in self._old.items()}
        self.old_symbols = {symbol for file in self._old.values() for symbol in file.defined}
        current = {symbol for name in RUNTIMES for symbol in ElfFile(toolchain.library(name)).defined}
        self._new_symbols = current - self.old_symbols
        self._symbols = {"_ZSt21ios_base_library_initv"}

    def serve(self, file: ElfFile) -> set[str]:
        """Frees the file of the versions that are too new. Returns the symbols that it must now take from here."""
        symbols = file.drop_version_needs(
            lambda library, version: library in RUNTIMES and version not in self._versions[library]
        )
        symbols -= self.old_symbols  # such as condition_variable::wait, which the old library has in an older version
        # The linker gives no version to those that it has found in another library first, such as LibTorch.
        symbols |= file.undefined & self._new_symbols
        self._symbols |= symbols
        return symbols

    def build(self, target: Path, scratch: Path) -> None:
        """The old libraries come first, so the linker takes from the archives only what they lack."""
        run = self._toolchain.run
        exports, members = scratch / "supplement.map", scratch / "supplement.members"
        exports.write_text(f"{{ global: {'; '.join(sorted(self._symbols))}; local: *; }};")
        # libgcc.a hides its functions, so each gets a visible jump.
        hidden = sorted(self._symbols & ElfFile(self._toolchain.library("libgcc_s.so.1")).defined)
        jumps = "".join(f".globl {name}\n.type {name}, @function\n{name}: jmp hidden{name}\n" for name in hidden)
        (scratch / "jumps.s").write_text(f'{jumps}.section .note.GNU-stack, "", @progbits\n')
        renames = [f"--redefine-sym={name}=hidden{name}" for name in hidden]
        run("objcopy", *renames, run("gcc", "-print-libgcc-file-name"), scratch / "libgcc.a")
        run(
            "g++",
            *("-shared", "-fPIC", "-O2", "-s", "-nodefaultlibs", "-o", target),
            *(f"-Wl,--require-defined={symbol}" for symbol in sorted(self._symbols)),
            f"-Wl,--no-undefined,--gc-sections,--version-script={exports},-Map={members}",
            *(Path(__file__).with_name("supplement.cpp"), scratch / "jumps.s"),
            *(file.path for file in self._old.values()),
            *(run("g++", "-print-file-name=libstdc++.a"), scratch / "libgcc.a", "-lm", "-lpthread", "-lc"),
        )
        if taken := [member for member in STATEFUL if f"libstdc++.a({member}" in members.read_text()]:
            raise SystemExit(
                f"the wheel would hold a second copy of libstdc++'s {', '.join(taken)}\n"
                "  avoid the newer function that needs it, or define that in tools/bundling/supplement.cpp"
            )
