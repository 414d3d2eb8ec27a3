"""Listing every UID of a search, past the size of a page and past PubMed's cap."""

from collections.abc import Mapping
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from n3c_assets.core.errors import UnavailableError
from n3c_assets.core.tasks import progress
from n3c_assets.entrez.harvest.client import Client
from n3c_assets.entrez.harvest.replies import HistoryLostError, Hits, read_hits, read_uid_list

Uids = NDArray[np.int64]

_PAGE = 10_000
_CAP = 9_999
_CAPPED_DATABASES = ("pubmed", "pmc")
_LARGEST_UID = 2**31 - 1


class Found(NamedTuple):
    uids: Uids
    translation: str
    ignored: list[str]


def search(client: Client, database: str, term: str, **dates: str) -> Found:
    """The UIDs, as many different ones as NCBI counts."""
    asked = {"db": database, "term": term, **dates}
    problem = ""
    for attempt in range(client.settings.attempts):
        try:
            first = _hits(client, asked | {"usehistory": "y"})
            if len(first.uids) >= first.total or not first.uids:
                parts = [np.array(first.uids, np.int64)]
            elif database in _CAPPED_DATABASES and first.total > _CAP:
                parts = _by_uid_ranges(client, asked, first)
            else:
                parts = _by_pages(client, asked, first, is_stored=attempt % 2 == 0)
        except HistoryLostError as error:
            problem = str(error)
            continue
        uids = np.unique(np.concatenate(parts))
        if len(uids) == first.total:
            return Found(uids, first.translation, first.ignored)
        problem = f"it counted {first.total:,} records and listed {len(uids):,}"
    raise UnavailableError(
        f"NCBI did not give the whole list of {database} UIDs: {problem}.", "Try again later."
    )


def _hits(client: Client, parameters: Mapping[str, object]) -> Hits:
    return client.call("esearch", {"retmax": _PAGE, **parameters}, read_hits)


def _by_pages(client: Client, asked: Mapping[str, str], first: Hits, is_stored: bool) -> list[Uids]:
    """New and removed records cannot shift a stored result, but NCBI can lose it."""

    def page(start: int) -> Uids:
        if not is_stored:
            return np.array(_hits(client, {**asked, "retstart": start}).uids, np.int64)
        listing = {"rettype": "uilist", "retmode": "xml", "retstart": start, "retmax": size}
        parameters = {"db": asked["db"], **first.history, **listing}
        return np.array(client.call("efetch", parameters, read_uid_list), np.int64)

    parts, size = [np.array(first.uids, np.int64)], len(first.uids)
    with progress(f"Listing {asked['db']}", first.total) as advance:
        for uids in client.in_parallel(page, range(size, first.total, size)):
            parts.append(uids)
            advance(len(uids))
    return parts


def _by_uid_ranges(client: Client, asked: Mapping[str, str], first: Hits) -> list[Uids]:
    """Narrow the search to ranges of UIDs until each is under the cap."""

    def within(span: range) -> tuple[range, Hits]:
        term = f"({asked['term']}) AND {span.start}:{span.stop - 1}[UID]"
        return span, _hits(client, {**asked, "term": term})

    top = max(first.uids) + 1
    spans = [*_divided(range(1, top), first.total), range(top, max(top, _LARGEST_UID) + 1)]
    parts = []
    while spans:
        results, spans = list(client.in_parallel(within, spans)), []
        if sum(hits.total for _, hits in results) > 2 * first.total:
            raise HistoryLostError("it ignored the ranges of UIDs")
        for span, hits in results:
            if len(hits.uids) >= hits.total or hits.total <= _CAP or len(span) == 1:
                parts.append(np.array(hits.uids, np.int64))
            else:
                spans += _divided(span, hits.total)
    return parts


def _divided(span: range, total: int) -> list[range]:
    # Records are spread unevenly, so each part is meant to be two thirds full.
    edges = np.linspace(span.start, span.stop, ceil(1.5 * total / _CAP) + 1).astype(int).tolist()
    return [range(start, stop) for start, stop in pairwise(edges) if stop > start]
