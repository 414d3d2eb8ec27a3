"""Laying a query's columns out as an exporter's file, whose other columns are empty."""

import re
from typing import NamedTuple


class File(NamedTuple):
    query: str
    # The exporter's header, as words. Without it, the file has the query's columns.
    header: str = ""

    @property
    def columns(self) -> list[str]:
        """`raw_{a,b}` stands for `raw_a raw_b`."""
        return [
            f"{stem}{ending}"
            for stem, endings in re.findall(r"(\w+)(?:\{([^}]*)\})?", self.header)
            for ending in re.split(r",\s*", endings)
        ]


# The population's events, with their codes as sites record them.
EVENTS = """(FROM events JOIN (
    SELECT *, coalesce(source_vocabulary, vocabulary) AS local_vocabulary,
        coalesce(source_code, code) AS local_code FROM codes) USING (concept_id))"""
PERSONS = "(FROM persons JOIN towns USING (town))"
BIRTH_MONTH = "format('{}-{:02d}', birth_year, birth_month)"


def coded(column: str, values: dict[int, str], otherwise: str = "") -> str:
    branches = " ".join(f"WHEN {concept} THEN '{value}'" for concept, value in values.items())
    return f"CASE {column} {branches} ELSE nullif('{otherwise}', '') END"


def control_map(person: str, ethnicity: str = "") -> File:
    traits = f"{{age,sex,race,{ethnicity}}}"
    return File(
        f"""SELECT person - person % 3 AS case_{person}, person % 3 AS buddy_num,
            person AS control_{person}
        FROM persons WHERE buddy_num > 0 AND case_{person} IN (SELECT person FROM persons)
        ORDER BY person""",
        f"case_{person} buddy_num control_{person} case_{traits} control_{traits}"
        * bool(ethnicity),
    )
