"""DuckDB, set up once per process so that concurrent tasks share its threads and memory."""

import json
import os
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from n3c_assets.core.errors import N3cError, UnavailableError
from n3c_assets.core.scratch import scratch_folder
from n3c_assets.core.settings import ComputeSettings
from n3c_assets.core.sql import literal

Connection = duckdb.DuckDBPyConnection

# Python, Dagster and buffers that DuckDB does not count need the rest of the limit.
_ENGINE_SHARE_OF_MEMORY = 0.65


class EngineError(N3cError):
    """A query failed on a value. DuckDB's own message would quote it."""


@contextmanager
def open_database(compute: ComputeSettings, scratch_root: Path) -> Iterator[Connection]:
    """A database apart from the shared one, for work that changes global settings."""
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "enable_external_file_cache": False,
        "preserve_insertion_order": False,
        # With the default, a partitioned write holds gigabytes and spills them.
        "partitioned_write_flush_threshold": 32_768,
        "threads": compute.cores,
        "memory_limit": f"{int(compute.memory_limit * _ENGINE_SHARE_OF_MEMORY)}B",
    }
    with (
        scratch_folder(scratch_root) as spill,
        duckdb.connect(config=settings | {"temp_directory": str(spill)}) as database,
    ):
        database.execute(
            "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL parquet_metadata_cache = true;"
            "SET enable_progress_bar = false"
        )
        yield database


@dataclass
class _Shared:
    database: Connection
    closer: ExitStack
    users: int = 0


_shared: dict[tuple[int, int, Path], _Shared] = {}
_shared_lock = threading.Lock()


@contextmanager
def _shared_cursor(compute: ComputeSettings, scratch_root: Path) -> Iterator[Connection]:
    key = (compute.cores, compute.memory_limit, scratch_root)
    with _shared_lock:
        if key not in _shared:
            closer = ExitStack()
            database = closer.enter_context(open_database(compute, scratch_root))
            _shared[key] = _Shared(database, closer)
        shared = _shared[key]
        shared.users += 1
        cursor = shared.database.cursor()
    try:
        yield cursor
    finally:
        cursor.close()
        with _shared_lock:
            shared.users -= 1
            if not shared.users:
                _shared.pop(key).closer.close()


@contextmanager
def connect(compute: ComputeSettings, scratch_root: Path) -> Iterator[Connection]:
    """A connection whose tables, views and schemas no other task sees.

    Rows come in no fixed order unless a query sorts them.
    """
    catalogue = f"task_{uuid.uuid4().hex}"
    with _shared_cursor(compute, scratch_root) as owner:
        owner.execute(f"ATTACH ':memory:' AS {catalogue}")
        try:
            with owner.cursor() as connection:
                connection.execute(f"USE {catalogue}; SET enable_progress_bar = false")
                yield connection
        except duckdb.OutOfMemoryException:
            raise UnavailableError(
                "A query ran out of memory or of space to spill to.",
                "Raise compute.memory_limit, or free some disk space, and run it again.",
            ) from None
        except duckdb.IOException as error:
            raise UnavailableError(f"{error}.", "Check the disk and run it again.") from None
        except (duckdb.DataError, duckdb.InvalidInputException, duckdb.IntegrityError) as error:
            raise EngineError(
                f"A query failed with {type(error).__name__}.",
                "Its message is withheld, as it may quote patient data. Please report this fault.",
            ) from (error if os.environ.get("N3C_DEBUG") else None)
        finally:
            owner.execute(f"DETACH {catalogue}")


def scalar(connection: Connection, query: str) -> Any:
    """The first value of a query's only row."""
    return connection.execute(query).fetchall()[0][0]


def records(connection: Connection, query: str) -> list[dict[str, Any]]:
    """A small result as one dictionary per row."""
    result = connection.execute(query)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def describe(connection: Connection, query: str) -> dict[str, str]:
    """A query's column names and DuckDB types."""
    relation = connection.sql(query)
    return dict(zip(relation.columns, map(str, relation.types), strict=True))


def create_table(
    connection: Connection, name: str, columns: Mapping[str, str], rows: Iterable[Sequence[Any]]
) -> None:
    """A small table from Python's rows. As JSON they need neither pyarrow nor a query each."""
    data = json.dumps([dict(zip(columns, row, strict=True)) for row in rows])
    listed = f"from_json({literal(data)}, {literal(json.dumps([columns]))})"
    connection.execute(f"CREATE TABLE {name} AS SELECT unnest({listed}, max_depth := 2)")


def write_parquet(
    connection: Connection, query: str, path: Path, *, ordered: bool = False, columns: int = 0
) -> int:
    """Write a query's rows and count them. `ordered` keeps the order that they are read in."""
    # Giving up early on a dictionary saves a sixth of the time where columns hold keys.
    # Each has its memory from the start, so thousands of columns get small ones.
    options = f"FORMAT parquet, DICTIONARY_SIZE_LIMIT {4096 if columns < 1000 else 128}"
    options += ", PRESERVE_ORDER true" * ordered
    # A row group is held in memory and written by one thread, so a wide table gets short ones.
    if columns > 50:
        options += f", ROW_GROUP_SIZE {max(2048, 2_500_000 // columns)}"
    return int(scalar(connection, f"COPY ({query}) TO {literal(path)} ({options})"))
