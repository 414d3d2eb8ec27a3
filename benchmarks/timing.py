"""Timing whole processes."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Timing(NamedTuple):
    wall: float
    cpu: float
    peak_gb: float
    output: str


def timed(*command, status=0, **options):
    """Run a command. Peak memory is that of the process and its children together."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=output, **options)
        peak = ticks = 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if ticks % 20 == 0:
                with suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
            ticks += 1
            time.sleep(0.01)
        wall = time.perf_counter() - start
        _, wait_status, usage = ended
        if (code := os.waitstatus_to_exitcode(wait_status)) != status:
            raise subprocess.CalledProcessError(code, command)
        output.seek(0)
        # A child inherits our own high-water mark, so its figure counts only above that.
        if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            peak = max(peak, usage.ru_maxrss * 1024)
        return Timing(wall, usage.ru_utime + usage.ru_stime, peak / 1e9, output.read())


def timed_n3c(*arguments, **options):
    return timed(sys.executable, "-m", "n3c_assets", *arguments, **options)


def report(label, timing, baseline=None, target=""):
    ratio = f"{timing.wall / baseline.wall:6.2f} x baseline" if baseline else " " * 17
    print(
        f"{label:44} {timing.wall:7.2f} s  cpu {timing.cpu:7.2f} s  {timing.peak_gb:5.2f} GB  "
        f"{ratio}  {target}",
        flush=True,
    )
