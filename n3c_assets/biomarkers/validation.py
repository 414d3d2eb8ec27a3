"""From a raw file in the lake to batches of validated records, warnings and quarantined ones."""

from collections import defaultdict
from typing import Any, NamedTuple

import orjson
import pyarrow as pa

from n3c_assets.biomarkers.batching import batched
from n3c_assets.biomarkers.parquet import parquet_bytes, read_rows, table_of
from n3c_assets.biomarkers.reading import cut_into_pieces
from n3c_assets.biomarkers.records import Candidate, UnassignableError, candidate_for
from n3c_assets.biomarkers.tsv import record_from
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Lake, StoredFile
from n3c_assets.core.process import collector_paused
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks

FILES = "biomarker_files"
# A batch is one task here, and has one receipt in the store. With other limits, a large file that
# is sent again would not be recognised.
BATCH_RECORDS = 10_000
BATCH_BYTES = 16 << 20
_POSITIONS_SHOWN = 5

_PIECES = pa.schema({"position": pa.int64(), "text": pa.binary(), "refusal": pa.string()})
_CANDIDATES = pa.schema(
    dict.fromkeys(Candidate._fields, pa.string())
    | {"position": pa.int64(), "content": pa.binary(), "scores": pa.binary()}
)
_REFUSED = pa.schema({"line": pa.int64(), "raw": pa.string(), "reason": pa.string()})


class _Batch(NamedTuple):
    pieces: StoredFile
    are_rows: bool


class _Checked(NamedTuple):
    candidates: StoredFile | None
    refused: StoredFile | None
    # By severity and message: the number of records, and the first positions.
    remarks: dict[tuple[str, str], tuple[int, list[int]]]


class Validated(NamedTuple):
    records_read: int
    text_sha256: str
    batches: list[StoredFile]
    refused: list[StoredFile]
    findings: list[Finding]


def validate_file(project: Project, raw: StoredFile, name: str) -> Validated:
    """Raises InputError, worded to follow the file's name, if the whole file is unusable."""
    lake = project.lake
    batches: list[_Batch] = []
    try:
        with lake.scratch() as scratch, project.connect() as connection, collector_paused():
            source = cut_into_pieces(connection, lake.path(raw), scratch)
            for pieces in batched(source.pieces, lambda p: len(p[1]), BATCH_RECORDS, BATCH_BYTES):
                batches.append(_Batch(_store(lake, pieces, _PIECES), source.are_rows))
        results = run_tasks(
            project, _check_batch, batches, label=f"Checking {name}", python_bound=len(batches) > 4
        )
    finally:
        lake.discard(batch.pieces for batch in batches)
    return Validated(
        sum(batch.pieces.rows for batch in batches),
        source.text_sha256 or raw.sha256,
        [result.candidates for result in results if result.candidates],
        [result.refused for result in results if result.refused],
        [
            *(
                Finding(severity="warn", rule="schema", message=f"Warning: {text}.")
                for text in source.warnings
            ),
            *_findings(results, source.unit),
        ],
    )


def read_candidates(lake: Lake, batch: StoredFile) -> list[Candidate]:
    return list(map(Candidate._make, read_rows(lake.path(batch), Candidate._fields)))


def _store(lake: Lake, rows: list[Any], schema: pa.Schema) -> StoredFile:
    stored = lake.put_bytes(FILES, parquet_bytes([table_of(rows, schema)]), ".parquet")
    return stored.model_copy(update={"rows": len(rows)})


@collector_paused()
def _check_batch(project: Project, batch: _Batch) -> _Checked:
    lake = project.lake
    candidates, refused = [], []
    positions = defaultdict(list)
    for position, text, refusal in read_rows(lake.path(batch.pieces), _PIECES.names):
        try:
            candidate, warnings = _check_piece(position, text, refusal, batch.are_rows)
        except UnassignableError as reason:
            refused.append((position, text.decode(errors="backslashreplace"), str(reason)))
            positions["error", str(reason)].append(position)
            continue
        candidates.append(candidate)
        for warning in warnings:
            positions["warn", warning].append(position)
    return _Checked(
        _store(lake, candidates, _CANDIDATES) if candidates else None,
        _store(lake, refused, _REFUSED) if refused else None,
        {remark: (len(found), found[:_POSITIONS_SHOWN]) for remark, found in positions.items()},
    )


def _check_piece(
    position: int, text: bytes, refusal: str | None, are_rows: bool
) -> tuple[Candidate, set[str]]:
    if refusal:
        raise UnassignableError(refusal)
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        raise UnassignableError("is not valid JSON") from None
    if not are_rows:
        return candidate_for(position, value)
    record, left_out = record_from(value)
    candidate, warnings = candidate_for(position, record)
    return candidate, warnings | left_out


def _findings(results: list[_Checked], unit: str) -> list[Finding]:
    counts: dict[tuple[str, str], int] = defaultdict(int)
    positions: dict[tuple[str, str], list[int]] = defaultdict(list)
    for result in results:
        for remark, (count, first) in result.remarks.items():
            counts[remark] += count
            positions[remark] += first
    findings = []
    for (severity, text), count in sorted(counts.items()):
        shown = ", ".join(map(str, positions[severity, text][:_POSITIONS_SHOWN]))
        place = f"{unit} {shown}" + (f", … ({count:,} in all)" if count > _POSITIONS_SHOWN else "")
        is_refused = severity == "error"
        findings.append(
            Finding(
                severity="warn",
                rule="quarantined" if is_refused else "schema",
                message=f"Quarantined, as it {text}." if is_refused else f"Warning: {text}.",
                remedy="Correct it and submit it again." if is_refused else "",
                file=place,
                count=count,
            )
        )
    return findings
