"""Checked conversion of text to typed values, as SQL that gives NULL for what it cannot read.

DuckDB's own casts alter values in silence: `1.5` becomes 2, `01-02-03` a day in the year 1, and a
time zone offset is dropped. Each type has a plain spelling, which is unambiguous and always read.
What that leaves unread may settle one more spelling for the whole column.
"""

import re
from collections.abc import Callable
from enum import StrEnum
from itertools import product
from typing import Literal, NamedTuple

from n3c_assets.core.engine import Connection, scalar
from n3c_assets.core.sql import literal, literals

DateOrder = Literal["month-first", "day-first"]
Spelling = Callable[[str], str]


class ColumnType(StrEnum):
    TEXT = "text"
    # Text without the blanks that pad it, as in a database's columns of fixed width.
    CODE = "code"
    # Text in which `12345.0` and ` 12345` are `12345`, and `007` is not `7`.
    ID = "id"
    INTEGER = "integer"
    FLOAT = "float"
    DATE = "date"
    DATETIME = "datetime"
    # A datetime that may be only a year or its month, and whose two-digit year is in the past.
    BIRTH = "birth"

    @property
    def sql(self) -> str:
        return _SQL_TYPES.get(self, "VARCHAR")

    @property
    def can_fail(self) -> bool:
        return self in _SQL_TYPES

    @property
    def is_number(self) -> bool:
        return self in (ColumnType.INTEGER, ColumnType.FLOAT)

    @property
    def is_date(self) -> bool:
        return self.can_fail and not self.is_number


_SQL_TYPES = {
    ColumnType.INTEGER: "BIGINT",
    ColumnType.FLOAT: "DOUBLE",
    ColumnType.DATE: "DATE",
    ColumnType.DATETIME: "TIMESTAMP",
    ColumnType.BIRTH: "TIMESTAMP",
}
_ISO = r"\d{4}[-/]\d\d?[-/]\d\d?([ T]\d\d?:\d\d(:\d\d(\.\d+)?)?( ?(Z|UTC|[+-]00(:?00)?))?)?"
_COMPACT = r"[12]\d{7}"
PLAIN_DATE = f"{_ISO}|{_COMPACT}"
# Python and Java write the zero of a decimal column as `0E-10`.
_PLAIN_INTEGER = r"[+-]?\d+(\.0*)?|\d(\.\d)?[eE]\+?0?[1-9]|0E-\d\d?"
# A spreadsheet rounds long numbers, so an exponent must leave no digit unstated.
_EXACT_EXPONENT = r"\d[eE]\+?0+|" + "|".join(
    rf"\d\.\d{{{power}}}0*[eE]\+?0*{power}" for power in range(10)
)
_BARE_NUMBER = r"\d+(\.\d*)?"
# The share of a column's distinct bare numbers that a reading must fit. The rest may be strays.
_NEARLY_ALL = 0.9
# So many distinct times are not by chance all valid as HHMM.
_MANY_TIMES = 20
_YEAR, _YEAR_AND_MONTH = r"\d{4}(\.0)?", r"\d{6}(\.0)?"
# A birth known only by its year is stored this far into it, where no real one is recorded.
_YEAR_ONLY = "-01-01 00:00:00.000001"
_GAPS = " \u00a0\u202f"
_TIMES = [
    "",
    *(f" %H:%M{seconds}" for seconds in ("", ":%S", ":%S.%n")),
    *(f" %I:%M{seconds}{gap}%p" for seconds in ("", ":%S", ":%S.%n") for gap in (" ", "")),
    *(f" %I.%M.%S{fraction} %p" for fraction in ("", ".%n")),
    *(f" %H.%M.%S{fraction}" for fraction in ("", ".%n")),
    # SAS, Db2 and SQL Server.
    *(f":%H:%M{seconds}" for seconds in ("", ":%S", ":%S.%n")),
    *(f"-%H.%M.%S{fraction}" for fraction in ("", ".%n")),
    " %I:%M:%S:%g%p",
]
_DAYS = {
    "month-first": [f"%m{sign}%d{sign}<Y>" for sign in "/-."],
    "day-first": [f"%d{sign}%m{sign}<Y>" for sign in "/-."],
    "named month": [
        form.replace("<M>", month)
        for month in ("%b", "%B")
        for form in (
            "%d-<M>-<Y>",
            "%d <M> <Y>",
            "%d<M><Y>",
            "%d/<M>/<Y>",
            "<M> %d, <Y>",
            "<M> %d <Y>",
        )
    ],
    "year-first": ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"],
}


def _matching(text: str, pattern: str, value: str) -> str:
    return f"CASE WHEN regexp_full_match({text}, {literal(pattern)}) THEN {value} END"


def _padded(pattern: str) -> str:
    """The pattern between the blanks that DuckDB's casts pass over."""
    return rf"[ \t]*({pattern})[ \t]*"


def trimmed(text: str) -> str:
    return f"trim(replace({text}, chr(9), ' '))"


def quick_cast(kind: ColumnType, text: str) -> str:
    """DuckDB's cast, to be trusted only as far as `plain_value` says."""
    if kind.is_number:
        return f"try_cast({text} AS {kind.sql})"
    return f"""CASE strlen({text}) WHEN 10 THEN try_strptime({text}, '%Y-%m-%d')
        WHEN 19 THEN try_strptime({text}, '%Y-%m-%d %H:%M:%S')
        WHEN 8 THEN CASE WHEN {text} BETWEEN '1' AND '3' AND NOT contains({text}, ' ')
            THEN try_strptime({text}, '%Y%m%d') END END"""


def plain_value(kind: ColumnType, text: str, quick: str) -> str:
    """The value under the plain spelling. Cheap tests pass the usual forms; patterns, the rest."""
    if kind is ColumnType.TEXT:
        return text
    if kind is ColumnType.CODE:
        is_padded = f"suffix({text}, ' ') OR prefix({text}, ' ')"
        return f"CASE WHEN {is_padded} THEN nullif(trim({text}), '') ELSE {text} END"
    if kind is ColumnType.ID:
        tidy = rf"nullif(regexp_replace({trimmed(text)}, '^(-?\d+)\.0+$', '\1'), '')"
        return rf"""CASE WHEN NOT contains({text}, '.') AND NOT contains({text}, ' ') THEN {text}
            WHEN regexp_full_match({text}, '\d+\.0') THEN replace({text}, '.0', '')
            ELSE {tidy} END"""
    if kind is ColumnType.FLOAT:
        return f"CASE WHEN isfinite({quick}) AND NOT contains({text}, '_') THEN {quick} END"
    if kind is ColumnType.INTEGER:
        is_plain = f"regexp_full_match({text}, {literal(_padded(_PLAIN_INTEGER))})"
        return f"CASE WHEN {quick}::VARCHAR = {text} THEN {quick} WHEN {is_plain} THEN {quick} END"
    is_iso, is_compact = (
        f"regexp_full_match({text}, {literal(_padded(form))})" for form in (_ISO, _COMPACT)
    )
    return f"""(CASE WHEN {quick} >= '1000-01-01' THEN {quick}
        WHEN {is_iso} THEN try_cast({text} AS TIMESTAMP)
        WHEN {is_compact} THEN try_strptime({text}, '%Y%m%d') END)::{kind.sql}"""


def is_unread(text: str, value: str) -> str:
    is_lost = f"{value} IS NULL AND {text} IS NOT NULL"
    return f"CASE WHEN {is_lost} THEN {trimmed(text)} <> '' ELSE false END"


class Settled(NamedTuple):
    """A column's further spelling, or none because two would fit and differ."""

    spelling: Spelling | None = None
    date_order: DateOrder | None = None
    ambiguous: bool = False
    # False where the values fit both orders of day and month, and happen to mean the same in them.
    is_proven: bool = True


def _hits(connection: Connection, sample: str, spelling: Spelling) -> int:
    return int(scalar(connection, f"SELECT count({spelling('text')}) FROM {sample}"))


def settle_number(
    connection: Connection, sample: str, kind: ColumnType, delimiter: str, has_points: bool
) -> Settled:
    """Settle what commas mean, from a table of unread `text` and the rest of the column."""
    whole = kind is ColumnType.INTEGER

    def grouped(text: str) -> str:
        pattern = r"[+-]?[1-9]\d{0,2}(,\d{3})+" + (r"(\.0+)?" if whole else r"(\.\d+)?")
        return _matching(text, pattern, quick_cast(kind, f"replace({text}, ',', '')"))

    def decimal_comma(text: str, times: str = "") -> str:
        fraction = "0+" if whole else r"\d+([eE][+-]?\d\d?)?"
        pattern = rf"[+-]?(\d+|[1-9]\d{{0,2}}([.{_GAPS}]\d{{3}})+)(,{fraction}){times}"
        pointed = f"translate({text}, ',.{_GAPS}', '.')"
        return _matching(text, pattern, quick_cast(kind, pointed))

    def typeset(text: str) -> str:
        """Forms that mean one thing whatever commas mean."""
        signed = f"replace({text}, '\u2212', '-')"
        fraction = r"(\.0+)?" if whole else r"(\.\d+)?"
        pattern = rf"[+-]?(\d+|\d{{1,3}}([{_GAPS}]\d{{3}})+){fraction}"
        spaced = _matching(signed, pattern, quick_cast(kind, f"translate({signed}, '{_GAPS}', '')"))
        exact = _matching(text, _EXACT_EXPONENT, quick_cast(kind, text))
        return f"coalesce({spaced}, {exact})"

    def or_typeset(spelling: Spelling) -> Spelling:
        return lambda text: f"coalesce({spelling(text)}, {typeset(text)})"

    as_groups = _hits(connection, sample, grouped)
    as_decimals = 0 if has_points else _hits(connection, sample, decimal_comma)
    if as_groups and as_groups == as_decimals and delimiter not in ",;":
        return Settled(ambiguous=True)
    if as_decimals > as_groups or (as_decimals and as_decimals == as_groups and delimiter == ";"):
        return Settled(or_typeset(lambda text: decimal_comma(text, "?")))
    return Settled(or_typeset(grouped) if _hits(connection, sample, or_typeset(grouped)) else None)


def settle_date(
    connection: Connection, sample: str, kind: ColumnType, order: DateOrder | None, plain: int
) -> Settled:
    """Settle a date spelling from a table of unread `text`; `plain` values were read already.

    `order` is used only if the values cannot tell the day from the month.
    """
    # Formats are tried on a few values of each shape, from both ends of the alphabet.
    shapes = connection.execute(
        f"""SELECT unnest([min(text), max(text), mode(text)]) FROM {sample}
        GROUP BY regexp_replace(text, '[0-9]', '0', 'g') ORDER BY count(*) DESC LIMIT 300"""
    )
    examples = [text for (text,) in shapes.fetchall()]
    spellings = {n: _by_formats(connection, examples, kind, days) for n, days in _DAYS.items()}
    spellings["compact"] = lambda text: _compact(text, kind)
    # Among written dates, a stray long number is more likely an id than a time.
    if not plain:
        spellings["epoch"] = lambda text: _matching(
            text, r"-?\d{9,10}(\.0+)?", f"make_timestamp({text}::BIGINT * 1000000)::{kind.sql}"
        )
    if kind is ColumnType.BIRTH:
        spellings["partial"] = _partial_births(connection, sample)
    counts = ", ".join(f"count({spelling('text')})" for spelling in spellings.values())
    hits = dict(zip(spellings, scalar(connection, f"SELECT [{counts}] FROM {sample}"), strict=True))
    best = max(hits, key=hits.__getitem__)
    if not hits[best]:
        return Settled()
    if best not in ("month-first", "day-first"):
        return Settled(spellings[best])
    if hits["month-first"] != hits["day-first"]:
        return Settled(spellings[best], "month-first" if best == "month-first" else "day-first")
    differ = f"{spellings['month-first']('text')} IS DISTINCT FROM {spellings['day-first']('text')}"
    if order or not scalar(connection, f"SELECT bool_or({differ}) FROM {sample}"):
        return Settled(spellings[order or best], is_proven=False)
    return Settled(ambiguous=True)


def _partial_births(connection: Connection, sample: str) -> Spelling:
    """A year and its month or, unless the column's numbers are more likely days, a year alone."""

    def dashed(text: str) -> str:
        return _matching(text, r"\d{4}-\d\d", f"try_cast({text} || '-01' AS TIMESTAMP)")

    def bare(text: str) -> str:
        year = f"left({text}, 4)"
        month = f"try_strptime(left({text}, 6), '%Y%m')"
        birth = f"""coalesce({_matching(text, _YEAR_AND_MONTH, month)},
            {_matching(text, _YEAR, f"({year} || '{_YEAR_ONLY}')::TIMESTAMP")})"""
        return f"CASE WHEN {year} BETWEEN '1880' AND year(current_date)::VARCHAR THEN {birth} END"

    numbers = _hits(connection, sample, lambda text: _matching(text, f"-?{_BARE_NUMBER}", text))
    if _hits(connection, sample, bare) < _NEARLY_ALL * numbers:
        return dashed
    return lambda text: f"coalesce({dashed(text)}, {bare(text)})"


def month_of_birth(birth: str) -> str:
    """The month of a BIRTH value, or NULL if only its year was sent."""
    return f"CASE WHEN NOT suffix({birth}::VARCHAR, '{_YEAR_ONLY}') THEN month({birth}) END"


def settle_time(connection: Connection, rows: str, text: str) -> str | None:
    """The SQL for a column of times with its bare numbers as `HH:MM:SS`. None if it has none.

    They are seconds since midnight, as in SAS, or HHMM. One that is not clearly either becomes `?`.
    """
    whole = f"split_part({text}, '.', 1)"
    seconds = _matching(
        text,
        r"(0|[1-9]\d{0,4})(\.\d*)?",
        f"CASE WHEN {whole}::INTEGER < 86400 THEN TIME '00:00' + to_seconds({whole}::INTEGER) END",
    )
    clock = _matching(text, r"\d{1,4}(\.0*)?", f"try_strptime(lpad({whole}, 4, '0'), '%H%M')::TIME")
    is_bare = f"regexp_full_match({text}, {literal(_BARE_NUMBER)})"
    numbers, as_seconds, as_clock, has_five_digits, is_padded = connection.execute(
        f"""SELECT count(*), count({seconds}), count({clock}), bool_or(length({whole}) = 5),
            bool_or(length({whole}) = 4 AND prefix({text}, '0'))
        FROM (SELECT DISTINCT {text} FROM {rows} WHERE NOT contains({text}, ':')) WHERE {is_bare}"""
    ).fetchall()[0]
    if not numbers:
        return None
    time = "NULL"
    if as_clock >= _NEARLY_ALL * numbers and (is_padded or numbers >= _MANY_TIMES):
        time = clock
    elif as_seconds >= _NEARLY_ALL * numbers and has_five_digits:
        time = seconds
    return f"CASE WHEN {is_bare} THEN coalesce(({time})::VARCHAR, '?') ELSE {text} END"


def _compact(text: str, kind: ColumnType) -> str:
    """`YYYYMMDD` with a time, with the `.0` that it gains as a number, or in any year.

    Some releases of Athena's vocabulary have dates in the years 1 and 17.
    """
    pattern = rf"\d{{8}}|{_COMPACT}(\.0|[ T]?\d\d:?\d\d(:?\d\d(\.0+)?)?)"
    digits = rf"rpad(regexp_replace({text}, '\.0+|\D', '', 'g'), 14, '0')"
    return _matching(text, pattern, f"try_strptime({digits}, '%Y%m%d%H%M%S')::{kind.sql}")


def _by_formats(
    connection: Connection, examples: list[str], kind: ColumnType, days: list[str]
) -> Spelling:
    """A spelling from those combinations of day and time formats that the examples use."""
    punctuations = {re.sub(r"[\w\s]", "", text) for text in examples}
    candidates = {
        year: [
            d.replace("<Y>", year) + t
            for d, t in product(days, _TIMES)
            if ("<Y>" in d or year == "%Y") and re.sub(r"%.|<Y>| ", "", d + t) in punctuations
        ]
        for year in ("%Y", "%y")
    }
    # `%Y` takes a year of two digits too, as one of the first century.
    tests = [
        f"count_if(try_strptime(text, {literal(form)})::TIMESTAMP >= '1000-01-01')"
        for formats in candidates.values()
        for form in formats
    ]
    query = f"SELECT [{', '.join(tests)}] FROM unnest([{literals(examples)}]) AS examples (text)"
    counts = iter(scalar(connection, query) if tests else ())
    hits = {form: next(counts) or 0 for formats in candidates.values() for form in formats}
    # A format that fails is slow, so the commonest is tried first.
    used = {
        year: sorted(filter(hits.get, formats), key=lambda form: -hits[form])
        for year, formats in candidates.items()
    }
    latest = "current_date" + ("" if kind is ColumnType.BIRTH else " + INTERVAL 20 YEAR")

    def spelling(text: str) -> str:
        branches = ["WHEN false THEN NULL::TIMESTAMP"]
        full, short = (f"try_strptime({text}, [{literals(fs)}])::TIMESTAMP" for fs in used.values())
        if used["%Y"]:
            branches.append(f"WHEN {full} >= '1000-01-01' THEN {full}")
        if used["%y"]:
            branches.append(
                f"WHEN {short} > {latest} THEN {short} - INTERVAL 100 YEAR ELSE {short}"
            )
        return f"(CASE {' '.join(branches)} END)::{kind.sql}"

    return spelling
