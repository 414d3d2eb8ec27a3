"""Joining two tables so that every row and cell of both is in the result."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from n3c_assets.core.tables.layout import squashed
from n3c_assets.core.text import counted
from n3c_assets.entrez.clean.profile import EMPTY, is_comparable
from n3c_assets.entrez.merge.keys import Match, matched_form
from n3c_assets.entrez.tables import Source, TableWriter, unused

_CONFLICTS = pa.schema({"_row": "int64", "column": "string", "left": "string", "right": "string"})


class Joined(NamedTuple):
    source: Source
    kind: str
    on: str
    # Rows of the result, by the tables that they come from.
    both: int
    left_only: int
    right_only: int
    without_key: int
    conflicts: int

    def describe(self) -> list[str]:
        lines = [
            f"{self.kind.title()} join on {self.on}: {counted(self.both, 'row')} from both tables, "
            f"{self.left_only:,} from the left only and {self.right_only:,} from the right only."
        ]
        if self.without_key:
            lines.append(
                f"Kept, but never matched: {counted(self.without_key, 'row')} with no key."
            )
        if self.conflicts:
            cells = counted(self.conflicts, "cell")
            lines.append(f"Columns of one name disagree in {cells}; see conflicts.parquet.")
        return lines


def join(
    left: Source, right: Source, match: Match, empty: tuple[str, ...], target: Path, conflicts: Path
) -> Joined:
    """Write the left table's rows in order, then those of the right one that matched none."""
    others = pa.concat_tables([right.schema.empty_table(), *right.batches()]).combine_chunks()
    lefts, rights = _partners(match)
    alone = np.setdiff1d(np.arange(len(others)), rights)
    columns = _Columns(left, right, match)

    def halves() -> Iterator[tuple[pa.Table, pa.Table, pa.Array]]:
        start = 0
        for batch in left.batches():
            first, last = np.searchsorted(lefts, [start, start + len(batch)])
            partners = rights[first:last]
            taken = others.take(pa.array(partners, mask=partners == EMPTY))
            origins = pc.if_else(partners == EMPTY, "left", "both")
            yield batch.take(lefts[first:last] - start), taken, origins
            start += len(batch)
        nothing = pa.table([pa.nulls(len(alone), f.type) for f in left.schema], schema=left.schema)
        yield nothing, others.take(alone), pa.repeat("right", len(alone))

    with TableWriter(target, columns.schema) as rows, TableWriter(conflicts, _CONFLICTS) as cells:
        for one, other, origins in halves():
            for found in columns.conflicts(one, other, rows.rows + 1, empty):
                cells.write(found)
            rows.write(columns.joined(one, other, origins))
    if not cells.rows:
        conflicts.unlink()
    left_only = int(np.count_nonzero(rights == EMPTY))
    return Joined(
        source=Source.of(target),
        kind=_kind(match),
        on=match.label,
        both=len(rights) - left_only,
        left_only=left_only,
        right_only=len(alone),
        without_key=sum(int(np.count_nonzero(keys == EMPTY)) for keys in (match.left, match.right)),
        conflicts=cells.rows,
    )


def _kind(match: Match) -> str:
    left_within = match.shared == np.count_nonzero(match.left_uses)
    right_within = match.shared == np.count_nonzero(match.right_uses)
    if left_within:
        return "inner" if right_within else "right"
    return "left" if right_within else "outer"


def _partners(match: Match) -> tuple[np.ndarray, np.ndarray]:
    """The left rows, once for each right row that they match, and those rows or EMPTY."""
    order = np.argsort(match.right, kind="stable")
    starts = np.searchsorted(match.right[order], match.left)
    found = np.append(match.right_uses, 0)[match.left]
    times = np.maximum(found, 1)
    lefts = np.repeat(np.arange(len(match.left)), times)
    nth = np.arange(len(lefts)) - (np.cumsum(times) - times)[lefts]
    return lefts, np.append(order, EMPTY)[np.where(found[lefts], starts[lefts] + nth, EMPTY)]


class _Columns:
    """The left key takes the right one's value where it has none. Other columns stay apart."""

    def __init__(self, left: Source, right: Source, match: Match) -> None:
        self._keys = {pair.left.name: pair.right.name for pair in match.pairs}
        lefts, rights = left.schema, right.schema
        taken = {name.lower() for name in lefts.names}
        self._renamed = {}
        for name in rights.names:
            stem = f"{name}_right" if name.lower() in taken else name
            self._renamed[name] = stem + unused(stem.lower(), taken)[len(stem.lower()) :]
            taken.add(self._renamed[name].lower())
        fields = [
            field.with_type(pa.string())
            if field.name in self._keys and field.type != rights.field(self._keys[field.name]).type
            else field
            for field in lefts
        ]
        fields += [rights.field(name).with_name(new) for name, new in self._renamed.items()]
        fields.append(pa.field(unused("_origin", taken), pa.string()))
        self.schema = pa.schema([field.with_nullable(True) for field in fields])
        by_name = {squashed(f.name): f.name for f in rights if is_comparable(f.type)}
        self._twins = [
            (field.name, by_name[squashed(field.name)])
            for field in lefts
            if squashed(field.name) in by_name
            and is_comparable(field.type)
            and not field.name.startswith("_")
            and left.headings[field.name]
        ]

    def joined(self, one: pa.Table, other: pa.Table, origins: pa.Array) -> pa.Table:
        columns = dict(zip(one.column_names, one.columns, strict=True))
        for name, twin in self._keys.items():
            kind = self.schema.field(name).type
            is_right = pc.equal(origins, "right")
            columns[name] = pc.if_else(is_right, other[twin].cast(kind), one[name].cast(kind))
        return pa.table([*columns.values(), *other.columns, origins], schema=self.schema)

    def conflicts(
        self, one: pa.Table, other: pa.Table, first_row: int, empty: tuple[str, ...]
    ) -> Iterator[pa.Table]:
        for name, twin in self._twins:
            texts = [one[name].cast(pa.string()), other[twin].cast(pa.string())]
            if texts[0].equals(texts[1]):
                continue
            folded = [matched_form(text) for text in texts]
            is_empty = pc.or_(*(pc.is_in(values, pa.array(empty)) for values in folded))
            differs = pc.and_not(pc.not_equal(*folded), is_empty).fill_null(False)
            rows = np.flatnonzero(differs.to_numpy())
            found = [rows + first_row, pa.repeat(name, len(rows)), *(t.take(rows) for t in texts)]
            yield pa.table(found, schema=_CONFLICTS)
