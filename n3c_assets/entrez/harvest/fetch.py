"""Fetching one batch of UIDs, so that each ends up delivered or missing for a reason."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from n3c_assets.core.errors import UnavailableError
from n3c_assets.core.lake import Lake, StoredFile
from n3c_assets.entrez.flatten.pages import page_name, store_page, uid_of
from n3c_assets.entrez.harvest.client import Client
from n3c_assets.entrez.harvest.replies import (
    NoSuchRecordsError,
    TooMuchError,
    failure,
    whole_envelope,
)

# The whole records of experiments whose summary leaves out some of their runs.
SRA_FULL = "sra_full"
OUTCOMES = pa.schema(
    {
        "uid": "int64",
        "page": "string",
        "reason": "string",
        "accession": "string",
        "biosample": "string",
        "bioproject": "string",
        "lacks_runs": "bool",
    }
)
# More records than this in one batch that break every reply is an outage, not bad records.
_MOST_BREAKING_RECORDS = 3
_ABOUT_ONE_ID = re.compile(r"Invalid uid|not public|cannot get document|u n d e r s t a n d", re.I)
_OWN_ACCESSION = re.compile(rb'<(?:BioSample|ArchiveID)\s[^>]*?accession="(\w+)')
_BIOSAMPLE = re.compile(rb"Biosample(?:&gt;|>)(\w+)")
_BIOPROJECT = re.compile(rb"Bioproject(?:&gt;|>)(\w+)")
_TOTAL_RUNS = re.compile(rb'total_runs=(?:"|&quot;)(\d+)')


class Method(NamedTuple):
    database: str
    endpoint: str
    parameters: dict[str, str]
    most_ids: int


def method_for(name: str) -> Method:
    """Whole records where they hold more than the summaries and carry their UID."""
    full = {"rettype": "full", "retmode": "xml"}
    return {
        "biosample": Method(name, "efetch", full, 2000),
        "bioproject": Method(name, "efetch", {"retmode": "xml"}, 500),
        "pubmed": Method(name, "efetch", {"retmode": "xml"}, 500),
        SRA_FULL: Method("sra", "efetch", full, 1),
    }.get(name, Method(name, "esummary", {"version": "2.0"}, 10_000))


class Outcome(NamedTuple):
    uid: int
    reason: str | None = None
    accession: str | None = None
    biosample: str | None = None
    bioproject: str | None = None
    lacks_runs: bool = False


class Fetched(NamedTuple):
    pages: dict[str, StoredFile]
    outcomes: StoredFile


class _Reply(NamedTuple):
    body: bytes
    pieces: int
    outcomes: dict[int, Outcome]


def fetch_batch(client: Client, lake: Lake, dataset: str, name: str, uids: list[int]) -> Fetched:
    pages: dict[str, StoredFile] = {}
    settled: list[tuple[str | None, Outcome]] = []
    pending, breaking, is_first = [uids], 0, True
    while pending:
        asked = pending.pop()
        try:
            reply = _ask(client, name, asked)
        except TooMuchError:
            pending += [asked[: len(asked) // 2], asked[len(asked) // 2 :]]
            continue
        except NoSuchRecordsError as error:
            reply = _Reply(b"", 0, {uid: Outcome(uid, str(error)) for uid in asked})
        except UnavailableError as error:
            breaking += 1
            if not isinstance(error.__cause__, TooMuchError) or breaking > _MOST_BREAKING_RECORDS:
                raise
            reply = _Reply(b"", 0, {asked[0]: Outcome(asked[0], f"Every time, {error.__cause__}")})
        page = None
        if any(outcome.reason is None for outcome in reply.outcomes.values()):
            stored = store_page(lake, dataset, reply.body, reply.pieces)
            page = page_name(stored)
            pages[page] = stored
        settled += [(None if found.reason else page, found) for found in reply.outcomes.values()]
        # A reply can be clamped with no sign, so the rest is asked for until none comes.
        rest = [uid for uid in asked if uid not in reply.outcomes]
        if rest and (reply.outcomes or is_first):
            is_first = False
            pending.append(rest)
        else:
            settled += [(None, Outcome(uid, "NCBI left it out of its reply")) for uid in rest]
    return Fetched(pages, _store_outcomes(lake, dataset, settled))


def _ask(client: Client, name: str, uids: list[int]) -> _Reply:
    method = method_for(name)
    ids = {"id": ",".join(map(str, uids)), "retmax": len(uids)}
    return client.call(
        method.endpoint,
        {"db": method.database, **method.parameters, **ids},
        partial(_read_reply, name, uids),
        can_ask_for_less=len(uids) > 1,
    )


def _read_reply(name: str, asked: Sequence[int], body: bytes) -> _Reply:
    pieces = list(whole_envelope(body).pieces())
    wanted = set(asked)
    outcomes: dict[int, Outcome] = {}
    for start, end, fault in pieces:
        uid = asked[0] if name == SRA_FULL and not fault else uid_of(body, start, end)
        if uid is None and fault:
            if not _ABOUT_ONE_ID.search(fault):
                raise failure(200, fault)
            named = wanted.intersection(map(int, re.findall(r"\b\d+\b", fault)[:1]))
            uid = named.pop() if named else asked[0] if len(asked) == 1 else None
        if uid is not None and uid in wanted and uid not in outcomes:
            outcomes[uid] = Outcome(uid, fault) if fault else _delivered(name, uid, body[start:end])
    return _Reply(body, len(pieces), outcomes)


def _delivered(name: str, uid: int, record: bytes) -> Outcome:
    if name != "sra":
        return Outcome(uid, accession=_first(_OWN_ACCESSION, record))
    runs = int(_first(_TOTAL_RUNS, record) or 0)
    lacks_runs = runs > 1 and record.count(b"Run acc=") < runs and b"withdrawn" not in record
    return Outcome(
        uid, None, None, _first(_BIOSAMPLE, record), _first(_BIOPROJECT, record), lacks_runs
    )


def _first(pattern: re.Pattern[bytes], record: bytes) -> str | None:
    found = pattern.search(record)
    return found[1].decode() if found else None


def _store_outcomes(
    lake: Lake, dataset: str, settled: list[tuple[str | None, Outcome]]
) -> StoredFile:
    pages, outcomes = zip(*settled, strict=True)
    columns = dict(zip(Outcome._fields, zip(*outcomes, strict=True), strict=True))
    with lake.scratch() as folder:
        pq.write_table(pa.table(columns | {"page": pages}, OUTCOMES), folder / "outcomes.parquet")
        return lake.put_file(dataset, folder / "outcomes.parquet", len(settled))
