"""Telling a good reply from the many bad ones. The status alone does not."""

import html
import re
from typing import NamedTuple

from n3c_assets.core.errors import InputError
from n3c_assets.entrez.flatten.envelope import CutOffError, Envelope
from n3c_assets.entrez.flatten.repair import UnreadableError, parse

_LONGEST_MESSAGE = 300
_MESSAGE = re.compile(
    r'<ERROR>([^<]*)|"error"\s*:\s*"([^"]*)|"esummaryresult"\s*:\s*\["([^"]*)', re.I
)
_ASKS_FOR_LESS = re.compile(r"Timeout|Too many UIDs|max size is", re.I)
_LOST_HISTORY = re.compile(r"Unable to obtain query|Cannot retrieve history", re.I)
_WRONG_CALL = re.compile(r"Mandatory parameter|retstart|Empty term|Invalid query", re.I)
_SERVER_AT_FAULT = re.compile(r"proxy_stream|External viewer", re.I)


class RetryError(Exception):
    """The same call may work later."""


class ThrottledError(RetryError):
    """Too many calls; every caller should wait."""


class UnknownDatabaseError(RetryError):
    """NCBI says this of wrong names, and now and then of right ones."""


class TooMuchError(RetryError):
    """The reply broke off or timed out, so a smaller one may work."""


class HistoryLostError(Exception):
    """The stored result of a search is gone or has changed. Only a new search helps."""


class NoSuchRecordsError(Exception):
    """None of the ids asked for is known or public."""


def failure(status: int, said: str) -> Exception:
    """What to raise for a reply that holds `said` in place of a result."""
    said = " ".join(said.split())[:_LONGEST_MESSAGE] or "an empty reply"
    cause = f"HTTP {status}, {said}"
    if status == 429 or "rate limit" in said:
        return ThrottledError(cause)
    if "API key invalid" in said:
        return InputError("NCBI refused the API key.", "Correct or remove the secret ncbi_api_key.")
    if "ID list is empty" in said:
        return NoSuchRecordsError("NCBI knows none of these ids, or they are not public")
    if _LOST_HISTORY.search(said):
        return HistoryLostError(cause)
    if "Invalid db name" in said:
        return UnknownDatabaseError(cause)
    if status in (413, 414, 504) or _ASKS_FOR_LESS.search(said):
        return TooMuchError(cause)
    if _WRONG_CALL.search(said) or (300 <= status < 500 and not _SERVER_AT_FAULT.search(said)):
        return InputError(
            f"NCBI refused the call: {cause}.", "Check the query and entrez.base_url."
        )
    return RetryError(cause)


def message_in(body: bytes) -> str:
    """The words of an error body, whether it is XML, JSON, HTML or plain text."""
    text = body[: 1 << 16].decode(errors="replace")
    found = _MESSAGE.search(text)
    return html.unescape(found[found.lastindex or 0] if found else re.sub(r"<[^<>]*>", " ", text))


def whole_envelope(body: bytes) -> Envelope:
    """The XML of a reply with status 200, unless it is damaged or reports a failure."""
    try:
        envelope = Envelope(body)
    except CutOffError:
        raise TooMuchError("the reply was cut off") from None
    except InputError:
        raise failure(200, message_in(body)) from None
    if b"Resource temporarily unavailable" in body:
        raise TooMuchError("the reply had an error message amid its records")
    if envelope.failure or body[-64:].rstrip().endswith(b"</ERROR>"):
        raise failure(200, envelope.failure or message_in(body))
    return envelope


class Hits(NamedTuple):
    total: int
    uids: list[int]
    translation: str
    # Words and fields that NCBI dropped from the query.
    ignored: list[str]
    history: dict[str, str]


def read_hits(body: bytes) -> Hits:
    root = whole_envelope(body).root
    if root != b"eSearchResult" or b"<ERROR>" in body:
        raise failure(200, message_in(body))
    try:
        result = parse(body[body.index(b"<eSearchResult") :].strip(), [])
        return Hits(
            total=int(result.findtext("Count") or ""),
            uids=[int(uid.text or "") for uid in result.iterfind("IdList/Id")],
            translation=result.findtext("QueryTranslation") or "",
            ignored=[
                dropped.text or ""
                for path in ("ErrorList/*", "WarningList/QuotedPhraseNotFound")
                for dropped in result.iterfind(path)
            ],
            history={
                "WebEnv": result.findtext("WebEnv") or "",
                "query_key": result.findtext("QueryKey") or "",
            },
        )
    except (UnreadableError, ValueError):
        raise RetryError("the search result was unreadable") from None


def read_uid_list(body: bytes) -> list[bytes]:
    whole_envelope(body)
    if re.search(rb"<ERROR>", body, re.I):
        raise failure(200, message_in(body))
    return re.findall(rb"<Id>(\d+)</Id>", body)


def read_search_fields(body: bytes) -> set[str]:
    """The short names of a database's search fields, from einfo."""
    if whole_envelope(body).root != b"eInfoResult" or b"<ERROR>" in body:
        raise failure(200, message_in(body))
    return {name.decode() for name in re.findall(rb"<Field>\s*<Name>(\w+)", body)}
