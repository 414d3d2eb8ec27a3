"""Adding the harmonised value and unit to a site's measurements."""

from collections import defaultdict

from n3c_assets.clinical.mapping.planning import Plan
from n3c_assets.clinical.sources.parts import Rows
from n3c_assets.clinical.units.inference import SAMPLE_SIZE, Group, infer_units
from n3c_assets.clinical.units.variables import Variables
from n3c_assets.core.engine import Connection, create_table, describe
from n3c_assets.core.findings import Finding
from n3c_assets.core.project import Project
from n3c_assets.core.sql import union_all
from n3c_assets.core.text import counted

_FORMULAS = dict.fromkeys(("concept_id", "unit_id", "harmonized_unit"), "BIGINT")
_FORMULAS |= dict.fromkeys(("shift", "factor", "lowest", "highest"), "DOUBLE")
_INFERRED = {"concept_id": "BIGINT", "label_id": "BIGINT", "label": "VARCHAR", "unit_id": "BIGINT"}
_UNIT_COLUMNS = {"unit_concept_id": "BIGINT", "unit_source_value": "VARCHAR"}


def harmonise(project: Project, plan: Plan, variables: Variables) -> Plan:
    source, lake, work = plan.source, project.lake, plan.source.site.dataset("work")
    parts = {n: rows for n, rows in enumerate(plan.rows) if rows.table == "measurement"}
    if not parts:
        return plan
    with project.connect() as connection:
        queries = {}
        for number, rows in parts.items():
            columns = describe(connection, source.bound(lake, connection, rows.query))
            if "value_as_number" in columns:
                absent = (
                    f", NULL::{t} AS {n}" for n, t in _UNIT_COLUMNS.items() if n not in columns
                )
                queries[number] = f"SELECT *{''.join(absent)} FROM ({rows.query})"
        if not queries:
            return plan
        values = union_all(
            f"""SELECT measurement_concept_id AS concept_id, value_as_number AS value,
                coalesce(unit_concept_id, 0) AS unit_id, unit_source_value FROM ({query})"""
            for query in queries.values()
        )
        used = f"SELECT DISTINCT concept_id, unit_id FROM ({values}) WHERE value IS NOT NULL"
        pairs = [p for p in connection.execute(used).fetchall() if p[0] in variables.of_concept]
        inferred = _infer(connection, values, pairs, variables)
        formulas = [
            (concept, unit, variable.unit, *variable.formulas[unit], *variable[1:3])
            for concept, unit in {*pairs, *((group.concept_id, unit) for group, unit in inferred)}
            if unit in (variable := variables.by_name[variables.of_concept[concept]]).formulas
        ]
        create_table(connection, "unit_formulas", _FORMULAS, formulas)
        create_table(connection, "inferred_units", _INFERRED, [(*g[:3], u) for g, u in inferred])
        for name in ("unit_formulas", "inferred_units"):
            source = source.with_lookup(name, lake.write_table(connection, work, f"FROM {name}"))
    rewritten = [
        _harmonised(rows, queries[n], bool(inferred)) if n in queries else rows
        for n, rows in enumerate(plan.rows)
    ]
    findings = [*plan.findings, *_findings(inferred, variables)]
    return plan._replace(source=source, rows=rewritten, findings=findings)


def _infer(
    connection: Connection, values: str, pairs: list[tuple[int, int]], variables: Variables
) -> list[tuple[Group, int]]:
    names = variables.of_concept
    lacking = {names[c] for c, unit in pairs if unit in variables.by_name[names[c]].missing_units}
    concepts = sorted({concept for concept, _ in pairs if names[concept] in lacking})
    if not concepts:
        return []
    quantiles = [(n + 0.5) / SAMPLE_SIZE for n in range(SAMPLE_SIZE)]
    query = f"""SELECT concept_id, unit_id, coalesce(unit_source_value, ''), count(*),
            quantile_disc(value, {quantiles})
        FROM ({values}) WHERE value IS NOT NULL AND concept_id IN {concepts}
        GROUP BY ALL HAVING count(*) > 1 ORDER BY 1, 2, 3"""
    groups = defaultdict(list)
    for group in map(Group._make, connection.execute(query).fetchall()):
        groups[names[group.concept_id]].append(group)
    return [pair for name in groups for pair in infer_units(variables.by_name[name], groups[name])]


def _harmonised(rows: Rows, query: str, infers: bool) -> Rows:
    unit = "coalesce(inferred.unit_id, unit_concept_id)" if infers else "unit_concept_id"
    inferred = """LEFT JOIN sent.inferred_units AS inferred
        ON inferred.concept_id = measurement_concept_id AND label_id = coalesce(unit_concept_id, 0)
        AND label = coalesce(unit_source_value, '')"""
    # Rounding keeps a value that is on a bound from slipping past it.
    value = "round((value_as_number + shift) * factor, 10)"
    harmonised = f"""SELECT measured.*, {unit} AS unit_concept_id_or_inferred_unit_concept_id,
            CASE WHEN {value} BETWEEN lowest AND highest THEN {value} END
                AS harmonized_value_as_number,
            CASE WHEN {value} BETWEEN lowest AND highest THEN harmonized_unit END
                AS harmonized_unit_concept_id
        FROM ({query}) AS measured {inferred if infers else ""}
        LEFT JOIN sent.unit_formulas AS formula
            ON formula.concept_id = measurement_concept_id AND formula.unit_id = {unit}"""
    return rows._replace(query=harmonised)


def _findings(inferred: list[tuple[Group, int]], variables: Variables) -> list[Finding]:
    return [
        Finding(
            severity="info",
            rule="inferred_units",
            message=f"{counted(group.rows, 'value')} of {variables.of_concept[group.concept_id]} "
            f"had no unit, and unit concept {unit} was inferred from their distribution.",
            table="measurement",
            count=group.rows,
        )
        for group, unit in inferred
    ]
