"""Gives the newer symbol versions of a wheel's own libstdc++ names of their own.

auditwheel takes every GLIBCXX or CXXABI version for a demand on the host, whichever library meets it. Those
that the oldest host lacks always come from our copy, and now say so. Older ones keep their names: they
include objects that a process has only once, which must go with the functions of the same library.
"""

import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from auditwheel.wheeltools import InWheel
from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

LIBRARY = "libtg_stdc++.so.6"
# The newest that manylinux_2_28 promises, and a prefix of the same length for later ones.
FAMILIES = {"GLIBCXX": ((3, 4, 24), "TG_GCXX"), "CXXABI": ((1, 3, 11), "TG_ABI")}
VERDEF_HASH_OFFSET = 8


def private_name(version: str) -> str | None:
    family, _, number = version.partition("_")
    if family not in FAMILIES or not number[0].isdigit():
        return None
    newest, prefix = FAMILIES[family]
    return f"{prefix}_{number}" if tuple(map(int, number.split("."))) > newest else None


def versions_of(elf: ELFFile, is_the_library: bool) -> Iterator[tuple[str, int, int]]:
    """Each version that LIBRARY defines or is asked for, with the file offsets of its name and its hash."""
    strings = elf.get_section_by_name(".dynstr")["sh_offset"]
    for section in elf.iter_sections("SHT_GNU_verdef") if is_the_library else ():
        offset = section["sh_offset"]
        for definition, (own, *_) in section.iter_versions():
            yield own.name, strings + own["vda_name"], offset + VERDEF_HASH_OFFSET
            offset += definition["vd_next"]
    for section in elf.iter_sections("SHT_GNU_verneed"):
        offset = section["sh_offset"]
        for library, versions in section.iter_versions():
            entry = offset + library["vn_aux"]
            for version in versions if library.name == LIBRARY else ():
                yield version.name, strings + version["vna_name"], entry
                entry += version["vna_next"]
            offset += library["vn_next"]


def rename_in(binary: Path) -> None:
    with binary.open("r+b") as file:
        for version, name_offset, hash_offset in list(versions_of(ELFFile(file), binary.name == LIBRARY)):
            if name := private_name(version):
                file.seek(name_offset)
                file.write(name.encode())
                file.seek(hash_offset)
                file.write(struct.pack("<I", ELFHashTable.elf_hash(name)))


if __name__ == "__main__":
    wheel = Path(sys.argv[1])
    with InWheel(wheel, wheel) as folder:
        for binary in [*folder.rglob("*.so*"), folder / "tickgraph/bin/tickgraph"]:
            rename_in(binary)
