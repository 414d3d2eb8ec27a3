"""Batches of Python tuples as Parquet, and back."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def _column(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Made from buffers, as `pa.array` imports pandas, which costs each process half a second."""
    count, present = len(values), None
    if pa.types.is_integer(kind):
        numbers = np.array(values, str(kind))
        return pa.Array.from_buffers(kind, count, [None, pa.py_buffer(numbers)])
    if None in values:
        present = pa.py_buffer(np.packbits([v is not None for v in values], bitorder="little"))
    if pa.types.is_string(kind):
        values = [value.encode() if value else b"" for value in values]
    elif present is not None:
        values = [value or b"" for value in values]
    offsets = np.zeros(count + 1, np.int32)
    np.cumsum(np.fromiter(map(len, values), np.int32, count), out=offsets[1:])
    buffers = [present, pa.py_buffer(offsets), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(kind, count, buffers)


def table_of(rows: Sequence[tuple[Any, ...]], schema: pa.Schema, *constants: Any) -> pa.Table:
    """`constants` fill the schema's last columns."""
    own = len(schema) - len(constants)
    columns = [[row[place] for row in rows] for place in range(own)]
    columns += [[constant] * len(rows) for constant in constants]
    return pa.Table.from_arrays(list(map(_column, columns, schema.types)), schema=schema)


def parquet_bytes(tables: Sequence[pa.Table]) -> bytes:
    """One row group per table, with statistics that let a reader skip to a collection."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        tables[0].schema,
        compression="zstd",
        use_dictionary=["collection"],
        write_statistics=["collection"],
    ) as writer:
        for table in tables:
            writer.write_table(table)
    return bytes(sink.getvalue())


def read_rows(file: pq.ParquetFile) -> Iterator[tuple[Any, ...]]:
    for batch in file.iter_batches(1000, use_threads=False):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
