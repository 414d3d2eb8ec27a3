"""Large submissions for benchmarks. They are slow to make, so they are kept between runs."""

import os
import sys
import tempfile
import zipfile
from pathlib import Path

import duckdb

from benchmarks.timing import timed
from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.cdm import Cdm
from n3c_assets.synthetic.clinical import write_submission

CACHE = Path(tempfile.gettempdir()) / "n3c-benchmark-inputs"
SYNTHEA = Path(__file__).parents[2] / "shared" / "data" / "omop" / "Synthea27Nj_5.4.zip"
_SYNTHEA_ROWS = 25_252
_ROWS_PER_SYNTHETIC_PERSON = 66.7
_ID_STEP = 10_000_000


def time_floor(archive):
    return timed(sys.executable, Path(__file__).with_name("floor.py"), archive)


def synthetic_zip(rows, cdm=Cdm.OMOP, site="bench"):
    """`n3c synth` for one site. Its vocabulary is in the folder beside it."""
    folder = CACHE / f"synthetic{site.removeprefix('bench')}-{cdm}-{rows}"
    if not (folder / "complete").exists():
        write_submission(site, cdm, round(rows / _ROWS_PER_SYNTHETIC_PERSON), 1, folder)
        (folder / "complete").touch()
    return next(folder.glob("*.zip"))


def synthea_zip(rows):
    """Copies of every person in OHDSI's Synthea27Nj, with shifted ids and its own vocabulary."""
    copies = round(rows / _SYNTHEA_ROWS)
    path = CACHE / f"synthea-{copies}.zip"
    if path.exists():
        return path
    CACHE.mkdir(exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}.part")
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(SYNTHEA) as small,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as large,
    ):
        small.extractall(folder)
        for file in sorted(Path(folder).glob("*.csv")):
            table = CLINICAL_TABLES.get(file.stem.lower())
            if table and "person_id" in table.columns:
                _multiply(file, table, copies)
            large.write(file, file.name)
            file.unlink()
    return draft.replace(path)


def _multiply(file, table, copies):
    shared = ("provider", "care_site", "location")
    ids = [c.name for c in table.columns.values() if c.holds_key and c.link not in shared]
    shifted = ", ".join(f"{name}::BIGINT + copy * {_ID_STEP} AS {name}" for name in ids)
    with duckdb.connect(config={"preserve_insertion_order": False}) as connection:
        connection.execute(
            f"""CREATE TABLE one AS FROM read_csv('{file}', all_varchar = true, header = true);
            COPY (SELECT one.* REPLACE ({shifted}) FROM range({copies}) AS copies (copy), one)
            TO '{file}'"""
        )
