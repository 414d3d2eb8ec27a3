"""The findings behind the database's asset checks."""

from typing import Any, NamedTuple

from n3c_assets.acedb.output import qa
from n3c_assets.acedb.rows import OWN
from n3c_assets.acedb.store.database import DATASET, Database, open_database
from n3c_assets.core.findings import LINES_SHOWN, Balance, Finding
from n3c_assets.core.project import Project
from n3c_assets.core.text import counted


class Checked(NamedTuple):
    balances: list[Balance]
    classes: list[dict[str, Any]]
    # By the name of the check.
    findings: dict[str, list[Finding]]


def run_checks(project: Project) -> Checked:
    names = ("class_counts", "dangling_references", "no_temp_ids")
    if project.lake.current(DATASET) is None:
        return Checked([], [], {name: [] for name in names})
    with open_database(project) as database:
        classes = qa.class_counts(database)
        findings = (_class_counts(database), _dangling(database, classes), _temp_ids(database))
        return Checked(qa.balances(database), classes, dict(zip(names, findings, strict=True)))


def _class_counts(database: Database) -> list[Finding]:
    """The objects that each class's dumps defined, as counted in the log, against those stored."""
    stored = dict(
        database.rows(
            f"SELECT class, count(DISTINCT key) FROM _names WHERE origin = {OWN} GROUP BY class"
        )
    )
    short = [
        Finding(
            severity="error",
            rule="class_counts",
            table=name,
            message=f"A dump defined {count:,} objects, and {stored.get(name, 0):,} are stored.",
            remedy="Please report this fault.",
        )
        for name, count in database.state.defined.items()
        if stored.get(name, 0) < count
    ]
    refused = database.rows(f"""SELECT file, count(*), list(line ORDER BY line)[:{LINES_SHOWN}]
        FROM _quarantine GROUP BY file ORDER BY file""")
    return short + [
        Finding(
            severity="warn",
            rule="quarantined",
            file=file,
            lines=tuple(lines),
            count=count,
            message=f"{counted(count, 'line')} did not fit the models, so data may be missing.",
            remedy="See quarantine.rows, then correct the file or the models and import it again.",
        )
        for file, count, lines in refused
    ]


def _dangling(database: Database, classes: list[dict[str, Any]]) -> list[Finding]:
    findings = [
        Finding(
            severity="warn",
            rule="dangling_references",
            table=row["class"],
            count=row["dangling"],
            message=f"{counted(row['dangling'], 'object')} referred to, with no paragraph.",
            remedy="Import that class's dump. They are in ace.objects WHERE NOT has_paragraph.",
        )
        for row in classes
        if row["dangling"]
    ]
    if broken := qa.broken_references(database):
        message = f"{counted(broken, 'current fact')} about something that does not exist."
        remedy = "Please report this fault."
        findings.append(Finding(severity="error", rule="broken", message=message, remedy=remedy))
    return findings


def _temp_ids(database: Database) -> list[Finding]:
    left = qa.leftover_temp_ids(database)
    message, remedy = f"{counted(left, 'temp ID')} left.", "Run `n3c ace excise`."
    return [Finding(severity="warn", rule="no_temp_ids", message=message, remedy=remedy)] * bool(
        left
    )
