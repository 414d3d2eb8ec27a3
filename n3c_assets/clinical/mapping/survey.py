"""The first pass over a submission: which codes, concepts and units each part holds."""

from typing import NamedTuple

from n3c_assets.clinical.sources.model import Source
from n3c_assets.clinical.sources.parts import Events, Rows
from n3c_assets.core.engine import describe
from n3c_assets.core.lake import Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import literal, union_all
from n3c_assets.core.tasks import run_tasks

# Source concepts are meant to be non-standard, and the others here name a link's table.
_NEVER_REMAPPED = ("source_concept_id", "field_concept_id")


class Surveyed(NamedTuple):
    part: Rows | Events
    columns: dict[str, str]
    # Further columns whose concepts the site chose. The survey lists their values as `others`.
    concept_columns: list[str]

    def code_key(self, prefix: str = "") -> dict[str, str]:
        """The SQL for what decides an event's route, as far as it varies between rows."""
        key = {
            "implied_table": f"coalesce({prefix}implied_table, '')",
            "system": f"coalesce({prefix}system, '')",
            "code": f"{prefix}code",
            "concept_id": f"coalesce({prefix}concept_id, 0)",
        }
        return {name: sql for name, sql in key.items() if name in self.columns}


class _Task(NamedTuple):
    source: Source
    parts: dict[int, Rows | Events]


def survey(
    project: Project, source: Source, parts: list[Rows | Events]
) -> tuple[list[Surveyed], list[Table]]:
    """Describe the parts, and count their rows by `part`, the position in that list."""
    names = sorted({part.source_table for part in parts}, key=lambda n: -source.sent[n].rows_read)
    tasks = [
        _Task(source, {n: part for n, part in enumerate(parts) if part.source_table == name})
        for name in names
    ]
    results = run_tasks(project, _survey_table, tasks, label="Collecting codes")
    described = {n: part for found, _ in results for n, part in found.items()}
    return [described[n] for n in range(len(parts))], [table for _, table in results if table]


def _survey_table(project: Project, task: _Task) -> tuple[dict[int, Surveyed], Table | None]:
    source, described, queries = task.source, {}, []
    remaps = source.model.sends_concepts and source.vocabulary is not None
    with project.connect() as connection:
        for number, part in task.parts.items():
            columns = {}
            if remaps or isinstance(part, Events):
                columns = describe(connection, source.bound(project.lake, connection, part.query))
            chosen = [n for n in columns if n.endswith("_concept_id") and remaps]
            others = [name for name in chosen if not name.endswith(_NEVER_REMAPPED)]
            described[number] = Surveyed(part, columns, others)
            if others or isinstance(part, Events):
                queries.append(_counts(number, described[number]))
        if not queries:
            return described, None
        work = source.site.dataset("work")
        return described, project.lake.write_table(connection, work, union_all(queries))


def _counts(number: int, surveyed: Surveyed) -> str:
    part = surveyed.part
    values = {"implied_table": literal(part.table), "system": "''"} | surveyed.code_key()
    values |= {n: n for n in ("unit_source_value", "answer_code") if n in surveyed.columns}
    if "unit_source_value" in values and "unit_concept_id" in surveyed.columns:
        values["unit_source_value"] = "if(unit_concept_id <> 0, NULL, unit_source_value)"
    types = dict.fromkeys(
        ("implied_table", "system", "code", "unit_source_value", "answer_code"), "VARCHAR"
    ) | {"concept_id": "BIGINT"}
    values.setdefault("concept_id", "0")
    grouped = [f"({values.get(name, 'NULL')})::{kind} AS {name}" for name, kind in types.items()]
    others = surveyed.concept_columns
    return f"""SELECT {number} AS part, {isinstance(part, Events)} AS is_event,
            {", ".join(types)}, [{", ".join(others)}]::BIGINT[] AS others, rows
        FROM (SELECT {", ".join([*grouped, *others])}, count(*) AS rows
            FROM ({part.query}) GROUP BY ALL)"""
