"""A writer in a process of its own, which may be killed just before one of its store's writes."""

import multiprocessing
import os
import signal
import sqlite3
from itertools import count

from pymongo import monitoring

from n3c_assets.biomarkers import validation
from n3c_assets.biomarkers.pipeline import assign_files
from n3c_assets.core.tasks import forgo_pandas

# Forking from a server that has imported the product saves a second for each writer.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([__name__, "n3c_assets.biomarkers.stores.mongodb"])


_WRITES = ("insert", "update", "delete", "createIndexes", "COMMIT")


class _Killer(monitoring.CommandListener):
    def __init__(self, at_write):
        self._countdown = count(at_write - 1, -1)

    def started(self, event):
        self.before(event.command_name)

    def before(self, command):
        if command in _WRITES and next(self._countdown) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def succeeded(self, event):
        pass

    failed = succeeded


def _write(project, path, batch_records, killed_at_write, barrier):
    validation.BATCH_RECORDS = batch_records
    forgo_pandas()
    killer, connect = _Killer(killed_at_write), sqlite3.connect
    monitoring.register(killer)

    def traced(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_trace_callback(killer.before)
        return database

    sqlite3.connect = traced
    if barrier:
        barrier.wait()
    assign_files(project, [path], project.home / "out")


def run_writers(jobs, batch_records, killed_at_write=0):
    """Start one writer for each project and file, all at once, and return their exit codes."""
    barrier = _PROCESSES.Barrier(len(jobs)) if len(jobs) > 1 else None
    options = (batch_records, killed_at_write, barrier)
    writers = [_PROCESSES.Process(target=_write, args=(*job, *options)) for job in jobs]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    return [writer.exitcode for writer in writers]
