"""Writing users' text into SQL so that it stays text."""

from collections.abc import Iterable
from os import PathLike


def literal(text: str | PathLike[str]) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def literals(texts: Iterable[str | PathLike[str]]) -> str:
    return ", ".join(map(literal, texts))


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def identifiers(names: Iterable[str]) -> str:
    return ", ".join(map(identifier, names))


def file_literal(path: str | PathLike[str]) -> str:
    """A path for DuckDB's readers, which would take `*`, `?` and `[` in it as a pattern."""
    return literal("".join(f"[{sign}]" if sign in "*?[" else sign for sign in str(path)))


def union_all(queries: Iterable[str]) -> str:
    return " UNION ALL BY NAME ".join(f"({query})" for query in queries)
