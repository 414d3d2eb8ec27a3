"""Faults at the lake's writes, which are the only moments at which stored state changes."""

import errno
import os
import pickle
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

from n3c_assets.core.lake import LocalStore


@contextmanager
def at_write(number, fault, only="current/"):
    """Call `fault` just before the write with this number, from 1, among keys starting `only`."""
    put, numbers = LocalStore.put, count(1)

    def faulty_put(store, key, source):
        if key.startswith(only) and next(numbers) == number:
            fault()
        put(store, key, source)

    with patch.object(LocalStore, "put", faulty_put):
        yield


def full_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def killed_at_write(number, function, *arguments, only="current/"):
    """Run a function in a process that gets SIGKILL at that write. False if it ended before."""
    call = pickle.dumps((number, only, function, arguments))
    done = subprocess.run([sys.executable, "-m", __name__], input=call)
    assert done.returncode in (0, -signal.SIGKILL)
    return bool(done.returncode)


if __name__ == "__main__":
    number, only, function, arguments = pickle.load(sys.stdin.buffer)
    with at_write(number, lambda: os.kill(os.getpid(), signal.SIGKILL), only):
        function(*arguments)
