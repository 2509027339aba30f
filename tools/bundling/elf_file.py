"""The dynamic section of a 64-bit ELF file: reads it, and makes the one change that patchelf cannot."""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

SHT_DYNAMIC, SHT_DYNSYM, SHT_VERDEF, SHT_VERNEED, SHT_VERSYM = 6, 11, 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
DT_NEEDED, DT_VERNEEDNUM = 1, 0x6FFFFFFF
SHN_UNDEF, SHN_ABS = 0, 0xFFF1
STT_FUNC = 2
UNVERSIONED = 1


class Section(NamedTuple):
    header: int  # the offset of its entry in the table of sections
    kind: int
    offset: int
    size: int
    link: int
    info: int


class VersionNeed(NamedTuple):
    library: int  # an offset in the table of strings, as `name` is
    hash: int
    flags: int
    number: int
    name: int


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


class ElfFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._data = bytearray(path.read_bytes())
        table, size, count = struct.unpack_from("<Q10xHH", self._data, 0x28)
        sections = [
            Section(at, *struct.unpack_from("<4xI16xQQII", self._data, at))
            for at in range(table, table + count * size, size)
        ]
        self._sections = {section.kind: section for section in sections}
        self._strings = sections[self._sections[SHT_DYNAMIC].link].offset
        self.needed = [self._text(value) for tag, value in self._entries(SHT_DYNAMIC, "<qQ") if tag == DT_NEEDED]
        self.defined: set[str] = set()
        self.functions: set[str] = set()  # those of `defined` that are code
        self.undefined: set[str] = set()
        for name, info, section in list(self._entries(SHT_DYNSYM, "<IBxH16x"))[1:]:
            if section != SHN_ABS and info >> 4:  # neither the name of a version, nor local
                (self.undefined if section == SHN_UNDEF else self.defined).add(self._text(name))
                if section != SHN_UNDEF and info & 15 == STT_FUNC:
                    self.functions.add(self._text(name))

    def versions(self) -> set[str]:
        """Those that it defines."""
        section = self._sections[SHT_VERDEF]
        names, at = set(), section.offset
        for _ in range(section.info):
            first, following = struct.unpack_from("<12xII", self._data, at)
            names.add(self._text(struct.unpack_from("<I", self._data, at + first)[0]))
            at += following
        return names

    def drop_version_needs(self, is_dropped: Callable[[str, str], bool]) -> set[str]:
        """`is_dropped` gets a library and one of its versions. Returns the symbols that now take any version."""
        needs = list(self._version_needs())
        dropped = {need.number for need in needs if is_dropped(self._text(need.library), self._text(need.name))}
        if not dropped:
            return set()
        freed = set()
        symbols = zip(self._entries(SHT_DYNSYM, "<I20x"), self._entries(SHT_VERSYM, "<H"), strict=True)
        for place, ((name,), (number,)) in enumerate(symbols):
            if number in dropped:
                freed.add(self._text(name))
                struct.pack_into("<H", self._data, self._sections[SHT_VERSYM].offset + 2 * place, UNVERSIONED)
        self._write_version_needs([need for need in needs if need.number not in dropped])
        self.path.write_bytes(self._data)
        return freed

    def _text(self, offset: int) -> str:
        start = self._strings + offset
        return self._data[start : self._data.index(0, start)].decode()

    def _entries(self, kind: int, layout: str) -> Iterator[tuple[int, ...]]:
        section = self._sections[kind]
        return struct.iter_unpack(layout, self._data[section.offset : section.offset + section.size])

    def _version_needs(self) -> Iterator[VersionNeed]:
        if SHT_VERNEED not in self._sections:
            return
        at = self._sections[SHT_VERNEED].offset
        for _ in range(self._sections[SHT_VERNEED].info):
            count, library, first, following = struct.unpack_from("<2xHIII", self._data, at)
            entry = at + first
            for _ in range(count):
                yield VersionNeed(library, *struct.unpack_from("<IHHI", self._data, entry))
                entry += struct.unpack_from("<12xI", self._data, entry)[0]
            at += following

    def _write_version_needs(self, needs: list[VersionNeed]) -> None:
        """Over the old table, which was longer."""
        libraries = list(dict.fromkeys(need.library for need in needs))
        if not libraries:
            raise ValueError(f"{self.path} would need no version at all, and the loader cannot read an empty table")
        table = b""
        for library in libraries:
            own = [need for need in needs if need.library == library]
            following = 0 if library == libraries[-1] else 16 * (1 + len(own))
            table += struct.pack("<HHIII", 1, len(own), library, 16, following)
            table += b"".join(struct.pack("<IHHII", *need[1:], 0 if need == own[-1] else 16) for need in own)
        section = self._sections[SHT_VERNEED]
        self._data[section.offset : section.offset + section.size] = table.ljust(section.size, b"\0")
        struct.pack_into("<I", self._data, section.header + 44, len(libraries))
        place = [tag for tag, _ in self._entries(SHT_DYNAMIC, "<qQ")].index(DT_VERNEEDNUM)
        struct.pack_into("<Q", self._data, self._sections[SHT_DYNAMIC].offset + 16 * place + 8, len(libraries))
