"""Opening a Dagster instance whose SQLite event log keeps its connections open."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import dagster as dg
import yaml
from dagster._core.instance import InstanceRef
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from sqlalchemy import Connection, Engine, StaticPool, create_engine

_MOST_OPEN_FILES = 4


def open_instance(home: Path) -> dg.DagsterInstance:
    """The instance in `home`, with the pooled log unless `dagster.yaml` chooses a storage."""
    configured = yaml.safe_load((home / "dagster.yaml").read_bytes()) or {}
    folder = {"base_dir": str(home / "history" / "runs")}
    pooled = {"module": __name__, "class": PooledEventLog.__name__, "config": folder}
    is_default = not configured.keys() & {"storage", "event_log_storage"}
    overrides = {"event_log_storage": pooled} if is_default else {}
    return dg.DagsterInstance.from_ref(InstanceRef.from_dir(str(home), overrides=overrides))


class PooledEventLog(SqliteEventLogStorage):
    """Dagster opens the file and compiles the statement anew for every query.

    That is half the time of a small run. The files are the same as with Dagster's own class.
    """

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    @cached_property
    def _engines(self) -> dict[str, Engine]:
        """By file, with the most recently used last."""
        return {}

    @contextmanager
    def _connect(self, shard: str) -> Iterator[Connection]:
        with self._db_lock:
            engine = self._engines.pop(shard, None) or self._open(shard)
            self._engines[shard] = engine
            if len(self._engines) > _MOST_OPEN_FILES:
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
        super().dispose()
        with self._db_lock:
            while self._engines:
                self._engines.popitem()[1].dispose()
