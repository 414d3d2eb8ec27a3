"""Cleaning a table: deciding each column's fate, and writing the tables that result."""

import base64
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from n3c_assets.core.project import Project
from n3c_assets.core.tasks import progress
from n3c_assets.entrez.accessions import preference
from n3c_assets.entrez.clean.dependencies import candidate_keys, find_dependencies
from n3c_assets.entrez.clean.plan import PLAN_FILE, SPARSE, SPELLINGS, Column, Plan, Size
from n3c_assets.entrez.clean.profile import (
    ColumnReader,
    Profile,
    is_comparable,
    is_text,
    profile_column,
)
from n3c_assets.entrez.flatten.naming import snake_case
from n3c_assets.entrez.settings import EntrezSettings
from n3c_assets.entrez.tables import MAIN, Source, TableWriter, unused

_MOST_COINCIDENCES_KEPT = 200
# Profiling a column of long, unique text takes about this much for each row.
_BYTES_PER_PROFILED_ROW = 800


def clean(project: Project, source: Source, folder: Path, *, moves_sparse: bool = True) -> Plan:
    """Write `main.parquet`, its side tables and `plan.json` into an empty folder."""
    rows = source.rows
    profiles = _profiles(project, source, rows, moves_sparse)
    plan = _write_tables(source, _decide(source, rows, profiles), profiles, folder)
    (folder / PLAN_FILE).write_text(plan.model_dump_json(indent=1), encoding="utf-8")
    return plan


def _profiles(
    project: Project, source: Source, rows: int, moves_sparse: bool
) -> dict[str, Profile]:
    settings, compute = project.settings(EntrezSettings), project.compute
    share = settings.sparse_share if moves_sparse else 1
    # Lists, bytes and the like stay in the main table as they are.
    fields = [field for field in source.schema if rows and is_comparable(field.type)]
    fitting = compute.memory_limit // (_BYTES_PER_PROFILED_ROW * rows + 1)
    reader, terms = ColumnReader(source), pa.array(settings.empty_cells, pa.string())
    with (
        ThreadPoolExecutor(max(1, min(compute.cores, fitting))) as threads,
        progress("Comparing columns", len(fields)) as advance,
    ):

        def profile(field: pa.Field) -> Profile:
            advance(1)
            empty_cells = terms if is_text(field.type) else terms[:0]
            return profile_column(reader, field, empty_cells, share)

        return {found.name: found for found in threads.map(profile, fields)}


def _decide(source: Source, rows: int, profiles: Mapping[str, Profile]) -> Plan:
    dense = [profile for profile in profiles.values() if len(profile.firsts)]
    originals: dict[bytes, Profile] = {}
    for profile in dense:
        originals.setdefault(profile.digest, profile)
    different = list(originals.values())
    keys, coincidences = find_dependencies(different, rows)

    def column(name: str, heading: str) -> Column:
        if not (profile := profiles.get(name)):
            return Column(name=name, heading=heading)
        kept = Column(name=name, heading=heading, filled=profile.filled, distinct=profile.distinct)
        if not len(profile.firsts):
            return kept.model_copy(update={"fate": "sparse", "filler": profile.filler})
        if (original := originals[profile.digest]) is not profile:
            return kept.model_copy(update={"fate": "alias", "source": original.name})
        if key := keys.get(name):
            fate = "one_to_one" if _values(key, rows) == _values(profile, rows) else "many_to_one"
            return kept.model_copy(update={"fate": fate, "source": key.name})
        return kept

    lookups: dict[str, str] = {}
    for key in sorted(keys.values(), key=lambda key: (preference(key.accession), key.name)):
        if key.name not in lookups:
            lookups[key.name] = unused(f"by_{snake_case(key.name)[:60]}", lookups.values())
    return Plan(
        rows=rows,
        row_column=unused("_row", {name.lower() for name in source.headings}),
        columns=tuple(column(name, heading) for name, heading in source.headings.items()),
        has_header=source.has_header,
        keys=tuple(candidate_keys(different, rows)),
        lookups=lookups,
        coincidences=tuple(coincidences[:_MOST_COINCIDENCES_KEPT]),
        arrow_schema=base64.b64encode(source.schema.serialize()).decode(),
    )


def _values(column: Profile, rows: int) -> int:
    """How many different values a column has, if empty is one."""
    return column.distinct + (column.filled < rows)


def _write_tables(
    source: Source, plan: Plan, profiles: Mapping[str, Profile], folder: Path
) -> Plan:
    with ExitStack() as stack, progress("Writing tables", plan.rows) as advance:
        writers: dict[str, TableWriter] = {}
        start = input_bytes = 0
        for batch in source.batches() if plan.rows else [source.schema.empty_table()]:
            for name, rows in _split(batch, start, plan, profiles):
                if name not in writers:
                    writer = TableWriter(folder / f"{name}.parquet", rows.schema)
                    writers[name] = stack.enter_context(writer)
                writers[name].write(rows)
            start += len(batch)
            input_bytes += batch.nbytes
            advance(len(batch))
    sizes = {n: Size(rows=w.rows, columns=w.columns, bytes=w.bytes) for n, w in writers.items()}
    return plan.model_copy(update={"tables": sizes, "input_bytes": input_bytes})


def _split(
    batch: pa.Table, start: int, plan: Plan, profiles: Mapping[str, Profile]
) -> Iterator[tuple[str, pa.Table]]:
    """What a batch of rows adds to each table."""
    span = slice(start, start + len(batch))
    positions = np.arange(span.start, span.stop)
    numbers = pa.array(positions + 1)
    kept = batch.select([column.name for column in plan.with_fate("kept")])
    yield MAIN, kept.add_column(0, plan.row_column, numbers)
    for key, table in plan.lookups.items():
        leaders = np.flatnonzero(profiles[key].exact[span] == positions)
        yield table, batch.select([key, *plan.in_lookup(key)]).take(leaders)

    cells: dict[str, list[pa.Table]] = {SPARSE: [], SPELLINGS: []}
    for column in plan.with_fate("sparse", "alias", "one_to_one", "many_to_one"):
        values = batch[column.name]
        if column.fate == "sparse":
            if column.filler is None and values.null_count == len(values):
                continue
            differs = _differs(values, pa.scalar(column.filler, values.type))
        elif column.fate == "alias":
            differs = _differs(values, batch[column.source]) if is_text(values.type) else None
        else:
            exact, keys = profiles[column.name].exact, profiles[column.source].exact[span]
            differs = pa.array(exact[span] != exact[keys])
        if differs is not None and pc.any(differs).as_py():
            text = values.filter(differs).cast(pa.string())
            names = pa.repeat(column.name, len(text))
            found = {plan.row_column: numbers.filter(differs), "column": names, "value": text}
            cells[SPARSE if column.fate == "sparse" else SPELLINGS].append(pa.table(found))
    for table, parts in cells.items():
        if parts:
            yield table, pa.concat_tables(parts).sort_by(plan.row_column)


def _differs(values: pa.ChunkedArray, others: pa.ChunkedArray | pa.Scalar) -> pa.Array:
    one_is_null = pc.xor(pc.is_null(values), pc.is_null(others))
    return pc.coalesce(pc.not_equal(values, others), one_is_null).combine_chunks()
