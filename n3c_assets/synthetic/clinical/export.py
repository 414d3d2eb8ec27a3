"""Packing tables into a zip as N3C's Python exporter, or TriNetX's, does."""

import shutil
import zipfile
from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.core.engine import Connection, describe, scalar
from n3c_assets.core.sql import identifier, literal
from n3c_assets.synthetic.clinical.layouts import File

EXTRACT_DATE = date(2024, 4, 1)
_VERSIONS = {Cdm.PCORNET: "6.0", Cdm.ACT: "2.0", Cdm.TRINETX: ""}
_NOT_COUNTED = "_MAP"


def write_zip(
    connection: Connection,
    tables: Mapping[str, File],
    abbreviation: str,
    cdm: Cdm,
    scratch: Path,
    path: Path,
) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def add(name: str, file: File) -> int:
            rows = _write_csv(connection, file, scratch / "table.csv", cdm is not Cdm.TRINETX)
            add_file(archive, scratch / "table.csv", name)
            return rows

        counts = [(name, add(f"DATAFILES/{name}.csv", file)) for name, file in tables.items()]
        declared = ", ".join(str(count) for count in counts if not count[0].endswith(_NOT_COUNTED))
        add("DATA_COUNTS.csv", File(f"FROM (VALUES {declared}) AS counts (table_name, row_count)"))
        add("MANIFEST.csv", File(_manifest(abbreviation, cdm)))


def add_file(archive: zipfile.ZipFile, file: Path, name: str) -> None:
    """Add a file without its time, so that one seed always gives the same bytes."""
    with file.open("rb") as source, archive.open(name, "w", force_zip64=True) as target:
        shutil.copyfileobj(source, target, 1 << 20)


def _write_csv(connection: Connection, file: File, path: Path, quoted: bool) -> int:
    filled = describe(connection, file.query)
    columns = (
        f"{identifier(name) if name in filled else 'NULL'} AS {identifier(name.upper())}"
        for name in file.columns or filled
    )
    quoting = r"FORCE_QUOTE *, NEW_LINE '\r\n'" if quoted else "QUOTE ''"
    query = f"SELECT {', '.join(columns)} FROM ({file.query})"
    options = f"DELIMITER '|', {quoting}, PRESERVE_ORDER true"
    return int(scalar(connection, f"COPY ({query}) TO {literal(path)} ({options})"))


def _manifest(abbreviation: str, cdm: Cdm) -> str:
    fields = {
        "site_abbrev": abbreviation,
        "site_name": f"{abbreviation} (synthetic)",
        "contact_name": "Data team",
        "contact_email": "data@example.org",
        "cdm_name": cdm.spellings[0].upper(),
        "cdm_version": _VERSIONS.get(cdm, "5.3.1"),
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
