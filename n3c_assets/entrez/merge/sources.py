"""What one database or saved table says, under names that all of them share.

`fields.tsv` gives each field as SQL over `{columns}` of a flat table. The first with a value wins,
and one whose columns are absent is passed over.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from n3c_assets.core.engine import Connection, records
from n3c_assets.core.files import shipped_rows
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Lake, Table
from n3c_assets.core.sql import identifier, identifiers, literal
from n3c_assets.entrez.accessions import PATTERNS
from n3c_assets.entrez.merge.measures import respelled
from n3c_assets.entrez.tables import MAIN

_COLUMN = re.compile(r"\{(\w+)\}")
ACCESSION_FIELDS = {
    {"sample": "sra_sample", "study": "sra_study"}.get(kind, kind): pattern
    for kind, pattern in PATTERNS.items()
    if kind != "submission"
}
# Columns of run tables that describe files and bookkeeping, not samples.
_NOT_ATTRIBUTES = re.compile(
    r"_.*|unnamed.*|column_\d+|x|.*_(run|exp)|datastore_.*|.*_hash|avg_(spot_len|length)|(m_)?bytes|"
    r"size_mb|spots_with_mates|download_path|(load|create)_date|version|insert_(size|dev)|"
    r"center_name|submission|project_id|study_pubmed_id|library_name|assembly_name|sample_name.*|"
    r"submitter|total_(size_mb|runs|spots)|(run|experiment|study)_alias|submission_accession|"
    r"(fastq|submitted|sra|bam)_(ftp|md5|bytes|aspera|galaxy|format)"
)
# Runinfo says these of every sample that says nothing else.
_NOT_RUNINFO_DEFAULTS = "WHERE _name || '=' || _value NOT IN ('sample_type=simple', 'tumor=no')"


@cache
def _rules() -> list[dict[str, str]]:
    return shipped_rows(__file__, "fields.tsv", "\t")


@dataclass(frozen=True)
class Origin:
    """The flat tables of one database in one query."""

    lake: Lake
    query: str
    database: str
    tables: dict[str, Table]

    @property
    def kind(self) -> str:
        """`sra_full` is of the kind `sra`, and `table_runs` of the kind `table`."""
        return self.database.partition("_")[0]

    @property
    def label(self) -> str:
        return f"{self.query}/{self.database}"

    def main_rows(self, connection: Connection, target: Path) -> tuple[str, list[Finding]]:
        """The main table for use after FROM. A saved one has its dates and amounts respelled."""
        main = self.tables[MAIN]
        columns = set(main.columns if self.kind == "table" else ())
        return respelled(connection, self.lake.scan(main), columns, self.label, target)

    def _usable(self, into: str) -> list[tuple[str, str, str]]:
        """The table, field and SQL of each rule whose columns exist."""
        return [
            (table, rule["field"], _COLUMN.sub(r'"\1"', rule["sql"]))
            for rule in _rules()
            if (rule["database"], rule["into"]) == (self.kind, into)
            and (table := rule["table"] or MAIN) in self.tables
            and set(_COLUMN.findall(rule["sql"])) <= set(self.tables[table].columns)
        ]

    def _labels(self) -> str:
        return f"{literal(self.query)} AS query, {literal(self.database)} AS database, _record"

    def records(self, main: str, accessions: dict[str, str]) -> str:
        """A row for each record. `accessions` names the columns that hold them, by field."""
        choices = defaultdict(list, {f: [identifier(name)] for f, name in accessions.items()})
        below = defaultdict(list)
        for number, (table, field, sql) in enumerate(self._usable("record")):
            choices[field].append(sql if table == MAIN else f"_{number}")
            if table != MAIN:
                below[table].append(f"min({sql}) AS _{number}")
        joins = [
            f"""LEFT JOIN (SELECT _record, {", ".join(values)}
            FROM {self.lake.scan(self.tables[table])} GROUP BY _record) USING (_record)"""
            for table, values in below.items()
        ]
        file = "_source" if "_source" in self.tables[MAIN].columns else "NULL"
        return f"""SELECT {self._labels()}, {file} AS file, {_first_values(choices)}
            FROM {main} {" ".join(joins)}"""

    def rows(self, into: str) -> list[str]:
        """The query, if there is one, for the records' runs, attributes or papers."""
        choices, usable = defaultdict(list), self._usable(into)
        for _, field, sql in usable:
            choices[field].append(sql)
        scans = {self.lake.scan(self.tables[table]) for table, _, _ in usable}
        return [f"SELECT {self._labels()}, {_first_values(choices)} FROM {scan}" for scan in scans]

    def accession_columns(self, connection: Connection) -> dict[str, str]:
        """In a saved table, the fullest column of each kind of accession, whatever its name."""
        if self.kind != "table":
            return {}
        shapes = " ".join(
            f"WHEN regexp_full_match(trim(value), {literal(pattern)}, 'i') THEN {literal(field)}"
            for field, pattern in ACCESSION_FIELDS.items()
        )
        main = self.tables[MAIN]
        found = records(
            connection,
            f"""SELECT name, mode(field) AS field, count(field) AS filled
            FROM (SELECT name, CASE {shapes} END AS field FROM (
                UNPIVOT (SELECT * EXCLUDE (_record) FROM {self.lake.scan(main)}
                    WHERE (_record - 1) % {main.rows // 2000 + 1} = 0) ON COLUMNS(*))
                WHERE NOT is_empty(value))
            GROUP BY name HAVING count(field) > 0.9 * count(*)""",
        )
        found.sort(key=lambda row: (row["filled"], -list(main.columns).index(row["name"])))
        return {row["field"]: row["name"] for row in found}

    def other_columns(self, accessions: dict[str, str]) -> list[str]:
        """The query, if there is one, for a saved table's remaining cells as attributes."""
        known = {c for r in _rules() if r["database"] == "table" for c in _COLUMN.findall(r["sql"])}
        main, known = self.tables[MAIN], known | set(accessions.values())
        others = [n for n in main.columns if n not in known and not _NOT_ATTRIBUTES.fullmatch(n)]
        if self.kind != "table" or not others:
            return []
        # Run Selector puts a backslash before each comma within a value.
        return [
            rf"""SELECT {self._labels()}, _name AS name, replace(_value, '\,', ',') AS value FROM (
            UNPIVOT (SELECT _record, {identifiers(others)} FROM {self.lake.scan(main)})
            ON COLUMNS(* EXCLUDE (_record)) INTO NAME _name VALUE _value)
            {_NOT_RUNINFO_DEFAULTS if "run_hash" in main.columns else ""}"""
        ]


def _first_values(choices: dict[str, list[str]]) -> str:
    return ", ".join(
        f"""coalesce({", ".join(f"nullif(({sql})::VARCHAR, '')" for sql in sqls)}) AS "{field}" """
        for field, sqls in choices.items()
    )
