"""Small submissions to plant faults in, and ways to look at what became of them."""

import csv
import io
import zipfile

from n3c_assets.core.query import run_query


def person(person_id, **fields):
    usual = {"gender_concept_id": 8532, "year_of_birth": 1980, "month_of_birth": 5}
    known = {"race_concept_id": 8527, "ethnicity_concept_id": 38003564}
    return {"person_id": person_id, **usual, **known, **fields}


def visit(visit_id, person_id, **fields):
    usual = {"visit_concept_id": 9202, "visit_type_concept_id": 32817}
    days = {"visit_start_date": "2021-03-14", "visit_end_date": "2021-03-14"}
    return {"visit_occurrence_id": visit_id, "person_id": person_id, **usual, **days, **fields}


def measurement(measurement_id, person_id, **fields):
    usual = {"measurement_concept_id": 3025315, "measurement_type_concept_id": 32817}
    usual |= {"measurement_date": "2021-03-14", "value_as_number": 70.5, "unit_concept_id": 9529}
    return {"measurement_id": measurement_id, "person_id": person_id, **usual, **fields}


def as_csv(rows, **dialect):
    text = io.StringIO()
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, columns, **({"lineterminator": "\n"} | dialect))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def write_zip(path, files):
    """`files` maps a table to its rows as dictionaries, or a file name to its text or bytes."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            if isinstance(content, list):
                name, content = f"{name.upper()}.csv", as_csv(content)
            archive.writestr(name, content)
    return path


def rows(project, query):
    with run_query(project, query) as found:
        return found.fetchall()


def rules(verdict, severity="error"):
    return {finding.rule for finding in verdict.findings if finding.severity == severity}
