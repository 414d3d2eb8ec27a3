"""A generated vocabulary with the layout and size of an Athena download."""

import tempfile
import zipfile
from pathlib import Path

import duckdb

from benchmarks.submissions import CACHE
from n3c_assets.synthetic.clinical.export import add_file

_FIRST_ID = 100_000_000
_VALID = """strftime(DATE '1970-01-01' + (n % 50 * 365)::INTEGER, '%Y%m%d'), '20991231', NULL"""
# Every second concept is standard, and one in twelve is an ICD code.
_VOCABULARY = """['SNOMED', 'NDC', 'RxNorm Extension', 'NDC', 'RxNorm Extension', 'ICD10CM',
    'LOINC', 'SPL', 'RxNorm', 'Read', 'RxNorm Extension', 'dm+d'][n % 12 + 1]"""
_DOMAIN = """['Condition', 'Drug', 'Drug', 'Drug', 'Drug', 'Condition', 'Measurement', 'Drug',
    'Drug', 'Condition', 'Drug', 'Drug'][n % 12 + 1]"""


def _filler(concepts):
    """By table: the rows for each concept, and their columns."""

    def scattered(salt):
        return f"{_FIRST_ID} + (n * 2654435761 + {salt} * (n // {concepts})) % {concepts}"

    other = f"{_FIRST_ID} + (n * 40503 + n // {concepts}) % {concepts} // 2 * 2"
    return {
        "CONCEPT": (
            1,
            f"""{_FIRST_ID} + n, 'Preparation ' || md5(n::VARCHAR)[:12] || ' 10 MG/ML Oral Syrup',
            {_DOMAIN}, {_VOCABULARY}, if(n % 600 = 8, 'Ingredient', 'Clinical Drug'),
            if(n % 2 = 0, 'S', NULL), 'F' || n // 100 || '.' || n % 100, {_VALID}""",
        ),
        "CONCEPT_RELATIONSHIP": (
            6,
            f"""{scattered(0)}, {other}, ['Maps to', 'Mapped from', 'Is a', 'Subsumes',
            'RxNorm has ing', 'RxNorm ing of'][n // {concepts} + 1], {_VALID}""",
        ),
        "CONCEPT_ANCESTOR": (
            12,
            f"""if(n % 30 = 0, {_FIRST_ID} + n % {concepts} // 600 * 600 + 8, {other}),
            {scattered(7919)}, n % 5, n % 5 + n % 3""",
        ),
    }


def athena_zip(real, concepts):
    """The vocabulary in the folder `real`, filled up with `concepts` invented ones."""
    path = CACHE / f"athena-{concepts}.zip"
    if path.exists():
        return path
    draft, filler = path.with_suffix(".part"), _filler(concepts)
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for file in sorted(real.iterdir()):
            query = f"FROM read_csv('{file}', delim = '\t', quote = '', all_varchar = true)"
            if file.stem in filler:
                each, columns = filler[file.stem]
                query += f" UNION ALL SELECT {columns} FROM range({each * concepts}) AS rows (n)"
            whole = Path(folder) / file.name
            duckdb.execute("SET enable_progress_bar = false")
            duckdb.execute(f"COPY ({query}) TO '{whole}' (DELIMITER '\t', QUOTE '')")
            add_file(archive, whole, file.name)
            whole.unlink()
    return draft.replace(path)
