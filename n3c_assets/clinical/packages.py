"""A zip or folder of tables, and which of its files belong to which table."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from n3c_assets.core.archives import Member, extract_member, is_litter, list_members
from n3c_assets.core.errors import InputError
from n3c_assets.core.tables.layout import squashed

_TABLE_FILE = re.compile(r"(.+?)(\.(csv|tsv|txt|psv|dsv|dat|gz|snappy|zstd|parquet|xlsx))+", re.I)
# Warehouses write `person000000000001`, `person_0000_part_00` and `person.csv_0_1_0`.
_PART_NUMBER = re.compile(
    r"(\.csv)?[-_. ]{0,3}(part[-_ ]?)?\d{1,20}([-_.](part[-_ ]?|of_)?\d{1,20}){0,3}$", re.IGNORECASE
)


class Matched(NamedTuple):
    tables: dict[str, list[Member]]
    unknown: list[Member]


def package_members(path: Path, limit_bytes: int) -> list[Member]:
    if not path.is_dir():
        return list_members(path, limit_bytes)
    names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
    return [
        Member(position, name, (path / name).stat().st_size)
        for position, name in enumerate(names)
        if not is_litter(name)
    ]


@contextmanager
def member_file(path: Path, member: Member, scratch: Path) -> Iterator[Path]:
    """A member as a file to read. An extracted one is removed afterwards."""
    if path.is_dir():
        yield path / member.name
        return
    target = scratch / f"member-{member.position}"
    try:
        extract_member(path, member, target)
        yield target
    finally:
        target.unlink(missing_ok=True)


def match_tables(members: list[Member], names: Mapping[str, str]) -> Matched:
    """Sort files into tables; `names` gives the table for each name that a file may have.

    A table is one file, numbered parts such as `measurement_1.csv`, or a folder of parts.
    """
    by_squashed = {squashed(name): table for name, table in names.items()}
    whole: dict[str, list[Member]] = defaultdict(list)
    tables: dict[str, list[Member]] = defaultdict(list)
    unknown: list[Member] = []
    for member in sorted(members, key=lambda member: member.name):
        path = PurePosixPath(member.name)
        found = _TABLE_FILE.fullmatch(path.name)
        stem = found[1] if found else ""
        # Database tools put the schema first, as in `cdm.person.csv`.
        own, numbered = (s.rpartition(".")[2] for s in (stem, _PART_NUMBER.sub("", stem)))
        spellings = (own, numbered, path.parent.name.removesuffix(".parquet")) if found else ()
        table = next(filter(None, (by_squashed.get(squashed(s)) for s in spellings)), None)
        (tables[table] if table else unknown).append(member)
        if table and squashed(own) in by_squashed:
            whole[table].append(member)
    for table, files in tables.items():
        _refuse_rivals(table, files, bool(whole[table]))
    return Matched(dict(tables), unknown)


def _refuse_rivals(table: str, files: list[Member], one_is_whole: bool) -> None:
    folders = {PurePosixPath(file.name).parent for file in files}
    if len(files) > 1 and (one_is_whole or len(folders) > 1):
        raise InputError(
            f"Both {files[0].name} and {files[-1].name} could be the table {table}.",
            "Remove one or, if they are parts of it, number them all and keep them in one folder.",
        )
