"""Reading a user's table without changing a cell."""

import zipfile
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from n3c_assets.core.errors import InputError, named_after
from n3c_assets.core.project import Project
from n3c_assets.core.tables import ReadOptions, read_whole
from n3c_assets.core.tables.plain import is_parquet
from n3c_assets.entrez.accessions import accession_kind
from n3c_assets.entrez.tables import Source, TableWriter, unused

_RUNINFO_HEADER = """Run ReleaseDate LoadDate spots bases spots_with_mates avgLength size_MB
    AssemblyName download_path Experiment LibraryName LibraryStrategy LibrarySelection LibrarySource
    LibraryLayout InsertSize InsertDev Platform Model SRAStudy BioProject Study_Pubmed_id ProjectID
    Sample BioSample SampleType TaxID ScientificName SampleName g1k_pop_code source
    g1k_analysis_group Subject_ID Sex Disease Tumor Affection_Status Analyte_Type Histological_Type
    Body_Site CenterName Submission dbgap_study_accession Consent RunHash ReadHash""".split()  # noqa: SIM905
_ROWS_SAMPLED = 20
_COVER_COLUMNS = 2


def read_source(project: Project, path: Path, scratch: Path) -> Source:
    """Read CSV, TSV or xlsx as text. Parquet keeps its types."""
    target = scratch / "source.parquet"
    if is_parquet(path):
        with named_after(path.name):
            return _parquet_source(path)
    with project.connect() as connection:
        table = read_whole(connection, path, target, ReadOptions(), path.name, "Correct that row.")
    if len(table.columns) <= _COVER_COLUMNS and zipfile.is_zipfile(path):
        _refuse_cover_sheet(path)
    if not table.columns:
        raise InputError(f"{path.name}: It is empty.", "Save or download it again.")
    source = Source(target, {name: table.headings.get(name, name) for name in table.columns})
    if table.blank_rows:
        source = _without_blank_rows(source, scratch / "filled.parquet")
    if names := _names_if_headless(source):
        source = _with_heading_as_row(source, names, scratch / "headless.parquet")
    return source


def _parquet_source(path: Path) -> Source:
    try:
        source = Source.of(path)
        if not source.headings or len(source.headings) < len(pq.read_schema(path)):
            raise InputError("It has no column, or two of one name.", "Name each column once.")
    except (pa.ArrowException, OSError):
        raise InputError("It is a damaged Parquet file.", "Export it again.") from None
    return source


def _refuse_cover_sheet(path: Path) -> None:
    from python_calamine import CalamineError, CalamineWorkbook

    sheets = []
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
        for name in book.sheet_names:
            # A chart has no cells to read.
            with suppress(CalamineError):
                sheets.append(book.get_sheet_by_name(name, load_merged_cells=False))
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if largest is not sheets[0]:
        raise InputError(
            f"{path.name}: Only its first sheet is read, and the table seems to be on the sheet "
            f"{largest.name}.",
            "Save the sheet that you want as a file of its own.",
        )


def _without_blank_rows(source: Source, target: Path) -> Source:
    stored = Source.of(source.path)
    with TableWriter(target, stored.schema) as writer:
        for batch in stored.batches():
            writer.write(batch.filter(pc.invert(batch["_blank"])))
    return source._replace(path=target)


def _names_if_headless(source: Source) -> list[str]:
    """Lists of accessions have no header, nor has runinfo when it is asked for by history."""
    kinds = [accession_kind([heading]) for heading in source.headings.values()]
    if not any(kinds):
        return []
    if kinds[:11:10] == ["run", "experiment"] and 40 < len(kinds) <= len(_RUNINFO_HEADER):
        return _RUNINFO_HEADER[: len(kinds)]
    # In a table of counts, accessions are real headings, and numbers stand below them.
    below = next(source.batches(_ROWS_SAMPLED), source.schema.empty_table()).columns
    if not any(
        kind and kind == accession_kind([cell.strip() for cell in cells.drop_null().to_pylist()])
        for kind, cells in zip(kinds, below, strict=True)
    ):
        return []
    names: dict[str, None] = {}
    for position, kind in enumerate(kinds, 1):
        names[unused(kind or f"column_{position}", names)] = None
    return list(names)


def _with_heading_as_row(source: Source, names: list[str], target: Path) -> Source:
    schema = pa.schema(dict.fromkeys(names, pa.string()))
    with TableWriter(target, schema) as writer:
        writer.write(pa.table([[cell or None] for cell in source.headings.values()], schema=schema))
        for batch in source.batches():
            writer.write(pa.table(batch.columns, schema=schema))
    return Source.of(target)._replace(has_header=False)
