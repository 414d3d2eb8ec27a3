"""Packing tables into a zip as N3C's Python exporter does."""

import shutil
import zipfile
from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.core.engine import Connection, describe, scalar
from n3c_assets.core.sql import identifier, literal

EXTRACT_DATE = date(2024, 4, 1)


def write_zip(
    connection: Connection,
    tables: Mapping[str, str],
    abbreviation: str,
    cdm: Cdm,
    scratch: Path,
    path: Path,
) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def add(name: str, query: str) -> int:
            rows = _write_csv(connection, query, scratch / "table.csv")
            add_file(archive, scratch / "table.csv", name)
            return rows

        counts = [(name, add(f"DATAFILES/{name}.csv", query)) for name, query in tables.items()]
        declared = ", ".join(str(count) for count in counts if "CONTROL_MAP" not in count[0])
        add("DATA_COUNTS.csv", f"FROM (VALUES {declared}) AS counts (table_name, row_count)")
        add("MANIFEST.csv", _manifest(abbreviation, cdm))


def add_file(archive: zipfile.ZipFile, file: Path, name: str) -> None:
    """Add a file without its time, so that one seed always gives the same bytes."""
    with file.open("rb") as source, archive.open(name, "w", force_zip64=True) as target:
        shutil.copyfileobj(source, target, 1 << 20)


def _write_csv(connection: Connection, query: str, path: Path) -> int:
    columns = (f"{identifier(n)} AS {identifier(n.upper())}" for n in describe(connection, query))
    options = r"DELIMITER '|', FORCE_QUOTE *, NEW_LINE '\r\n', PRESERVE_ORDER true"
    copy = f"COPY (SELECT {', '.join(columns)} FROM ({query})) TO {literal(path)} ({options})"
    return int(scalar(connection, copy))


def _manifest(abbreviation: str, cdm: Cdm) -> str:
    fields = {
        "site_abbrev": abbreviation,
        "site_name": f"{abbreviation} (synthetic)",
        "contact_name": "Data team",
        "contact_email": "data@example.org",
        "cdm_name": cdm.spellings[0].upper(),
        "cdm_version": "5.3.1",
        "vocabulary_version": "",
        "n3c_phenotype_yn": "Y",
        "n3c_phenotype_version": "4.0",
        "shift_date_yn": "N",
        "max_num_shift_days": "NA",
        "run_date": f"{EXTRACT_DATE}",
        "update_date": f"{EXTRACT_DATE - timedelta(2)}",
        "next_submission_date": f"{EXTRACT_DATE + timedelta(30)}",
    }
    return "SELECT " + ", ".join(f"{literal(value)} AS {name}" for name, value in fields.items())
