"""Numbers, dates and stamps, each brought to one spelling."""

import math
import re
from datetime import datetime
from itertools import filterfalse

from n3c_assets.acedb.reading.syntax import LineError

_INT = re.compile(r"[+-]?\d{1,18}", re.ASCII)
_FLOAT = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_DATE = re.compile(
    r"(\d{4}|\d\d)(?:-(\d\d?)(?:-(\d\d?)(?:[_ T](\d\d?)(?::(\d\d?)(?::(\d\d?))?)?)?)?)?", re.ASCII
)
_STAMP = re.compile(r"(\d{4}-\d\d-\d\d_\d\d:\d\d:\d\d)(\.\d+)?(_[^\"\\]*)?", re.ASCII)
_DATE_SEPARATORS = ("", "-", "-", "_", ":", ":")
_LAST_SHORT_YEAR = 50


def shown(word: str) -> str:
    return repr(word if len(word) <= 40 else f"{word[:40]}…")


def read_ints(texts: list[str]) -> list[str]:
    _check(_INT, texts, "an Int")
    return list(map(str, map(int, texts)))


def read_floats(texts: list[str]) -> list[str]:
    _check(_FLOAT, texts, "a Float")
    numbers = list(map(float, texts))
    if not all(map(math.isfinite, numbers)):
        raise LineError("A Float is too large")
    return [repr(number).removesuffix(".0") for number in numbers]


def _check(pattern: re.Pattern[str], texts: list[str], kind: str) -> None:
    for text in filterfalse(pattern.fullmatch, set(texts)):
        raise LineError(f"{shown(text)} is not {kind}")


def read_date(text: str, session: str) -> str:
    """A date as precise as it was written. `session` is the stamp that `now` refers to."""
    text = {"now": session[:19], "today": session[:10]}.get(text.lower(), text)
    match = _DATE.fullmatch(text)
    parts = [int(part) for part in match.groups() if part] if match else []
    if match and len(match[1]) == 2:
        parts[0] += 2000 if parts[0] <= _LAST_SHORT_YEAR else 1900
    try:
        year, month, day, hour, minute, second = parts + [0, 1, 1, 0, 0, 0][len(parts) :]
        datetime(year, month, day, hour, minute, second)  # noqa: DTZ001
    except ValueError:
        raise LineError(f"{shown(text)} is not a date such as 2005-03-09") from None
    pairs = zip(_DATE_SEPARATORS, parts, strict=False)
    return "".join(f"{sign}{part:0{2 if sign else 4}}" for sign, part in pairs)


class Stamps(dict[str, str]):
    """From what follows -O to the stamp. Where nothing does, it is the session's."""

    def __init__(self, session: str) -> None:
        super().__init__({"": session})

    def __missing__(self, word: str) -> str:
        stamp = word.strip('"')
        if stamp != "original":
            match = _STAMP.fullmatch(stamp)
            try:
                datetime.fromisoformat(match[1] if match else "")
            except ValueError:
                raise LineError(
                    f"{shown(stamp)} is not a stamp such as 2004-04-07_11:29:19_ann"
                ) from None
        self[word] = stamp
        return stamp

    def newest(self, columns: list[list[str]]) -> list[str]:
        if not any("original" in column for column in columns):
            return list(map(max, zip(*columns, strict=True)))
        rows = zip(*columns, strict=True)
        return [max(row, key=lambda stamp: (stamp != "original", stamp)) for row in rows]
