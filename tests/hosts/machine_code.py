"""Fails unless a library holds machine code for each generation of GPU that is named, as in 75 for sm_75."""

import argparse
import mmap
import struct
import sys
from collections import Counter

FAT_BINARY_MAGIC = 0xBA55ED50
MACHINE_CODE = 2  # the kind of an entry; PTX is 1
ZSTANDARD = 0x8000  # a flag of an entry, which only drivers from 550 can unpack


def section(image, wanted):
    """Where a section of a 64-bit ELF file begins and ends."""
    (table,) = struct.unpack_from("<Q", image, 0x28)
    size, count, of_names = struct.unpack_from("<HHH", image, 0x3A)
    headers = [struct.unpack_from("<I20xQQ", image, table + number * size) for number in range(count)]
    names = headers[of_names][1]
    for name, start, length in headers:
        if image[names + name : image.find(b"\0", names + name)] == wanted:
            return start, start + length
    sys.exit(f"it has no section {wanted.decode()}, and so no code for GPUs")


def entries(image):
    """The kind, generation and flags of every entry, in the fat binaries that follow each other in their section."""
    place, end = section(image, b".nv_fatbin")
    while place + 16 <= end:
        magic, _, header, length = struct.unpack_from("<IHHQ", image, place)
        if magic != FAT_BINARY_MAGIC:
            place += 8  # padding
            continue
        place += header
        last = place + length
        while place < last:
            kind, header, length, generation, flags = struct.unpack_from("<H2xIQ12xI8xQ", image, place)
            yield kind, generation, flags
            place += max(8, header + length)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old-driver", action="store_true", help="count only what driver 525 can unpack")
    parser.add_argument("library")
    parser.add_argument("generations", nargs="+", type=int)
    arguments = parser.parse_args()
    with open(arguments.library, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        found = Counter(
            generation
            for kind, generation, flags in entries(image)
            if kind == MACHINE_CODE and not (arguments.old_driver and flags & ZSTANDARD)
        )
    print(f"{arguments.library}:", ", ".join(f"{count} for sm_{number}" for number, count in sorted(found.items())))
    if missing := [f"sm_{number}" for number in arguments.generations if number not in found]:
        sys.exit(f"it has no machine code for {', '.join(missing)}")


if __name__ == "__main__":
    main()
