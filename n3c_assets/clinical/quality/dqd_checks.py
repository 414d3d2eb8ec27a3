"""DataQualityDashboard's default checks, generated from the catalogue.

Columns, keys and links give the structural checks. `quality/dqd_checks.csv` gives the others, and
the few places where DQD departs from the CDM's structure.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product

from n3c_assets.clinical.catalogue import TABLES, Column, catalogue_rows
from n3c_assets.clinical.quality.rules import RULES, Check
from n3c_assets.core.tables import ColumnType

_ORDER = {name: position for position, name in enumerate(RULES)}
# DQD passes over this column, as its name is a keyword of SQL.
SKIPPED_FIELD = ("note_nlp", "offset")


def columns_of(table: str, version: str) -> dict[str, Column]:
    """A table's columns under their names in one version of the CDM."""
    columns = TABLES[table].cdm_columns
    if version == "5.3":
        return {column.name_in_5_3: column for column in columns.values() if column.name_in_5_3}
    return columns


def in_dqd_order(checks: Iterable[Check]) -> list[Check]:
    return sorted(
        checks, key=lambda c: (_ORDER[c.rule.name], c.table if c.rule.scope == "field" else "")
    )


def dqd_checks(version: str) -> list[Check]:
    checks = list(_listed(version))
    structural = [
        check
        for table in checks
        if table.rule.name == "cdmTable" and table.argument != "no fields"
        for name, column in columns_of(table.table, version).items()
        if (table.table, name) != SKIPPED_FIELD
        for check in _structural(table.table, name, column)
    ]
    off = {check[:3] for check in checks if check.argument == "off"}
    return in_dqd_order(check for check in structural + checks if check[:3] not in off)


def _listed(version: str) -> Iterator[Check]:
    for row in catalogue_rows("quality/dqd_checks.csv"):
        if row["only_in"] in ("", version):
            yield from _expanded(row)


def _expanded(row: Mapping[str, str]) -> Iterator[Check]:
    threshold = float(row["threshold"]) if row["threshold"] else None
    lists = (row[name].split(";") for name in ("tables", "fields", "concepts"))
    for table, field, concept in product(*lists):
        yield Check(RULES[row["rule"]], table, field, concept, row["argument"], threshold)


def _structural(table: str, name: str, column: Column) -> Iterator[Check]:
    def check(rule: str, threshold: float | None = 0, argument: str = "") -> Check:
        return Check(RULES[rule], table, name, "", argument, threshold)

    yield check("cdmField", None)
    yield check("measureValueCompleteness", 0 if column.required else 100)
    if column.required:
        yield check("isRequired")
    if column.type is ColumnType.INTEGER:
        yield check("cdmDatatype")
    if column.is_key:
        yield check("isPrimaryKey")
    if column.link:
        yield check("isForeignKey", 0, f"{column.link}.{column.link}_id")
