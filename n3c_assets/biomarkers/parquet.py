"""Batches of Python tuples as Parquet, and back."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq


def table_of(rows: Sequence[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    arrays = [pa.array(column, field.type) for column, field in zip(columns, schema, strict=True)]
    return pa.Table.from_arrays(arrays, schema=schema)


def parquet_bytes(tables: Sequence[pa.Table]) -> bytes:
    """One row group per table, with statistics that let a reader skip to a collection."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        tables[0].schema,
        compression="zstd",
        use_dictionary=False,
        write_statistics=["collection"],
    ) as writer:
        for table in tables:
            writer.write_table(table)
    return bytes(sink.getvalue())


def read_rows(file: pq.ParquetFile) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in file.read().columns), strict=True)
