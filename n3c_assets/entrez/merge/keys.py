"""Finding, from their values, the columns on which two tables join."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.core.settings import nearest
from n3c_assets.core.tables.layout import squashed
from n3c_assets.core.text import counted
from n3c_assets.entrez.accessions import accession_kind, preference
from n3c_assets.entrez.clean.profile import EMPTY, ColumnReader, Rows, fold, is_comparable, sampled
from n3c_assets.entrez.settings import EntrezSettings
from n3c_assets.entrez.tables import Source

NAME_THEM = "Name the columns with --on COLUMN or --on LEFT=RIGHT."
_ROW_NUMBERS = re.compile(r"_.*|x|index|row|row_?(id|num|number)|unnamed.*|\.*\d*|", re.I)
_MEASURE = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?|\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}([ t].*)?")
# Two columns with different names need this many values in common, and this share of one's.
_FEWEST_SHARED, _LEAST_SHARE = 3, 0.5
# Whole numbers that fill more of their range than this meet by chance.
_DENSEST_NUMBERS = 0.02
_PAIRS_TRIED, _PAIRS_COMBINED = 200, 8
# In a wider table, the columns least like a key are compared only with those of their name.
_COLUMNS_COMPARED = 200


@dataclass(eq=False)
class Key:
    """A column's different values, folded, and each row's place among them or EMPTY."""

    name: str
    heading: str
    values: pa.Array
    codes: Rows

    @cached_property
    def plain_heading(self) -> str:
        return squashed(self.heading)

    @cached_property
    def some(self) -> list[str]:
        return sampled(self.values)

    @cached_property
    def accession(self) -> str | None:
        return accession_kind(self.some)

    @cached_property
    def is_measure(self) -> bool:
        """Fractions and dates describe things, and do not name them."""
        return 2 * sum(bool(_MEASURE.fullmatch(value)) for value in self.some) > len(self.some)

    @cached_property
    def is_dense(self) -> bool:
        numbers = [int(v) for v in self.some if re.fullmatch(r"-?\d{1,18}", v)]
        if 2 * len(numbers) <= len(self.some):
            return False
        return len(self.values) > _DENSEST_NUMBERS * (statistics.median(numbers) - min(numbers))


class Pair(NamedTuple):
    left: Key
    right: Key
    shared: int = 0

    @property
    def label(self) -> str:
        same = self.left.name == self.right.name
        return self.left.name if same else f"{self.left.name}={self.right.name}"

    @property
    def named_alike(self) -> bool:
        return self.left.plain_heading == self.right.plain_heading

    @property
    def accession(self) -> str | None:
        return self.left.accession if self.left.accession == self.right.accession else None

    @property
    def evidence(self) -> int:
        return self.shared * (4 if self.accession else 2 if self.named_alike else 1)

    @property
    def is_convincing(self) -> bool:
        share = self.shared / min(len(self.left.values), len(self.right.values))
        if self.accession:
            return True
        if self.left.is_measure or self.right.is_measure:
            return False
        is_dense = self.left.is_dense or self.right.is_dense
        if self.named_alike:
            return self.shared > 1 and (share >= _LEAST_SHARE / 5 or not is_dense)
        return self.shared >= _FEWEST_SHARED and share >= _LEAST_SHARE and not is_dense


class Match(NamedTuple):
    """Each row's key as a number that both tables share, or EMPTY."""

    pairs: Sequence[Pair]
    left: Rows
    right: Rows
    # By key, how many rows have it.
    left_uses: Rows
    right_uses: Rows

    @property
    def label(self) -> str:
        return " + ".join(pair.label for pair in self.pairs)

    @property
    def shared(self) -> int:
        return int(np.count_nonzero(self.left_uses * self.right_uses))

    @property
    def repeating(self) -> int:
        return int(np.count_nonzero((self.left_uses > 1) & (self.right_uses > 1)))


def matched_form(values: pa.Array) -> pa.Array:
    """Two programs may spell one value differently: 12 and 12.0, or é in one character or two."""
    folded = fold(values)
    if not pc.all(pc.string_is_ascii(folded), min_count=0).as_py():
        folded = pc.utf8_normalize(folded, "NFKC")
    if pc.any(pc.ends_with(folded, ".0")).as_py():
        folded = pc.replace_substring_regex(folded, r"^(-?\d+)\.0$", r"\1")
    return folded


def find_match(project: Project, left: Source, right: Source, on: Sequence[str]) -> Match:
    """Match on the named columns, or on the best that the values suggest."""
    empty = project.settings(EntrezSettings).empty_cells
    if on:
        match = _match([_named_pair(left, right, names, empty) for names in on])
    else:
        match = _best_match(_overlaps(project, _keys(left, empty), _keys(right, empty)))
    if match.repeating:
        raise InputError(
            f"A join on {match.label} is many to many: {counted(match.repeating, 'key')} of "
            f"{match.shared:,} repeat in both tables, which would multiply them into "
            f"{int(match.left_uses @ match.right_uses):,} rows.",
            f"Remove the repeats from one table, or join on more columns. {NAME_THEM}",
        )
    return match


def _keys(source: Source, empty: Sequence[str], name: str = "") -> list[Key]:
    reader, keys, empty_cells = ColumnReader(source), [], pa.array(empty, pa.string())
    for field in source.schema:
        heading = source.headings[field.name]
        is_wanted = field.name == name if name else not _ROW_NUMBERS.fullmatch(heading)
        if is_wanted and is_comparable(field.type):
            spellings, codes = reader.encoded(field.name)
            folded = matched_form(spellings)
            is_empty = pc.is_in(folded, empty_cells)
            values = pc.if_else(is_empty, None, folded).dictionary_encode()
            places = np.append(values.indices.fill_null(EMPTY).to_numpy(), np.int32(EMPTY))
            keys.append(Key(field.name, heading, values.dictionary, places[codes]))
    return keys


def _named_pair(left: Source, right: Source, names: str, empty: Sequence[str]) -> Pair:
    one, _, other = (names, "", "") if names in left.headings else names.partition("=")

    def key(source: Source, wanted: str, side: str) -> Key:
        alike = [name for name in source.headings if squashed(name) == squashed(wanted)]
        name = alike[0] if len(alike) == 1 else wanted
        if not name or not (found := _keys(source, empty, name)):
            raise InputError(
                f"The {side} table has no column {wanted}{nearest(wanted, source.headings)} "
                "of text or numbers.",
                NAME_THEM,
            )
        return found[0]

    return Pair(key(left, one, "left"), key(right, other or one, "right"))


def _overlaps(project: Project, left: list[Key], right: list[Key]) -> list[Pair]:
    """The pairs of columns that have a value in common, best first."""
    names = {key.plain_heading for key in left} & {key.plain_heading for key in right}
    is_wide = max(len(left), len(right)) > _COLUMNS_COMPARED
    pools = {name: number for number, name in enumerate(names, 1) if is_wide}
    with project.connect() as connection:
        connection.register("lefts", _pooled_values(left, pools))
        connection.register("rights", _pooled_values(right, pools))
        counts = connection.execute(
            """SELECT DISTINCT lefts.position, rights.position, count(*)
            FROM lefts JOIN rights USING (pool, value)
            GROUP BY lefts.position, rights.position, pool ORDER BY ALL"""
        ).fetchall()
    pairs = [Pair(left[one], right[other], shared) for one, other, shared in counts]
    # Tables whose accessions all differ are about different things, whatever else they share.
    kinds = {key.accession for key in left} & {key.accession for key in right} - {None}
    if kinds and not any(pair.accession for pair in pairs):
        raise InputError(
            "There is no convincing key: the tables share none of their "
            f"{min(kinds, key=preference)} accessions.",
            NAME_THEM,
        )
    return sorted(pairs, key=lambda p: (-p.evidence, preference(p.accession), not p.named_alike))


def _pooled_values(keys: list[Key], pools: dict[str, int]) -> pa.Table:
    """Columns are compared within a pool: 0 for the likely keys, and one for each shared name."""
    by_promise = sorted(
        keys, key=lambda key: (not key.accession, key.is_measure or key.is_dense, -len(key.values))
    )
    likely = set(by_promise[:_COLUMNS_COMPARED])
    schema = pa.schema({"position": "int64", "pool": "int64", "value": "string"})
    batches = []
    for position, key in enumerate(keys):
        for pool in (0 if key in likely else None, pools.get(key.plain_heading)):
            if pool is not None:
                labels = [np.full(len(key.values), label) for label in (position, pool)]
                batches.append(pa.record_batch([*labels, key.values], schema))
    return pa.Table.from_batches(batches, schema)


def _best_match(pairs: list[Pair]) -> Match:
    convincing = [pair for pair in pairs if pair.is_convincing]
    if not convincing:
        closest = "no two columns have a value in common"
        if pairs:
            shared = counted(pairs[0].shared, "value")
            closest = f"the closest is {pairs[0].label}, where {shared} in common may be chance"
        raise InputError(f"There is no convincing key: {closest}.", NAME_THEM)
    best = convincing[0]
    for pair in convincing[:_PAIRS_TRIED]:
        if 2 * pair.evidence > best.evidence and not (match := _match([pair])).repeating:
            _refuse_rival(match, convincing)
            return match
    parts = [pair for pair in pairs if pair.named_alike or pair.is_convincing][:_PAIRS_COMBINED]
    for one, other in combinations(parts, 2):
        if best in (one, other) and one.left is not other.left and one.right is not other.right:
            match = _match([one, other])
            if not match.repeating and match.shared > best.shared:
                return match
    return _match([best])


def _refuse_rival(match: Match, pairs: list[Pair]) -> None:
    """Two foreign keys to one column, such as a case and its control, pair different rows."""
    (chosen,) = match.pairs
    for rival in pairs:
        has_one_column = (rival.left is chosen.left) != (rival.right is chosen.right)
        is_as_good = rival.shared == chosen.shared and rival.named_alike == chosen.named_alike
        if has_one_column and is_as_good:
            side = 1 if rival.left is chosen.left else 0
            one, other = ((pair.left, pair.right)[side] for pair in (chosen, rival))
            both = _match([Pair(one, other)])
            if ((both.left != both.right) & (both.left != EMPTY) & (both.right != EMPTY)).any():
                raise InputError(
                    f"{chosen.label} and {rival.label} are equally good keys, and pair different "
                    "rows.",
                    NAME_THEM,
                )


def _match(pairs: Sequence[Pair]) -> Match:
    left_rows = len(pairs[0].left.codes)
    keys = np.zeros(left_rows + len(pairs[0].right.codes), np.int64)
    for left, right, _ in pairs:
        joint = pa.concat_arrays([left.values, right.values]).dictionary_encode().indices.to_numpy()
        in_right = np.append(joint[len(left.values) :], EMPTY)[right.codes]
        codes = np.concatenate([left.codes, in_right])
        # A key with an empty part is empty.
        is_empty = (codes == EMPTY) | (keys == EMPTY)
        numbered = pa.array(keys * (len(joint) + 1) + codes, mask=is_empty).dictionary_encode()
        keys = numbered.indices.fill_null(EMPTY).to_numpy().astype(np.int64)
    sides = [side.astype(np.int32) for side in np.split(keys, [left_rows])]
    size = keys.max(initial=0) + 1
    uses = [np.bincount(side[side != EMPTY], minlength=size) for side in sides]
    return Match(pairs, sides[0], sides[1], uses[0], uses[1])  # type: ignore[arg-type]
