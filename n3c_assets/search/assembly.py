"""Running a plan: working tables first, then each index's documents, a page at a time."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from n3c_assets.core.engine import Connection, describe, scalar
from n3c_assets.core.settings import ComputeSettings
from n3c_assets.core.sql import identifier, literal, union_all
from n3c_assets.search.compiler.feeds import ROOT, Relation
from n3c_assets.search.compiler.joins import Summary
from n3c_assets.search.compiler.level import Level, Page

ResultT = TypeVar("ResultT")

# Arrays are gathered in memory that cannot spill, so a page holds about this many feed values.
VALUES_PER_PAGE = 1_500_000
_MEMORY_PER_PAGE = 1_000_000_000
_DOCUMENTS_PER_BLOCK = 16


class Assembler:
    def __init__(self, connection: Connection, compute: ComputeSettings) -> None:
        self._connection = connection
        self._pages_at_once = max(1, min(compute.cores, compute.memory_limit // _MEMORY_PER_PAGE))
        self._rows: dict[Relation, int] = {}

    def prepare(self, levels: Iterable[Level]) -> None:
        """Create the levels' feeds and drop all other tables, which would crowd out the pages."""
        feeds = [feed for level in levels for feed in level.feeds()]
        for feed in feeds:
            self._create(feed)
        own = "SELECT table_name FROM duckdb_tables() WHERE database_name = current_database()"
        tables = {identifier(name) for (name,) in self._connection.execute(own).fetchall()}
        for table in tables - {feed.name for feed in feeds}:
            self._connection.execute(f"DROP TABLE {table}")

    def write(self, level: Level, write: Callable[[Connection, str], ResultT]) -> list[ResultT]:
        """Give `write` the query for each page of a prepared level. There is at least one."""
        fields = level.fields.values()
        multiplied = [f.column for f in fields if any(group.multiplies for group in f.groups)]
        order = ", ".join([ROOT, *multiplied])
        queries = [
            f"SELECT * EXCLUDE ({ROOT}) FROM ({level.select(page)}) ORDER BY {order}"
            for page in self._pages(level)
        ]
        return self._run_all(write, queries)

    def _run_all(
        self, run: Callable[[Connection, str], ResultT], queries: list[str]
    ) -> list[ResultT]:
        """One page is too small to keep every core busy."""
        catalogue = identifier(scalar(self._connection, "SELECT current_database()"))

        def run_apart(query: str) -> ResultT:
            with self._connection.cursor() as cursor:
                cursor.execute(f"USE {catalogue}; SET enable_progress_bar = false")
                return run(cursor, query)

        with ThreadPoolExecutor(self._pages_at_once) as threads:
            return list(threads.map(run_apart, queries))

    def _pages(self, level: Level) -> list[Page]:
        widths = {f: len(describe(self._connection, f"FROM {f.name}")) for f in level.feeds()}
        if sum(self._rows[feed] * width for feed, width in widths.items()) <= VALUES_PER_PAGE:
            return [lambda feed: feed.name]
        return [_between(first, last) for first, last in self._ranges(widths)]

    def _ranges(self, widths: dict[Relation, int]) -> list[tuple[int, int]]:
        """Runs of document numbers with about equal shares of the feeds' values."""
        rows = union_all(f"SELECT {ROOT}, {n} AS width FROM {f.name}" for f, n in widths.items())
        return self._connection.execute(
            f"""SELECT min(first), max(first) + {_DOCUMENTS_PER_BLOCK - 1} FROM (
                SELECT {ROOT} - {ROOT} % {_DOCUMENTS_PER_BLOCK} AS first,
                    sum(sum(width)) OVER (ORDER BY first) // {VALUES_PER_PAGE} AS page
                FROM ({rows}) GROUP BY first
            ) GROUP BY page ORDER BY page"""
        ).fetchall()

    def _create(self, relation: Relation) -> None:
        if relation in self._rows:
            return
        for needed in relation.needs():
            self._create(needed)
        if isinstance(relation, Summary):
            level = relation.level
            first, *rest = (level.select(page) for page in self._pages(level))
        else:
            # In this order, a page reads only its own part of the table.
            first, rest = f"FROM ({relation.query()}) ORDER BY {ROOT}", []
        rows = scalar(self._connection, f"CREATE TABLE {relation.name} AS {first}")
        inserts = [f"INSERT INTO {relation.name} {query}" for query in rest]
        self._rows[relation] = rows + sum(self._run_all(scalar, inserts) if inserts else [])


def _between(first: int, last: int) -> Page:
    return lambda feed: f"(FROM {feed.name} WHERE {ROOT} BETWEEN {first} AND {last})"


def write_ndjson(connection: Connection, query: str, path: Path) -> int:
    """Write a query's rows as JSON lines without null fields, in order, and count them."""
    # Stripping parses the text again, which a document without nulls is spared.
    lines = f"""SELECT if(contains(line, ':null'), json_strip_nulls(line), line)
        FROM (SELECT to_json("#document") AS line FROM ({query}) "#document")"""
    options = "FORMAT csv, HEADER false, QUOTE '', ESCAPE '', PRESERVE_ORDER true"
    return int(scalar(connection, f"COPY ({lines}) TO {literal(path)} ({options})"))
