"""Tasks that show what a worker has, apart from the tests so that workers import little."""

import hashlib
import os
import time

from n3c_assets.core.errors import InputError
from n3c_assets.core.settings import DropSettings
from n3c_assets.core.tasks import run_tasks


def whereabouts(project, item):
    time.sleep(0.2)
    return item, os.getpid(), project.home, project.settings(DropSettings).poll_seconds


def nap(project, seconds):
    started = time.time()
    time.sleep(seconds)
    return started, os.getpid()


def secret_digest(project, name):
    secret = project.secret(name)
    return secret and hashlib.sha256(secret.get_secret_value().encode()).hexdigest()


def nested(project, count):
    return {found[1] for found in run_tasks(project, whereabouts, range(count), label="")}


class StubbornError(Exception):
    """It cannot be unpickled."""

    def __init__(self, *, value):
        super().__init__(value)


def fail(project, kind):
    raise {
        "ours": InputError("It is wrong.", "Mend it."),
        "python": KeyError("patient-value"),
        "stubborn": StubbornError(value="patient-value"),
    }[kind]
