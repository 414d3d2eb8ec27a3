"""Users' own checks, from `[[quality.checks]]`."""

import re
from collections.abc import Iterator

import duckdb

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.quality.counts import Count, Measured
from n3c_assets.clinical.quality.database import NO_VOCABULARY, Database
from n3c_assets.clinical.quality.rules import FIRST_GATE_RULES, RULES, Check, Rule
from n3c_assets.clinical.quality.settings import QualitySettings
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.core.settings import nearest

# These are raised before any row is read, so their messages quote no patient value.
_FAULTS_OF_THE_TEXT = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)
_READS_VOCABULARY = re.compile(r"\b(from|join)\s+(concept\w*|vocabulary|drug_strength)\b", re.I)


def sql_checks(settings: QualitySettings) -> Iterator[Check]:
    taken = {name.lower() for name in (*RULES, *FIRST_GATE_RULES)}
    for own in settings.checks:
        table = own.table.lower()
        if table not in CLINICAL_TABLES:
            raise InputError(
                f"The check {own.name} names no OMOP table{nearest(table, CLINICAL_TABLES)}.",
                "Correct it under [[quality.checks]] in n3c.toml.",
            )
        if own.name.lower() in taken:
            raise InputError(f"Two rules are named {own.name}.", "Rename yours in n3c.toml.")
        taken.add(own.name.lower())
        rule = Rule(
            own.name, "custom", "table", own.category, own.name, own.meaning, own.remedy, own.level
        )
        # The line ends close any comment in the user's text.
        argument = f"({own.among}\n)\0({own.where}\n)"
        yield Check(rule, table, argument=argument, threshold=own.threshold)


def measure_sql_check(project: Project, task: tuple[Database, Check]) -> Measured:
    """Each runs alone, so that a fault in one stops no other check."""
    database, check = task
    among, where = check.argument.split("\0")
    rows_query = Count(check.table, f"{among} AND {where}").rows_query
    query = f"SELECT count_if({where}), count(*) FROM {check.table} AS t WHERE {among}"
    if not database.has_vocabulary and _READS_VOCABULARY.search(query):
        return Measured(error=NO_VOCABULARY, query=rows_query)
    with project.connect() as connection:
        named = database.tables.keys() & re.findall(r"\w+", query.lower())
        database.create_views(project.lake, connection, named)
        try:
            if len(connection.extract_statements(query)) != 1:
                return Measured(error="Its SQL is more than one condition.", query=rows_query)
            violated, denominator = connection.execute(query).fetchall()[0]
        except _FAULTS_OF_THE_TEXT as error:
            return Measured(error=f"{str(error).splitlines()[0].rstrip('.!')}.", query=rows_query)
        except duckdb.OperationalError:
            raise
        except duckdb.Error as error:
            return Measured(error=f"Its SQL failed with {type(error).__name__}.", query=rows_query)
    return Measured(violated or 0, denominator, "", "" if denominator else "No rows.", rows_query)
