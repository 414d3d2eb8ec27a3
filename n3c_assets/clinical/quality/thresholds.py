"""Reading DataQualityDashboard's threshold files as checks."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from n3c_assets.clinical.catalogue import TABLES, VOCABULARY_TABLES
from n3c_assets.clinical.quality.dqd_checks import SKIPPED_FIELD, dqd_checks, in_dqd_order
from n3c_assets.clinical.quality.rules import RULES, Check, Rule
from n3c_assets.core.archives import is_litter
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.core.tables import ColumnType, read_rows

_KEYS = {
    "table": ("cdmTableName",),
    "field": ("cdmTableName", "cdmFieldName"),
    "concept": ("cdmTableName", "cdmFieldName", "conceptId"),
}
_LOOKUPS_ONLY = VOCABULARY_TABLES.keys() - {"drug_strength"}
# Rules that `Yes` switches on, and the columns that give their argument.
_NAMED_COLUMNS = {
    "isForeignKey": ("fkTableName", "fkFieldName"),
    "sourceValueCompleteness": ("standardConceptFieldName",),
    "plausibleTemporalAfter": (
        "plausibleTemporalAfterTableName",
        "plausibleTemporalAfterFieldName",
    ),
    "plausibleStartBeforeEnd": ("plausibleStartBeforeEndFieldName",),
}
_SWITCH = dict.fromkeys(("yes", "y", "true"), True) | dict.fromkeys(("no", "n", "false", ""), False)
_ID_LIST = re.compile(r" *-?\d+( *, *-?\d+)* *", re.ASCII)
_RELATIVE_BOUNDS = {
    r"DATEADD\((?:dd|d|day),([+-]?\d{1,5}),GETDATE\(\)\)": "today",
    r"GETDATE\(\)([+-]\d{1,5})?": "today",
    r"YEAR\(GETDATE\(\)\)([+-]\d{1,4})?": "year",
}


def checks_for(project: Project, version: str, folder: Path | None) -> list[Check]:
    """DQD's checks. Each threshold file in `folder` replaces the default ones of its level."""
    files = _find_files(folder, version) if folder else {}
    checks = [check for check in dqd_checks(version) if check.rule.scope not in files]
    for scope, path in files.items():
        checks += _read(project, scope, path)
    return in_dqd_order({check.id: check for check in checks}.values()) if files else checks


def _find_files(folder: Path, version: str) -> dict[str, Path]:
    if not folder.is_dir():
        raise InputError(f"quality.thresholds names {folder}, which is no folder.", "Correct it.")
    # DQD's own folder also has files for other versions of the CDM, and for its unit tests.
    unwanted = re.compile(rf"^unittest_|(?<![\d.])(?!{re.escape(version)})(5\.[2-5]|6\.0)")
    paths = (p for p in sorted(folder.iterdir()) if p.is_file() and not is_litter(p.name))
    names = [path for path in paths if not unwanted.search(path.name)]
    files: dict[str, Path] = {}
    for scope in _KEYS:
        found = [path for path in names if scope in path.name.lower()]
        if len(found) > 1:
            raise InputError(
                f"Both {found[0].name} and {found[1].name} could be the {scope} thresholds.",
                "Keep one of them in the folder.",
            )
        files |= dict.fromkeys([scope], found[0]) if found else {}
    if not files:
        raise InputError(
            f"{folder} holds no threshold file for CDM {version}.",
            f"Name them as DQD does, such as OMOP_CDMv{version}_Field_Level.csv.",
        )
    return files


def _read(project: Project, scope: str, path: Path) -> Iterator[Check]:
    rules = [rule for rule in RULES.values() if rule.origin == "dqd" and rule.scope == scope]
    texts = [rule.name + ending for rule in rules for ending in ("", "Notes")]
    texts += [name for names in _NAMED_COLUMNS.values() for name in names]
    types = dict.fromkeys([*_KEYS[scope], *texts], ColumnType.TEXT)
    types |= dict.fromkeys(["conceptId", "unitConceptId"], ColumnType.ID)
    types |= {f"{rule.name}Threshold": ColumnType.FLOAT for rule in rules}
    with project.connect() as connection, project.lake.scratch() as scratch:
        rows = read_rows(connection, path, scratch, types, _KEYS[scope])
    if not rows:
        raise InputError(
            f"{path.name} has no rows, which would switch off every {scope} check.",
            "Fill it, or remove it to keep the default checks.",
        )
    for row in rows:
        cells = {name: (row[name] or "").strip() for name in types if "Threshold" not in name}
        try:
            yield from _row_checks(rules, cells, row)
        except ValueError as error:
            raise InputError(
                f"{path.name} line {row['_line']}: {error}.", "Correct that row."
            ) from None


def _row_checks(
    rules: list[Rule], cells: Mapping[str, str], numbers: Mapping[str, Any]
) -> Iterator[Check]:
    table, field = cells["cdmTableName"].lower(), cells.get("cdmFieldName", "").lower().strip('"')
    if table in _LOOKUPS_ONLY or (table, field) == SKIPPED_FIELD:
        return
    for rule in rules:
        threshold = numbers[f"{rule.name}Threshold"]
        argument = _argument(rule.name, cells, threshold)
        if argument is None:
            continue
        if table not in TABLES:
            raise ValueError(f"{table!r} is no table of the CDM")
        if threshold is not None and not 0 <= threshold <= 100:
            raise ValueError(f"{rule.name}Threshold is no percentage from 0 to 100")
        concept = unit = ""
        if rule.scope == "concept":
            concept = _ids(cells["conceptId"], "conceptId")
            unit = cells["unitConceptId"]
        note = cells[f"{rule.name}Notes"]
        yield Check(rule, table, field, concept, argument, threshold, note, unit)


def _argument(rule: str, cells: Mapping[str, str], threshold: float | None) -> str | None:
    """The check's argument, or None if the row does not switch the rule on."""
    cell = cells[rule]
    match rule:
        case "cdmTable" | "cdmField":
            return ""
        case "cdmDatatype":
            # DQD checks no column whose type is written `Integer`, and results must compare.
            return "" if cell == "integer" else None
        case "fkDomain" | "fkClass":
            return cell if cell and _is_on(cells, "isForeignKey") else None
        case "plausibleValueLow" | "plausibleValueHigh":
            return _bound(cell, rule) if cell else None
        case "plausibleGender" | "plausibleGenderUseDescendants":
            if cell.title() not in ("", "Male", "Female"):
                raise ValueError(f"{rule} is neither Male nor Female")
            return cell.title() or None
        case "plausibleUnitConceptIds":
            return None if threshold is None else _ids(cell, rule)
    if not _is_on(cells, rule):
        return None
    return ".".join(cells[name].lower() for name in _NAMED_COLUMNS.get(rule, ()))


def _is_on(cells: Mapping[str, str], column: str) -> bool:
    if cells[column].lower() not in _SWITCH:
        raise ValueError(f"{column} is neither Yes nor No")
    return _SWITCH[cells[column].lower()]


def _ids(cell: str, column: str) -> str:
    if not _ID_LIST.fullmatch(cell):
        raise ValueError(f"{column} is no list of concept ids")
    return cell


def _bound(cell: str, column: str) -> str:
    """A number, a date, `today+N` or `year+N`, from DQD's SQL for it."""
    text = cell.replace(" ", "").strip("'")
    for pattern, base in _RELATIVE_BOUNDS.items():
        if found := re.fullmatch(pattern, text, re.IGNORECASE):
            return f"{base}{int(found[1] or 0):+}"
    with suppress(ValueError):
        if "'" in cell or text.count("-") == 2:
            return date.fromisoformat(text).isoformat()
    if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d\d?)?", text, re.ASCII):
        raise ValueError(
            f"{column} is not a number, a date as '19500101', DATEADD(dd,N,GETDATE()) or "
            "YEAR(GETDATE())+N"
        )
    return text
