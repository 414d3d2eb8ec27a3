"""Batches of Python tuples as Parquet, and back."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq


def table_of(rows: Sequence[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)) or [()] * len(schema), schema)


def parquet_bytes(tables: Sequence[pa.Table]) -> bytes:
    """One row group per table, with statistics that let a reader skip to a collection."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        tables[0].schema,
        compression="zstd",
        use_dictionary=["collection", "revision"],
        write_statistics=["collection"],
    ) as writer:
        for table in tables:
            writer.write_table(table)
    return bytes(sink.getvalue())


def read_rows(source: Path | pa.BufferReader, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    for batch in pq.ParquetFile(source).iter_batches(1000, columns=columns, use_threads=False):
        yield from zip(*(batch[name].to_pylist() for name in columns), strict=True)
