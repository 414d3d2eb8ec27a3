"""Sheepdog's tables as files, from a folder of dumps or from one snapshot of its database."""

import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from n3c_assets.core.errors import InputError, UnavailableError
from n3c_assets.core.lake import Lake, StoredFile

if TYPE_CHECKING:
    import psycopg


_USUAL_ROW_BYTES = 200
_DUMP_NAME = re.compile(r"(?:public\.)?((?:node|edge)_[^.]+)\.(?:csv|tsv|txt|xlsx)(?:\.gz)?")


class SourceState(NamedTuple):
    """`token` changes whenever the data does."""

    token: str
    changed_at: datetime


class Tables(Protocol):
    def missing(self, tables: list[str]) -> list[str]: ...

    def dump(self, table: str, lake: Lake) -> AbstractContextManager[Path]:
        """The table as a file that `dumped_rows` reads."""


@dataclass(frozen=True)
class DumpFolder:
    folder: Path

    def _files(self) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for path in sorted(self.folder.iterdir()):
            match = _DUMP_NAME.fullmatch(path.name.lower())
            if match and files.setdefault(match[1], path) != path:
                raise InputError(
                    f"{files[match[1]]} and {path.name} are dumps of one table.", "Remove one."
                )
        return files

    def state(self) -> SourceState:
        files = {name: path.stat() for name, path in self._files().items()}
        marks = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in files.items()]
        newest = max((status.st_mtime for status in files.values()), default=0)
        return SourceState(repr(marks), datetime.fromtimestamp(newest, UTC))

    def missing(self, tables: list[str]) -> list[str]:
        return sorted(set(tables) - set(self._files()))

    def dump(self, table: str, lake: Lake) -> AbstractContextManager[Path]:
        return nullcontext(self._files()[table])


@dataclass(frozen=True)
class Snapshot:
    """Every read sees the database, and its transaction log, as of one moment."""

    connection: "psycopg.Connection[Any]"

    def state(self) -> SourceState:
        yesterday = datetime.combine(datetime.now(UTC).date() - timedelta(1), time(), UTC)
        if self.missing(["transaction_logs"]):
            # Without a log, any write to the server counts as a change.
            [(writes,)] = self.connection.execute("SELECT txid_current_snapshot()::text")
            return SourceState(f"{self._name} {writes}", yesterday)
        # The count notices a long submission that commits after a later one.
        [(count, last, newest)] = self.connection.execute(
            "SELECT count(*), max(id), max(created_datetime) FROM transaction_logs "
            "WHERE state = 'SUCCEEDED' AND is_dry_run IS NOT TRUE"
        ).fetchall()
        return SourceState(f"{self._name} {count} {last} {newest}", newest or yesterday)

    @property
    def _name(self) -> str:
        info = self.connection.info
        return f"{info.host} {info.port} {info.dbname}"

    def missing(self, tables: list[str]) -> list[str]:
        query = (
            "SELECT name FROM unnest(%s::text[]) name WHERE to_regclass(quote_ident(name)) IS NULL"
        )
        return sorted(name for (name,) in self.connection.execute(query, [tables]))

    @contextmanager
    def dump(self, table: str, lake: Lake) -> Iterator[Path]:
        from psycopg.sql import SQL, Identifier

        columns = "_props, node_id" if table.startswith("node_") else "NULL, src_id, dst_id"
        query = SQL("COPY (SELECT NULL, NULL, NULL, {} FROM {}) TO STDOUT (FORMAT csv)")
        statement = query.format(SQL(columns), Identifier(table))
        with lake.scratch() as folder:
            path = folder / "table.csv"
            with path.open("wb") as file, self.connection.cursor().copy(statement) as rows:
                file.writelines(rows)
            yield path


@dataclass(frozen=True)
class LakeCopies:
    """Dumps that the workers of a cluster can reach."""

    files: dict[str, StoredFile]

    @property
    def rows(self) -> int:
        return sum(file.size for file in self.files.values()) // _USUAL_ROW_BYTES

    def missing(self, tables: list[str]) -> list[str]:
        return sorted(set(tables) - set(self.files))

    def dump(self, table: str, lake: Lake) -> AbstractContextManager[Path]:
        return nullcontext(lake.path(self.files[table]))


@contextmanager
def copied_to_lake(lake: Lake, tables: Tables, names: list[str]) -> Iterator[LakeCopies]:
    files = {}
    try:
        for name in names:
            with tables.dump(name, lake) as path, lake.scratch() as folder:
                copy = shutil.copyfile(path, folder / path.name.lower())
                files[name] = lake.put_file("work/search", copy)
        yield LakeCopies(files)
    finally:
        lake.discard(files.values())


def is_database(source: str) -> bool:
    return source.startswith(("postgresql://", "postgres://"))


@contextmanager
def open_tables(source: str, password: str | None = None) -> Iterator[DumpFolder | Snapshot]:
    """`source` is a folder or a PostgreSQL URL."""
    if not is_database(source):
        if "://" in source or not Path(source).is_dir():
            shown = "The source" if "://" in source else source
            raise InputError(
                f"{shown} is neither a folder nor a postgresql:// URL.",
                "Name a folder of table dumps, or Sheepdog's database.",
            )
        yield DumpFolder(Path(source))
        return
    import psycopg

    try:
        with psycopg.connect(
            source, password=password, connect_timeout=10, client_encoding="utf8"
        ) as connection:
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            connection.read_only = True
            yield Snapshot(connection)
    except psycopg.OperationalError as error:
        cause = str(error).strip().splitlines()[0]
        raise UnavailableError(
            f"Sheepdog's database failed: {cause}.", "Check the server and the login."
        ) from None
    except psycopg.Error as error:
        # Without a server's message, the text may quote the URL and its password.
        cause = error.diag.message_primary or "its URL is malformed"
        raise InputError(
            f"Sheepdog's database cannot be read: {cause}.", "Check the URL and the user's rights."
        ) from None
