"""Rebuilding a cleaned table's input, and proving that nothing was lost."""

import base64
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from n3c_assets.core.errors import InputError
from n3c_assets.entrez.clean.plan import PLAN_FILE, PLAN_FORMAT, SPARSE, SPELLINGS, Plan
from n3c_assets.entrez.tables import MAIN, Source, batch_rows


def open_cleaned(folder: Path) -> tuple[Plan, dict[str, Path]]:
    """The plan in a folder that cleaning wrote, and its tables, all of which must be whole."""
    again = "Give a folder that `n3c entrez clean` or `merge` wrote, unchanged."
    try:
        plan = Plan.model_validate_json((folder / PLAN_FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        raise InputError(f"{folder} has no readable {PLAN_FILE}.", again) from None
    if plan.format > PLAN_FORMAT:
        raise InputError(f"{folder} has format {plan.format}.", "Upgrade n3c_assets.")
    tables = {name: folder / f"{name}.parquet" for name in plan.tables}
    for name, path in tables.items():
        try:
            stored = pq.read_metadata(path)
        except (OSError, pa.ArrowException):
            raise InputError(f"{path} is missing or damaged.", again) from None
        if (stored.num_rows, len(Source.of(path).headings)) != plan.tables[name].shape:
            raise InputError(f"{path} has gained or lost rows or columns.", again)
    return plan, tables


def input_schema(plan: Plan) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(plan.arrow_schema)))


def restored_batches(plan: Plan, tables: Mapping[str, Path]) -> Iterator[pa.Table]:
    """The input's rows, in order, from the Parquet files of the cleaned tables."""
    schema = input_schema(plan)
    lookups = {key: _Lookup(tables[MAIN], key, tables[name]) for key, name in plan.lookups.items()}
    long_tables = [_Cells(tables[n], plan.row_column) for n in (SPARSE, SPELLINGS) if n in tables]
    start = 0
    for batch in Source.of(tables[MAIN]).batches(batch_rows(len(schema))):
        columns = dict(zip(batch.column_names, batch.columns, strict=True))
        for lookup in lookups.values():
            columns |= lookup.columns_for(start, len(batch))
        for column in plan.with_fate("sparse"):
            filler = pa.scalar(column.filler, schema.field(column.name).type)
            columns[column.name] = pa.repeat(filler, len(batch))
        cells = {n: own for table in long_tables for n, own in table.up_to(start + len(batch))}
        # An alias follows its source as that was written, so the source is mended first.
        for column in sorted(plan.columns, key=lambda column: column.fate == "alias"):
            values = columns[column.source if column.fate == "alias" else column.name]
            own = cells.get(column.name)
            columns[column.name] = values if own is None else _mended(values, own, start)
        yield pa.table([columns[name] for name in schema.names], schema=schema)
        start += len(batch)


def differing_columns(source: Source, plan: Plan, tables: Mapping[str, Path]) -> list[str]:
    """The columns in which the restored table is not the input, cell for cell."""
    differing: set[str] = set()
    for given, rebuilt in zip_longest(
        _even(source.batches(), plan), _even(restored_batches(plan, tables), plan)
    ):
        if given is None or rebuilt is None:
            return list(source.headings)
        differing.update(n for n in source.headings if not _same(given[n], rebuilt[n]))
    return sorted(differing)


def _even(batches: Iterator[pa.Table], plan: Plan) -> Iterator[pa.Table]:
    """Batches of one size, wherever the files' row groups end."""
    size, waiting = batch_rows(len(plan.columns)), None
    for batch in batches:
        waiting = batch if waiting is None else pa.concat_tables([waiting, batch])
        while len(waiting) >= size:
            yield waiting[:size]
            waiting = waiting[size:]
    if waiting is not None and len(waiting):
        yield waiting


def _same(one: pa.ChunkedArray, other: pa.ChunkedArray) -> bool:
    # NaN is not equal to itself, but its spelling is.
    return bool(one.equals(other)) or repr(one.to_pylist()) == repr(other.to_pylist())


def _mended(values: pa.ChunkedArray, cells: pa.Table, start: int) -> pa.ChunkedArray:
    positions = np.arange(len(values))
    positions[cells.column(0).to_numpy() - 1 - start] = len(values) + np.arange(len(cells))
    chunks = [*pa.chunked_array(values).chunks, *cells["value"].cast(values.type).chunks]
    return pa.chunked_array(chunks, values.type).take(positions)


class _Lookup:
    def __init__(self, main: Path, key: str, path: Path) -> None:
        with pq.ParquetFile(path) as file:
            table = file.read()
        with pq.ParquetFile(main) as file:
            keys = file.read([key]).column(key)
        self._positions = pc.index_in(keys.cast(pa.string()), table[key].cast(pa.string()))
        self._table = table.drop_columns(key).combine_chunks()

    def columns_for(self, start: int, rows: int) -> dict[str, pa.ChunkedArray]:
        taken = self._table.take(self._positions.slice(start, rows))
        return dict(zip(taken.column_names, taken.columns, strict=True))


class _Cells:
    """A long table, read in step with the main one."""

    def __init__(self, path: Path, row_column: str) -> None:
        source = Source.of(path)
        self._batches, self._waiting = source.batches(), source.schema.empty_table()
        self._row_column = row_column

    def up_to(self, last_row: int) -> Iterator[tuple[str, pa.Table]]:
        """By column, the cells not yet given whose row is no later than this one."""
        while not len(self._waiting) or self._waiting[self._row_column][-1].as_py() <= last_row:
            if (batch := next(self._batches, None)) is None:
                break
            self._waiting = pa.concat_tables([self._waiting, batch])
        due = np.searchsorted(self._waiting[self._row_column].to_numpy(), last_row, side="right")
        cells, self._waiting = self._waiting[:due].sort_by("column"), self._waiting[due:]
        start = 0
        for entry in pc.value_counts(cells["column"]).to_pylist():
            yield entry["values"], cells.slice(start, entry["counts"])
            start += entry["counts"]
