"""Each column as small integers, which say which of its rows are equal."""

import hashlib
import threading
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from n3c_assets.entrez.accessions import accession_kind
from n3c_assets.entrez.tables import Source

Rows = NDArray[np.int32]

EMPTY = -1
_SAMPLED_VALUES = 50


@dataclass
class Profile:
    """A column, lower-cased and stripped.

    `firsts` gives for each row the first row with the same value, or EMPTY. One more EMPTY ends
    it, so that indexing with another column's `firsts` leads from empty to empty. `exact` is the
    same for the cells as written, where only null is empty. A sparse column has neither.
    """

    name: str
    filled: int
    distinct: int
    filler: str | None
    accession: str | None
    firsts: Rows
    exact: Rows
    # Equal for columns that are identical.
    digest: bytes


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_comparable(kind: pa.DataType) -> bool:
    """Whether values of this type can be written as text and read back unchanged."""
    types = pa.types
    tests = (
        types.is_integer,
        types.is_float64,
        types.is_boolean,
        types.is_date32,
        types.is_decimal,
    )
    is_plain_time = types.is_timestamp(kind) and kind.tz in (None, "UTC")
    return is_text(kind) or is_plain_time or any(test(kind) for test in tests)


def fold(values: pa.Array) -> pa.Array:
    """The copy that is compared: as text, lower-cased and stripped."""
    return pc.utf8_lower(pc.utf8_trim_whitespace(values.cast(pa.string())))


def sampled(values: pa.Array) -> list[str]:
    return list(values[:: len(values) // _SAMPLED_VALUES + 1].to_pylist())


class ColumnReader(threading.local):
    """Opening a file takes time for each of its columns, so each thread opens it once."""

    def __init__(self, source: Source) -> None:
        texts = [field.name for field in source.schema if is_text(field.type)]
        self._file = pq.ParquetFile(source.path, read_dictionary=texts, pre_buffer=False)

    def encoded(self, name: str) -> tuple[pa.Array, Rows]:
        """The column's different spellings, and each row's place among them."""
        column = self._file.read([name], use_threads=False).column(name)
        if not pa.types.is_dictionary(column.type):
            column = column.cast(pa.string()).dictionary_encode()
        whole = column.unify_dictionaries().combine_chunks()
        return whole.dictionary, whole.indices.fill_null(len(whole.dictionary)).to_numpy()


def profile_column(
    reader: ColumnReader,
    field: pa.Field,
    empty_cells: pa.Array,
    sparse_share: float,
) -> Profile:
    spellings, codes = reader.encoded(field.name)
    folded = fold(spellings)
    is_empty = pc.is_in(folded, empty_cells).to_numpy(zero_copy_only=False)
    # Null is the code after the last spelling.
    uses = np.bincount(codes, minlength=len(spellings) + 1)
    empty_uses = np.where(np.append(is_empty, True), uses, -1)
    commonest = int(empty_uses.argmax())
    filler = spellings[commonest].as_py() if commonest < len(spellings) else None
    del spellings
    filled = int(uses[:-1][~is_empty].sum())
    if len(codes) - filled > sparse_share * len(codes):
        distinct = len(folded.filter(~is_empty & (uses[:-1] > 0)).unique())
        nothing = np.array([], np.int32)
        return Profile(field.name, filled, distinct, filler, None, nothing, nothing, b"")

    values = folded.dictionary_encode()
    value_of = np.append(np.where(is_empty, EMPTY, values.indices.to_numpy()), EMPTY)
    value_codes = value_of[codes]
    firsts = _firsts(value_codes, len(values.dictionary), EMPTY)
    leaders = np.flatnonzero(firsts[:-1] == np.arange(len(codes)))
    exact = firsts
    if is_empty.any() or len(values.dictionary) < len(folded):
        exact = _firsts(codes, len(folded), len(folded))
    del folded
    in_order = values.dictionary.take(value_codes[leaders])
    digest = hashlib.sha1(str(field.type).encode(), usedforsecurity=False)
    for buffer in (firsts.data, *filter(None, in_order.buffers()[1:])):
        digest.update(buffer)
    accession = accession_kind(sampled(in_order))
    return Profile(
        field.name, filled, len(leaders), filler, accession, firsts, exact, digest.digest()
    )


def _firsts(codes: NDArray[np.integer], size: int, empty_code: int) -> Rows:
    first = np.full(size + 1, len(codes), np.int32)
    np.minimum.at(first, codes, np.arange(len(codes), dtype=np.int32))
    first[empty_code] = EMPTY
    return np.append(first[codes], np.int32(EMPTY))
