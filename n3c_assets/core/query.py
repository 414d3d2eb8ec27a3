"""Read-only SQL over the lake.

A dataset named `<schema>` or `<schema>/<part>` shows its tables and views in that schema. Tables
of one name in several parts are stacked. Names that start with `_` are for the dataset's views.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import duckdb

from n3c_assets.core.engine import Connection, open_database
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Contents, Lake
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier, literals, union_all

SCHEMAS = (
    "lds",
    "safe_harbor",
    "date_shifted",
    "vocab",
    "quality",
    "quarantine",
    "biomarkers",
    "entrez",
    "ace",
    "search",
)
_READS_CATALOGUE = re.compile(r"information_schema|duckdb_|pg_catalog|\bshow\b", re.IGNORECASE)
_POINTLESS_HINT = re.compile(r'\nDid you mean "(pg_|system\.|sqlite_|duckdb_|information_).*')
_READ_ONLY = (duckdb.StatementType.SELECT,)


def schema_datasets(lake: Lake, schema: str) -> list[Contents]:
    names = [name for name in lake.names(schema) if name.partition("/")[0] == schema]
    return list(lake.currents(names).values())


@contextmanager
def run_query(
    project: Project, query: str, pinned: Mapping[str, list[Contents]] | None = None
) -> Iterator[Connection]:
    """Run one SELECT and yield its result. `pinned` replaces the current data of some schemas."""
    lake = project.lake
    with open_database(project.compute, lake.store.scratch_root) as connection:
        try:
            statements = connection.extract_statements(query)
            if len(statements) != 1 or statements[0].type not in _READ_ONLY:
                raise InputError("The lake is read-only.", "Give exactly one SELECT statement.")
            readable = []
            for schema in SCHEMAS:
                if mentions(query, schema):
                    datasets = (pinned or {}).get(schema)
                    datasets = schema_datasets(lake, schema) if datasets is None else datasets
                    readable += _create_views(connection, lake, schema, datasets, query)
            connection.execute(
                f"SET allowed_paths = [{literals(readable)}]; SET enable_external_access = false;"
                "SET preserve_insertion_order = true; SET lock_configuration = true"
            )
            yield connection.execute(query)
        except duckdb.Error as error:
            cause = _POINTLESS_HINT.sub("", str(error))
            raise InputError(
                f"The query failed: {cause}\n", "`SHOW ALL TABLES` lists what has been published."
            ) from None


def mentions(query: str, name: str) -> bool:
    """Whether a query may read the schema or table of this name."""
    return name.lower() in query.lower() or bool(_READS_CATALOGUE.search(query))


def _create_views(
    connection: Connection, lake: Lake, schema: str, datasets: list[Contents], query: str
) -> list[str]:
    """Create the views that the query may need, and return the files behind them."""
    stacked: dict[str, list[str]] = defaultdict(list)
    paths = []
    for dataset in datasets:
        views = {name: sql for name, sql in dataset.views.items() if mentions(query, name)}
        wanted = " ".join([query, *views.values()])
        tables = {name: table for name, table in dataset.tables.items() if mentions(wanted, name)}
        paths += [str(lake.path(file)) for table in tables.values() for file in table.files]
        scans = {name: f"SELECT * FROM {lake.scan(table)}" for name, table in tables.items()}
        for name, scan in scans.items():
            if not name.startswith("_"):
                stacked[name].append(scan)
        inputs = ", ".join(f"{identifier(n)} AS NOT MATERIALIZED ({s})" for n, s in scans.items())
        for name, sql in views.items():
            stacked[name].append(f"WITH {inputs} SELECT * FROM ({sql})" if inputs else sql)
    connection.execute(f"SET max_expression_depth = 10000; CREATE SCHEMA {schema}")
    for name, parts in stacked.items():
        connection.execute(f"CREATE VIEW {schema}.{identifier(name)} AS {union_all(parts)}")
    return paths
