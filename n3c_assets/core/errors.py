"""Errors that a user can act on. Their messages never hold patient values or secrets."""

from collections.abc import Iterator
from contextlib import contextmanager


class N3cError(Exception):
    """A failure with a known cause, shown as one message and no traceback."""

    exit_status = 2

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


class InputError(N3cError):
    """The input, the settings or the call is unusable. A retry cannot help."""


class UnavailableError(N3cError):
    """A server, the disk or memory failed. A retry can help."""


class DidNotPassError(N3cError):
    """The data was read and did not pass."""

    exit_status = 1


@contextmanager
def named_after(name: object) -> Iterator[None]:
    """Put an input's name before what is wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error.cause}", error.remedy) from None


@contextmanager
def cluster_extra(feature: str) -> Iterator[None]:
    """Around the import of packages that are optional."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{feature} needs the package {error.name}.", "Install n3c-assets[cluster]."
        ) from None
