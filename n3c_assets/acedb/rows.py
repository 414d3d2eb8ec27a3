"""What the fact log and the store have in common: the marks on a fact, and rows from Python."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from n3c_assets.core.lake import Lake, StoredFile

# A fact's `slot` is the position of a component's value, or one of these.
PLAIN, LINK = -1, -2
# The bits of a fact's `origin`: it was written in its object's own paragraph, or in another's.
OWN, FOREIGN = 1, 2

_ARROW_TYPES = {
    "BIGINT": pa.int64(),
    "INTEGER": pa.int32(),
    "TINYINT": pa.int8(),
    "VARCHAR": pa.string(),
    "BLOB": pa.binary(),
}
_REPETITIVE = ("attribute", "class", "stamp", "slot", "origin")
_ROW_GROUP = 122_880


def as_arrow(columns: Mapping[str, str], flat: list[Any]) -> pa.Table:
    """Rows that follow each other in one flat list, which costs the garbage collector nothing."""
    width = len(columns)
    return pa.table(
        {
            name: pa.array(flat[at::width], _ARROW_TYPES[kind])
            for at, (name, kind) in enumerate(columns.items())
        }
    )


def write_rows(lake: Lake, dataset: str, columns: Mapping[str, str], flat: list[Any]) -> StoredFile:
    return write_arrow(lake, dataset, as_arrow(columns, flat))


def write_arrow(lake: Lake, dataset: str, table: pa.Table) -> StoredFile:
    names = table.column_names
    with lake.scratch() as folder:
        path = folder / "rows.parquet"
        pq.write_table(
            table,
            path,
            row_group_size=_ROW_GROUP,
            use_dictionary=[name for name in names if name in _REPETITIVE],
            write_statistics=[field.name for field in table.schema if field.type == pa.int64()],
        )
        return lake.put_file(dataset, path, table.num_rows)
