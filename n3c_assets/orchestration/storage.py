"""A Dagster instance that keeps its database connections open.

Dagster connects, and compiles the statement, anew for every query. That is half the time of a
small run. What is stored is the same as with Dagster's own classes.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import dagster as dg
from dagster._core.event_api import EventHandlerFn
from dagster._core.instance import InstanceRef
from dagster._core.storage.base_storage import DagsterStorage
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS, create_db_conn_string
from dagster._core.storage.sqlite_storage import DagsterSqliteStorage
from dagster._serdes import ConfigurableClassData
from sqlalchemy import Connection, Engine, StaticPool, create_engine

_MOST_OPEN_LOGS = 4
_UNLIMITED = -1


class PooledInstance(dg.DagsterInstance):
    """`dagster.yaml` names this class, so the UI, the daemon and every run use it."""

    @classmethod
    def config_schema(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def config_defaults(cls, base_dir: str) -> dict[str, Any]:
        config = json.dumps({"base_dir": base_dir}, ensure_ascii=False)
        storage = ConfigurableClassData(__name__, PooledSqlite.__name__, config)
        return {**InstanceRef.config_defaults(base_dir), "storage": storage}

    def __init__(self, **parts: Any) -> None:
        super().__init__(**parts)
        # PostgreSQL's storage has a pool of its own, which this switches on.
        self.optimize_for_webserver(
            statement_timeout=600_000, pool_recycle=10, max_overflow=_UNLIMITED
        )


class PooledSqlite(DagsterSqliteStorage):
    # Each tick of a sensor opens the storage, and would load all of Dagster's migrations to see
    # whether its tables exist.
    _has_tables: ClassVar[set[Path]] = set()

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData, config_value: Any) -> Self:
        return cls(config_value["base_dir"], inst_data)

    def __init__(self, base_dir: str, inst_data: ConfigurableClassData) -> None:
        home = Path(base_dir)
        runs, schedules = home / "history" / "runs.db", home / "schedules" / "schedules.db"
        if not (home in self._has_tables and runs.exists() and schedules.exists()):
            super().__init__(base_dir, inst_data)
            # This completes an index whose creation was cut short.
            self._event_log_storage.alembic_version()
            self._has_tables.add(home)
        self.base_dir, self._inst_data = base_dir, inst_data
        self._run_storage = _Runs(create_db_conn_string(str(runs.parent), runs.stem))
        self._schedule_storage = _Schedules(
            create_db_conn_string(str(schedules.parent), schedules.stem)
        )
        self._event_log_storage = _EventLog(str(home / "history" / "runs"))
        DagsterStorage.__init__(self)  # type: ignore[no-untyped-call, arg-type]


class _Pooled:
    _conn_string: str

    @cached_property
    def _engine(self) -> Engine:
        return create_engine(self._conn_string, max_overflow=_UNLIMITED)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            yield connection

    def dispose(self) -> None:
        self._engine.dispose()


class _Runs(_Pooled, SqliteRunStorage):
    pass


class _Schedules(_Pooled, SqliteScheduleStorage):
    pass


class _EventLog(SqliteEventLogStorage):
    def __init__(self, folder: str) -> None:
        # By file, with the most recently used last.
        self._engines: dict[str, Engine] = {}
        self._tables: set[str] = set()
        # Dagster watches a run's file, which does not change while a writer keeps it open.
        self._poller = SqlPollingEventWatcher(self)
        super().__init__(folder)
        self._initialized_dbs.add(INDEX_SHARD_NAME)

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
