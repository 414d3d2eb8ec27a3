"""A Dagster instance that keeps its database connections open.

Dagster connects, and compiles the statement, anew for every query. That is half the time of a
small run. What is stored is the same as with Dagster's own classes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg
from dagster._core.event_api import EventHandlerFn
from dagster._core.instance import InstanceRef
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from sqlalchemy import Connection, Engine, StaticPool, create_engine

_MOST_OPEN_LOGS = 4
_UNLIMITED = -1


class PooledInstance(dg.DagsterInstance):
    """`dagster.yaml` names this class, so the UI, the daemon and every run use it."""

    config_defaults = staticmethod(InstanceRef.config_defaults)

    @classmethod
    def config_schema(cls) -> dict[str, Any]:
        return {}

    def __init__(self, *, event_storage: Any, run_storage: Any, **others: Any) -> None:
        if type(event_storage) is SqliteEventLogStorage:
            event_storage = _EventLog(event_storage._base_dir)
        if type(run_storage) is SqliteRunStorage:
            run_storage = _Runs(run_storage._conn_string)
        super().__init__(event_storage=event_storage, run_storage=run_storage, **others)
        # PostgreSQL's storage has a pool of its own, which this switches on.
        self.optimize_for_webserver(
            statement_timeout=600_000, pool_recycle=10, max_overflow=_UNLIMITED
        )


class _Runs(SqliteRunStorage):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._engine = create_engine(url, max_overflow=_UNLIMITED)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            yield connection

    def dispose(self) -> None:
        self._engine.dispose()


class _EventLog(SqliteEventLogStorage):
    def __init__(self, folder: str) -> None:
        # By file, with the most recently used last.
        self._engines: dict[str, Engine] = {}
        self._tables: set[str] = set()
        # Dagster watches a run's file, which does not change while a writer keeps it open.
        self._poller = SqlPollingEventWatcher(self)
        super().__init__(folder)

    def has_table(self, table_name: str) -> bool:
        if table_name not in self._tables and super().has_table(table_name):
            self._tables.add(table_name)
        return table_name in self._tables

    def watch(self, run_id: str, cursor: str | None, callback: EventHandlerFn) -> None:
        self._poller.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: EventHandlerFn) -> None:
        self._poller.unwatch_run(run_id, handler)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[Connection]:
        with self._db_lock:
            engine = self._engines.pop(shard, None) or self._open(shard)
            self._engines[shard] = engine
            if len(self._engines) > _MOST_OPEN_LOGS:
                self._engines.pop(next(iter(self._engines))).dispose()
            with engine.begin() as connection:
                yield connection

    def _open(self, shard: str) -> Engine:
        options = {"timeout": SQLITE_BUSY_TIMEOUT_SECONDS, "check_same_thread": False}
        url = self.conn_string_for_shard(shard)
        engine = create_engine(url, poolclass=StaticPool, connect_args=options)
        with engine.connect() as connection:
            # In WAL mode a power cut may then lose the last events, and cannot damage the file.
            connection.exec_driver_sql("PRAGMA synchronous = NORMAL")
        if shard not in self._initialized_dbs:
            self._initdb(engine)
            self._initialized_dbs.add(shard)
        return engine

    def dispose(self) -> None:
        self._poller.close()
        with self._db_lock:
            while self._engines:
                self._engines.popitem()[1].dispose()
