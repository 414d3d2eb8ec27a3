"""The running process: its user, and its garbage collector."""

import gc
import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container's user often has a number and no name.
        return f"user{os.getuid()}"


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work on many rows. They hold no cycles, and looking for some takes up to a third."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
