"""The released sets' names. This module imports nothing slow, as `n3c --help` needs it."""

from collections.abc import Mapping
from enum import StrEnum
from typing import TypeVar

TableT = TypeVar("TableT")


class SetName(StrEnum):
    LDS = "lds"
    SAFE_HARBOR = "safe_harbor"
    DATE_SHIFTED = "date_shifted"

    @property
    def label(self) -> str:
        labels = {"lds": "Limited Data Set", "safe_harbor": "Safe Harbor set"}
        return labels.get(self, "date-shifted set")


def flatten_sets(sets: Mapping[SetName, Mapping[str, TableT]]) -> dict[str, TableT]:
    """The tables of several sets as those of one dataset, named `<set>.<table>`."""
    return {f"{name}.{table}": rows for name in sets for table, rows in sets[name].items()}


def split_sets(tables: Mapping[str, TableT]) -> dict[SetName, dict[str, TableT]]:
    sets: dict[SetName, dict[str, TableT]] = {name: {} for name in SetName}
    for name, rows in tables.items():
        set_name, _, table = name.partition(".")
        sets[SetName(set_name)][table] = rows
    return sets
