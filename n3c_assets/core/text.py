"""Users' bytes as text, and users' text in the files and terminals that we write to."""

import re

_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


def encoding_of(sample: bytes) -> str:
    """What a byte-order mark says, else UTF-8 if the sample is valid, else Windows-1252."""
    from bs4.dammit import UnicodeDammit

    guess = UnicodeDammit(sample, user_encodings=["utf-8", "windows-1252", "latin-1"])
    return str(guess.original_encoding or "utf-8")


def spreadsheet_text(text: str) -> str:
    """Text for a CSV cell that a spreadsheet will not run as a formula."""
    risky = text.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if risky else text


def spreadsheet_sql(text: str) -> str:
    """The same for a SQL expression."""
    return rf"""CASE WHEN regexp_matches({text}, '^[=+@\t\r-]')
        AND {text} NOT SIMILAR TO '{_NUMBER.pattern}' THEN '''' || {text} ELSE {text} END"""


def printable(text: str) -> str:
    """Text without control characters that a terminal would obey."""
    return "".join(s if s.isprintable() or s in "\n\t" else ascii(s)[1:-1] for s in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
