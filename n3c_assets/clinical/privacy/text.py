"""Which text may be released: codes of the vocabulary, value sets and the operator's list."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from n3c_assets.clinical import mapping
from n3c_assets.clinical.catalogue import CLINICAL_TABLES, Privacy
from n3c_assets.clinical.privacy.layout import columns_of, filled_columns, stored_rows
from n3c_assets.clinical.privacy.rules import Rule, one_of
from n3c_assets.clinical.vocabulary import Vocabulary
from n3c_assets.core.engine import Connection
from n3c_assets.core.files import shipped_rows
from n3c_assets.core.lake import Lake, Table
from n3c_assets.core.sql import identifier, literal, literals

NOT_ALLOWED = "text that is not on the allow-list"


class JudgedText(NamedTuple):
    # The `mark` of each value that passes in a column where others do not.
    marks: Table
    # By table and column, where any value is refused: whether others pass.
    refused: dict[tuple[str, str], bool]

    def rules(self, lake: Lake, table: str, column: str) -> list[Rule]:
        if (table, column) not in self.refused:
            return []
        when = f"{identifier(column)} IS NOT NULL"
        if self.refused[table, column]:
            when += f" AND {_mark(table, column)} NOT IN (FROM {lake.scan(self.marks)})"
        return [Rule(NOT_ALLOWED, when)]


@cache
def _value_sets() -> dict[str, list[str]]:
    rows = shipped_rows(__file__, "value_sets.csv")
    return {row["column"]: row["values"].lower().split("|") for row in rows}


def _mapping_words(name: str, column: str) -> list[str]:
    """The words that the source models define, from one of the tables that map them."""
    rows = shipped_rows(mapping.__file__, name)
    return sorted({word for row in rows for word in row[column].split("|")})


def outside_value_set(column: str) -> str:
    """A condition for text that is none of the few words that we ship for its column."""
    name, values = identifier(column), _value_sets().get(column)
    return f"lower(trim({name})) NOT IN ({literals(values)})" if values else f"{name} IS NOT NULL"


def _own_concepts(table: str, column: str) -> list[str]:
    stem = column.removesuffix("_source_value")
    names = (f"{stem}_source_concept_id", f"{stem}_concept_id")
    return [name if name in CLINICAL_TABLES[table].columns else "NULL::BIGINT" for name in names]


def _mark(table: str, column: str) -> str:
    values = ", ".join([identifier(column), *_own_concepts(table, column)])
    return f"hash({literal(f'{table}.{column}')}, {values})"


def find_refused_text(
    connection: Connection,
    lake: Lake,
    tables: Mapping[str, Table],
    vocabulary: Vocabulary | None,
    listed: tuple[str, ...],
) -> dict[tuple[str, str], bool]:
    """Judge each distinct text once, into the table `judged`. See `JudgedText.refused`."""
    sent = ["SELECT '', '', '', 0::BIGINT, 0::BIGINT, 0::UBIGINT LIMIT 0"]
    for name, table in tables.items():
        filled = filled_columns(lake, table)
        for column in (c.name for c in columns_of(name, Privacy.CODE, Privacy.STATE)):
            if column in filled:
                values = ", ".join([identifier(column), *_own_concepts(name, column)])
                sent.append(
                    f"""SELECT {literal(name)}, {literal(column)}, *, {_mark(name, column)}
                    FROM (SELECT DISTINCT {values} FROM {stored_rows(lake, table)}
                        WHERE {identifier(column)} IS NOT NULL)"""
                )
    words = [f"{column}={value}" for column, values in _value_sets().items() for value in values]
    is_code = "false"
    connection.execute(
        f"""CREATE TABLE sent AS FROM ({" UNION ALL ".join(f"({query})" for query in sent)})
            AS sent (table_name, column_name, text, source_concept, concept, mark)"""
    )
    if vocabulary and len(sent) > 1:
        is_code = f"mark IN ({_codes(vocabulary.scan(lake, 'concept'))})"
    connection.execute(
        f"""CREATE TABLE judged AS SELECT table_name, column_name, mark,
            column_name || '=' || lower(trim(text)) IN ({one_of(words)})
            OR column_name LIKE '%source_value'
                AND lower(trim(text)) IN ({one_of(_mapping_words("value_sets.csv", "values"))})
            OR lower(trim(text)) IN ({one_of(listed)})
            OR {is_code} AS passes
        FROM sent"""
    )
    found = connection.execute(
        """SELECT table_name, column_name, bool_or(passes) FROM judged
        GROUP BY ALL HAVING NOT bool_and(passes)"""
    ).fetchall()
    return {(table, column): some_pass for table, column, some_pass in found}


def _codes(concepts: str) -> str:
    """The marks of texts that are codes, alone or after their vocabulary's name and a colon.

    A record number can equal a code by chance, so a code that is mostly digits passes only in a
    row that has its concept. A few digits after a letter, as in ICD-10, identify nobody.
    """
    return f"""SELECT mark FROM (
            SELECT *, '' AS prefix, text AS code FROM sent UNION ALL
            SELECT *, split_part(text, ':', 1), text[strpos(text, ':') + 1:] FROM sent
            WHERE contains(text, ':'))
        JOIN {concepts} ON replace(concept_code, '.', '') = replace(code, '.', '')
        WHERE column_name <> 'state' AND code IN (concept_code, replace(concept_code, '.', ''))
            AND (lower(prefix) IN ('', lower(vocabulary_id))
                OR lower(prefix) IN ({one_of(_mapping_words("code_systems.csv", "names"))}))
            AND (concept_id IN (source_concept, concept)
                OR NOT regexp_matches(code, '^[^A-Za-z]*[0-9][^A-Za-z]*$|[0-9]{{6}}'))"""


def store_marks(connection: Connection, lake: Lake, dataset: str, is_needed: bool) -> Table:
    """Store what `find_refused_text` let pass."""
    if not is_needed:
        return Table(columns={"mark": "UBIGINT"})
    return lake.write_table(connection, dataset, "SELECT mark FROM judged WHERE passes")
