"""Running a plan: working tables first, then each index's documents, a page at a time."""

from collections.abc import Iterator
from pathlib import Path

from n3c_assets.core.engine import Connection, scalar
from n3c_assets.core.sql import literal, union_all
from n3c_assets.search.compiler.feeds import ROOT, Relation
from n3c_assets.search.compiler.joins import Summary
from n3c_assets.search.compiler.level import Level, Page

# Arrays are gathered in memory that cannot spill, so a page holds about this many feed rows.
ROWS_PER_PAGE = 500_000
_DOCUMENTS_PER_BLOCK = 16


class Assembler:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._rows: dict[Relation, int] = {}

    def pages(self, level: Level) -> Iterator[str]:
        """Queries for the documents, in order. There is at least one."""
        multiplied = [
            f.column for f in level.fields.values() if any(g.multiplies for g in f.groups)
        ]
        order = ", ".join([ROOT, *multiplied])
        for page in self._pages(level):
            yield f"SELECT * EXCLUDE ({ROOT}) FROM ({level.select(page)}) ORDER BY {order}"

    def _pages(self, level: Level) -> Iterator[Page]:
        feeds = level.feeds()
        for feed in feeds:
            self._create(feed)
        if sum(self._rows[feed] for feed in feeds) <= ROWS_PER_PAGE:
            yield lambda feed: feed.name
            return
        for first, last in self._ranges(feeds):
            yield _between(first, last)

    def _ranges(self, feeds: list[Relation]) -> list[tuple[int, int]]:
        """Runs of document numbers with about equal shares of the feeds' rows."""
        numbers = union_all(f"SELECT {ROOT} FROM {feed.name}" for feed in feeds)
        return self._connection.execute(
            f"""SELECT min(first), max(first) + {_DOCUMENTS_PER_BLOCK - 1} FROM (
                SELECT {ROOT} - {ROOT} % {_DOCUMENTS_PER_BLOCK} AS first,
                    sum(count(*)) OVER (ORDER BY first) // {ROWS_PER_PAGE} AS page
                FROM ({numbers}) GROUP BY first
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
            first, rest = relation.query(), []
        rows = scalar(self._connection, f"CREATE TABLE {relation.name} AS {first}")
        for query in rest:
            rows += scalar(self._connection, f"INSERT INTO {relation.name} {query}")
        self._rows[relation] = rows


def _between(first: int, last: int) -> Page:
    return lambda feed: f"(FROM {feed.name} WHERE {ROOT} BETWEEN {first} AND {last})"


def write_ndjson(connection: Connection, query: str, path: Path) -> int:
    """Write a query's rows as JSON lines without null fields, in order, and count them."""
    lines = f'SELECT json_strip_nulls(to_json("#document")) FROM ({query}) "#document"'
    options = "FORMAT csv, HEADER false, QUOTE '', ESCAPE '', PRESERVE_ORDER true"
    return int(scalar(connection, f"COPY ({lines}) TO {literal(path)} ({options})"))
