"""Computing many counts together: one scan of each table, and small tables of its values."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from n3c_assets.clinical.catalogue import TABLES
from n3c_assets.clinical.quality.counts import Count, Join, filled, merged, name_of, repeats
from n3c_assets.clinical.quality.database import Database
from n3c_assets.core.engine import Connection, scalar
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks

if TYPE_CHECKING:
    from numpy import ndarray

# Sorting hashes proves a key unique three times faster than grouping does. For fewer rows that
# does not repay importing NumPy, and more would need too much memory.
_WORTH_SORTING = range(200_000, 20_000_000)
_READ_TABLE = re.compile(r"(?:FROM|JOIN) (\w+)")
_NULL_TEST = re.compile(r"(t\.\w+) IS (NOT )?NULL")
# Tables that may be huge, and their column of the concepts that a checked table uses.
_SLICED = {"concept": "concept_id", "concept_ancestor": "descendant_concept_id"}
# The name of the table of values for each source and columns.
_Tallies = Mapping[tuple[str, tuple[str, ...]], str]


class Listing(NamedTuple):
    """A query with a small result or, with `by`, each value of a column and its number of rows."""

    table: str
    query: str = ""
    by: str = ""


class Counted(NamedTuple):
    counts: dict[Count, int]
    listings: dict[Listing, list[Any]]


class _Task(NamedTuple):
    database: Database
    counts: list[Count]
    listings: list[Listing]
    # The tables and columns whose values never repeat, so that a join to them adds no rows.
    unique: frozenset[tuple[str, str]] = frozenset()


def count_all(
    project: Project, database: Database, counts: Iterable[Count], listings: Iterable[Listing]
) -> Counted:
    found = dict.fromkeys(counts, 0)
    wanted = [count for count in found if database.tables[count.table].rows]
    keys = {(c.join.table, c.join.key) for c in wanted if c.join and not c.by}
    proofs = {key: repeats(*key) for key in keys if not _is_known_unique(database, *key)}
    found |= _run(project, database, list(proofs.values()), [], frozenset()).counts
    unique = frozenset(key for key in keys if key not in proofs or not found[proofs[key]])
    done = set(proofs.values())
    rest = _run(project, database, [c for c in wanted if c not in done], list(listings), unique)
    return Counted(found | rest.counts, rest.listings)


def _is_known_unique(database: Database, table: str, column: str) -> bool:
    is_converted_key = database.has_unique_keys and TABLES[table].role == "clinical"
    return database.tables[table].rows < 2 or (is_converted_key and TABLES[table].key == column)


def _run(
    project: Project,
    database: Database,
    counts: list[Count],
    listings: list[Listing],
    unique: frozenset[tuple[str, str]],
) -> Counted:
    tasks: dict[str, _Task] = defaultdict(lambda: _Task(database, [], [], unique))
    for count in counts:
        tasks[count.table].counts.append(count)
    for listing in listings:
        tasks[listing.table].listings.append(listing)
    largest_first = sorted(tasks, key=lambda name: -database.tables[name].rows)
    counted = Counted({}, {})
    for part in run_tasks(
        project, _count_table, [tasks[name] for name in largest_first], label="Checking tables"
    ):
        counted.counts.update(part.counts)
        counted.listings.update(part.listings)
    return counted


def _tables_read(database: Database, query: str) -> set[str]:
    return database.tables.keys() & _READ_TABLE.findall(query)


def _count_table(project: Project, task: _Task) -> Counted:
    """Count what needs no join first, as that shows which columns are empty."""
    queries = [count.rows_query for count in task.counts if count.only_if_used is None]
    queries += [f"FROM {one.table} {one.query}" for one in task.listings]
    queries += {f"FROM {count.table} {count.source}" for count in task.counts}
    with project.connect() as connection:
        read = _tables_read(task.database, " ".join(queries))
        task.database.create_views(project.lake, connection, read)
        found = {c: _repeated_rows(connection, task.database, c) for c in task.counts if c.repeated}
        plain = [c for c in task.counts if not (c.repeated or c.join or c.by)]
        found |= _scan(connection, plain, task.unique)
        rest = [
            count
            for count in task.counts
            if count not in found
            and not (
                count.only_if_filled and found.get(filled(count.table, count.only_if_filled)) == 0
            )
        ]
        found |= _scan(connection, [count for count in rest if not count.by], task.unique)
        by_value = [count for count in rest if count.by]
        listed = [Count(one.table, by=(one.by,)) for one in task.listings if one.by]
        tallies = _create_tallies(connection, by_value + listed)
        _slice_vocabulary(connection, by_value, tallies, read)
        found |= _count_by_value(connection, by_value, tallies)
        return Counted(found, {one: _list(connection, one, tallies) for one in task.listings})


def _repeated_rows(connection: Connection, database: Database, count: Count) -> int:
    column = name_of(count.repeated)
    rows = f"FROM {count.table} WHERE {column} IS NOT NULL"
    if database.tables[count.table].rows in _WORTH_SORTING:
        hashes = connection.execute(f"SELECT hash({column}) AS h {rows}").fetchnumpy()["h"]
        ordered = cast("ndarray[Any, Any]", hashes)
        ordered.sort()
        if not (ordered[1:] == ordered[:-1]).any():
            return 0
    groups = f"SELECT count(*) AS n {rows} GROUP BY {column} HAVING n > 1"
    return scalar(connection, f"SELECT sum(n) FROM ({groups})") or 0


def _scan(
    connection: Connection, counts: list[Count], unique: frozenset[tuple[str, str]]
) -> dict[Count, int]:
    """One scan makes all joins that add no rows. Each of the others needs its own."""
    scans: dict[tuple[str, Join | None], list[Count]] = defaultdict(list)
    for count in counts:
        link = count.join
        apart = link._replace(outputs=()) if link and (link.table, link.key) not in unique else None
        scans[_source(count), apart].append(count)
    found: dict[Count, int] = {}
    for (source, _), group in scans.items():
        found |= _aggregate(connection, source, group, weighted=False)
    return found


def _list(connection: Connection, listing: Listing, tallies: _Tallies) -> list[Any]:
    query = listing.query or (
        f"SELECT {listing.by}, sum(_n) FROM {tallies[listing.table, (listing.by,)]} GROUP BY ALL"
    )
    return connection.execute(query).fetchall()


def _source(count: Count) -> str:
    return f"({count.source})" if count.source else count.table


def _slice_vocabulary(
    connection: Connection, counts: list[Count], tallies: _Tallies, views: set[str]
) -> None:
    """Read each large vocabulary table once, and keep only the concepts in use."""
    for name in views & _SLICED.keys():
        used = " UNION ".join(
            {
                f"SELECT {name_of(c.by[0])} FROM {tallies[_source(c), c.by]}"
                for c in counts
                if name in _READ_TABLE.findall(c.rows_query)
            }
        )
        if used:
            connection.execute(
                f"CREATE TABLE slice AS FROM {name} WHERE {_SLICED[name]} IN ({used});"
                f"DROP VIEW {name}; ALTER TABLE slice RENAME TO {name}"
            )


def _count_by_value(
    connection: Connection, counts: list[Count], tallies: _Tallies
) -> dict[Count, int]:
    groups: dict[tuple[str, Join | None], list[Count]] = defaultdict(list)
    in_use: dict[tuple[str, str], set[int]] = {}
    for count in counts:
        tally = tallies[_source(count), count.by]
        if count.only_if_used is not None:
            if (column := (tally, count.by[0])) not in in_use:
                values = connection.execute(f"SELECT DISTINCT {name_of(column[1])} FROM {tally}")
                in_use[column] = {value for (value,) in values.fetchall()}
            if count.only_if_used not in in_use[column]:
                continue
        groups[tally, count.join and count.join._replace(outputs=())].append(count)
    found = dict.fromkeys(counts, 0)
    for (tally, _), group in groups.items():
        found |= _aggregate(connection, tally, group, weighted=True)
    return found


def _create_tallies(connection: Connection, counts: list[Count]) -> _Tallies:
    """A table of the number of rows, `_n`, for each value. A finer one serves for a coarser."""
    names: dict[tuple[str, tuple[str, ...]], str] = {}
    for source, by in sorted({(_source(c), c.by) for c in counts}, key=lambda k: -len(k[1])):
        finer = (name for (s, more), name in names.items() if s == source and {*by} <= {*more})
        names[source, by] = name = next(finer, f"tally_{len(names)}")
        if name == f"tally_{len(names) - 1}":
            columns = ", ".join(map(name_of, by))
            tally = f"SELECT {columns}, count(*) AS _n FROM {source} GROUP BY ALL"
            connection.execute(f"CREATE TABLE {name} AS {tally}")
    return names


def _aggregate(
    connection: Connection, source: str, counts: list[Count], *, weighted: bool
) -> dict[Count, int]:
    aggregates = ", ".join(_expression(count, weighted) for count in counts)
    joins = " ".join(link.sql for link in merged(c.join for c in counts if c.join))
    row = connection.execute(f"SELECT {aggregates} FROM {source} AS t {joins}").fetchall()[0]
    return {count: value or 0 for count, value in zip(counts, row, strict=True)}


def _expression(count: Count, weighted: bool) -> str:
    if count.distinct:
        return f"count(DISTINCT CASE WHEN {count.where} THEN [{count.distinct}] END)"
    if weighted:
        return f"sum(CASE WHEN {count.where} THEN t._n END)"
    if test := _NULL_TEST.fullmatch(count.where):
        return f"count({test[1]})" if test[2] else f"count(*) - count({test[1]})"
    return "count(*)" if count.where == "true" else f"count_if({count.where})"
